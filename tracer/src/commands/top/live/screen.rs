//! Draws the table, the details of one workload, or the help.

use std::time::Duration;

use ratatui_core::layout::{Constraint, Layout, Rect};
use ratatui_core::style::{Color, Style, Stylize};
use ratatui_core::terminal::Frame;
use ratatui_core::text::{Line, Text};
use ratatui_widgets::table::{Row as TableRow, Table};

use super::detail_screen;
use super::row::{Row, Snapshot};
use super::state::ScreenState;
use crate::commands::top::table::COLUMNS;
use crate::format::{Harmless, Size, count};

const URGENT: Duration = Duration::from_mins(10);
const NEARLY_FULL: f64 = 0.9;
const HELP: &str = "\
USED    The working set: memory that the kernel can't just drop
LIMIT   The cgroup's hard limit, or else its memory.high
TREND   The working set over the last 5 minutes
GROWTH  Only while it rises steadily, to heights that are new
LEFT    At that rate, until the limit; without one, until the node is full
PSI     How much of the last 10 s some of its tasks waited for memory
KILLS   Processes killed in its cgroup or pod, or in the history's last day
*       The workload that you are in

Up, Down, j, k      Move; also PageUp, PageDown, Home and End
Enter               Show its processes, its memory, and the code that takes it
s                   Sort by the next column
/                   Filter by name
Esc                 Go back, or clear the filter
q                   Quit";

pub fn draw(frame: &mut Frame, state: &ScreenState, has_color: bool) {
    let heights = [
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(1),
    ];
    let [top, body, bottom] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(Line::from(headline(&state.snapshot)).bold(), top);
    let keys = if state.shows_help {
        frame.render_widget(Text::from(format!("\n{HELP}")), body);
        "Any key goes back".into()
    } else if let Some(opened) = &state.opened {
        let [row, rest] =
            Layout::vertical([Constraint::Length(3), Constraint::Fill(1)]).areas(body);
        draw_table(frame, row, &[&opened.row], None, state, has_color);
        frame.render_widget(Text::from(detail_screen::lines(opened)), rest);
        "Esc back   ? help   q quit".into()
    } else {
        let (rows, cursor) = state.shown();
        draw_table(frame, body, &rows, Some(cursor), state, has_color);
        match (state.is_typing, Harmless(&state.filter)) {
            (true, filter) => format!("Filter: {filter}█   Enter keeps it   Esc clears it"),
            (false, Harmless("")) => "Enter details   s sort   / filter   ? help   q quit".into(),
            (false, filter) => format!(
                "{} with \"{filter}\"   Esc shows all   ? help   q quit",
                rows.len()
            ),
        }
    };
    frame.render_widget(Line::from(keys).reversed(), bottom);
}

pub fn headline(snapshot: &Snapshot) -> String {
    let memory = (snapshot.memory)
        .map(|(total, available)| format!(", {} of {} available", Size(available), Size(total)));
    let (node, workloads) = (
        Harmless(&snapshot.node),
        count(snapshot.rows.len(), "workload"),
    );
    format!("{node}: {workloads}{}", memory.unwrap_or_default())
}

fn draw_table(
    frame: &mut Frame,
    area: Rect,
    rows: &[&Row],
    cursor: Option<usize>,
    state: &ScreenState,
    has_color: bool,
) {
    let taken: u16 = COLUMNS.iter().map(|(_, width)| width + 1).sum();
    let name_width = area.width.saturating_sub(taken);
    let widths = [name_width]
        .into_iter()
        .chain(COLUMNS.map(|(_, width)| width));
    let title = |title: &'static str| {
        let line = Line::from(title).bold();
        if title == state.order.column() {
            line.underlined()
        } else {
            line
        }
    };
    let titles = COLUMNS.map(|(text, _)| title(text).right_aligned());
    let header = TableRow::new([title("WORKLOAD")].into_iter().chain(titles));

    // Only the page that has the cursor is laid out, since there may be thousands of rows.
    let height = usize::from(area.height.saturating_sub(1)).max(1);
    let first = cursor.unwrap_or(0) / height * height;
    let page = rows
        .iter()
        .enumerate()
        .skip(first)
        .take(height)
        .map(|(index, row)| {
            let name = Line::from(shortened(&row.identity.name, name_width.into()));
            let cells = row.cells().map(|cell| Line::from(cell).right_aligned());
            let style = if has_color {
                urgency(row)
            } else {
                Style::new()
            };
            let style = if Some(index) == cursor {
                style.reversed()
            } else {
                style
            };
            TableRow::new([name].into_iter().chain(cells)).style(style)
        });
    frame.render_widget(Table::new(page, widths).header(header), area);
}

fn urgency(row: &Row) -> Style {
    if row.has_ended || row.time_left.is_some_and(|left| left < URGENT) {
        Style::new().fg(Color::Red)
    } else if row.fullness() >= Some(NEARLY_FULL) {
        Style::new().fg(Color::Yellow)
    } else {
        Style::new()
    }
}

/// Cut in the middle, since a pod's name ends in what tells it from its replicas.
fn shortened(name: &str, width: usize) -> String {
    let Some(excess @ 1..) = name.chars().count().checked_sub(width) else {
        return name.into();
    };
    let (head, tail) = (
        name.chars().take(width / 2),
        name.chars().skip(width / 2 + excess + 1),
    );
    head.chain(['…']).chain(tail).collect()
}
