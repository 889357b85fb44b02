//! What is on the screen, and what each key does to it. It touches no terminal.

use termion::event::Key;

use super::details::Details;
use super::row::{Order, Row, Snapshot};

const PAGE: isize = 20;

#[derive(Default)]
pub struct ScreenState {
    pub snapshot: Snapshot,
    pub order: Order,
    pub filter: String,
    pub is_typing: bool,
    pub shows_help: bool,
    /// The id of the cgroup under the cursor. Until one is chosen, the cursor stays on the top row.
    chosen: Option<u64>,
    pub opened: Option<Opened>,
}

/// The workload whose details are shown.
pub struct Opened {
    /// As last seen.
    pub row: Row,
    pub has_ended: bool,
    pub details: Option<Details>,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Quit,
    Suspend,
    Redraw,
}

impl ScreenState {
    pub fn update(&mut self, snapshot: Snapshot) {
        self.snapshot = snapshot;
        self.order.sort(&mut self.snapshot.rows);
        if let Some(opened) = &mut self.opened {
            let mut rows = self.snapshot.rows.iter();
            let fresh = rows.find(|row| id(row) == id(&opened.row));
            opened.has_ended = fresh.is_none_or(|row| row.has_ended);
            opened.row = fresh.unwrap_or(&opened.row).clone();
        }
    }

    pub fn opened_id(&self) -> Option<u64> {
        self.opened.as_ref().map(|opened| id(&opened.row))
    }

    /// The rows that pass the filter, and which of them has the cursor.
    pub fn shown(&self) -> (Vec<&Row>, usize) {
        let wanted = self.filter.to_lowercase();
        let passes =
            |row: &&Row| wanted.is_empty() || row.identity.name.to_lowercase().contains(&wanted);
        let rows: Vec<_> = self.snapshot.rows.iter().filter(passes).collect();
        let cursor = rows.iter().position(|row| Some(id(row)) == self.chosen);
        (rows, cursor.unwrap_or(0))
    }

    pub fn press(&mut self, key: Key) -> Option<Action> {
        match key {
            Key::Ctrl('c') => return Some(Action::Quit),
            Key::Ctrl('z') => return Some(Action::Suspend),
            Key::Ctrl('l') => return Some(Action::Redraw),
            _ if self.is_typing => self.type_filter(key),
            Key::Char('q') => return Some(Action::Quit),
            _ if self.shows_help => self.shows_help = false,
            Key::Char('?' | 'h') | Key::F(1) => self.shows_help = true,
            Key::Esc | Key::Left | Key::Backspace | Key::Char('\n') if self.opened.is_some() => {
                self.opened = None;
            }
            _ if self.opened.is_some() => {}
            Key::Char('\n') | Key::Right => self.open(),
            Key::Char('/') => self.is_typing = true,
            Key::Esc => (self.filter, self.chosen) = (String::new(), None),
            Key::Char('s') => {
                (self.order, self.chosen) = (self.order.next(), None);
                self.order.sort(&mut self.snapshot.rows);
            }
            Key::Up | Key::Char('k') => self.move_cursor(-1),
            Key::Down | Key::Char('j') => self.move_cursor(1),
            Key::PageUp => self.move_cursor(-PAGE),
            Key::PageDown => self.move_cursor(PAGE),
            Key::Home | Key::Char('g') => self.chosen = None,
            Key::End | Key::Char('G') => self.move_cursor(isize::MAX),
            _ => {}
        }
        None
    }

    fn type_filter(&mut self, key: Key) {
        match key {
            Key::Char('\n') => self.is_typing = false,
            Key::Esc => (self.filter, self.is_typing) = (String::new(), false),
            Key::Backspace | Key::Ctrl('h') => drop(self.filter.pop()),
            Key::Char(typed) if !typed.is_control() => self.filter.push(typed),
            _ => {}
        }
    }

    fn move_cursor(&mut self, by: isize) {
        let (rows, cursor) = self.shown();
        let index = cursor
            .saturating_add_signed(by)
            .min(rows.len().saturating_sub(1));
        self.chosen = rows.get(index).map(|row| id(row));
    }

    fn open(&mut self) {
        let (rows, cursor) = self.shown();
        self.opened = rows.get(cursor).map(|&row| Opened {
            row: row.clone(),
            has_ended: false,
            details: None,
        });
        self.chosen = self.opened_id();
    }
}

fn id(row: &Row) -> u64 {
    row.identity.cgroup.id
}
