//! The loop of the full screen. Keys, signals, samples and details each come from a thread of their
//! own, so a slow read never keeps a key waiting.

use std::io::{self, BufWriter};
use std::sync::mpsc::{self, RecvTimeoutError, Sender, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use ratatui_core::terminal::Terminal;
use ratatui_termion::TermionBackend;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
use signal_hook::iterator::Signals;
use termion::event::Key;
use termion::input::TermRead;

use super::details::{DetailReader, Details};
use super::monitor::Monitor;
use super::row::Snapshot;
use super::screen;
use super::state::{Action, ScreenState};
use super::terminal::FullScreen;
use crate::host::spawn;
use crate::render::Text;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// On a node with thousands of cgroups, the sampler rests for this many times as long as it worked.
const REST_PER_WORK: u32 = 4;
const DETAILS_INTERVAL: Duration = Duration::from_secs(2);
/// Someone who only glances at each workload loads no probes.
const PROBES_WAIT: Duration = Duration::from_millis(500);

enum ScreenInput {
    Snapshot(Snapshot),
    /// Of the cgroup with this id.
    Details(u64, Box<Details>),
    Key(Key),
    Action(Action),
}

pub fn run(monitor: Monitor) -> Result<()> {
    // Without room, so that snapshots don't pile up behind a terminal that is not being read.
    let (sender, messages) = mpsc::sync_channel(0);
    let (procfs, has_color) = (
        monitor.host.procfs.clone(),
        Text::for_stream(io::stdout()).color,
    );
    let contents = monitor.contents.clone();
    let mut state = ScreenState::default();
    state.snapshot.node.clone_from(&monitor.host.node);
    forward_signals(sender.clone())?;
    let full_screen = FullScreen::enter()?;
    let mut terminal = Terminal::new(TermionBackend::new(BufWriter::new(io::stdout())))?;
    forward_keys(sender.clone())?;
    forward_snapshots(monitor, sender.clone())?;

    // The reader's thread ends when its sender is dropped.
    let mut inspected: Option<(u64, Sender<()>)> = None;
    for message in messages {
        match take(&mut state, message) {
            Some(Action::Quit) => break,
            Some(Action::Suspend) => full_screen.suspend().and_then(|()| terminal.clear())?,
            Some(Action::Redraw) => terminal.clear()?,
            None => {}
        }
        if inspected.as_ref().map(|(id, _)| *id) != state.opened_id() {
            let cgroup = state
                .opened
                .as_ref()
                .map(|opened| opened.row.identity.cgroup.clone());
            let start = |cgroup| {
                let reader = DetailReader::new(procfs.clone(), cgroup, contents.clone());
                forward_details(reader, sender.clone())
            };
            inspected = state.opened_id().zip(cgroup.map(start).transpose()?);
        }
        terminal.draw(|frame| screen::draw(frame, &state, has_color))?;
    }
    Ok(())
}

fn take(state: &mut ScreenState, message: ScreenInput) -> Option<Action> {
    match message {
        ScreenInput::Snapshot(snapshot) => state.update(snapshot),
        ScreenInput::Details(id, details) => {
            let is_wanted = state.opened_id() == Some(id);
            // What it last held is worth more than the nothing that is there once it has ended.
            let is_gone = details.situation.memory.is_none();
            state
                .opened
                .as_mut()
                .filter(|_| is_wanted && !is_gone)?
                .details = Some(*details);
        }
        ScreenInput::Key(key) => return state.press(key),
        ScreenInput::Action(action) => return Some(action),
    }
    None
}

fn forward_signals(sender: SyncSender<ScreenInput>) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH])?;
    spawn("signals", move || {
        signals.forever().try_for_each(|signal| {
            let action = match signal {
                SIGWINCH => Action::Redraw,
                SIGTSTP => Action::Suspend,
                _ => Action::Quit,
            };
            sender.send(ScreenInput::Action(action)).ok()
        })
    })
}

fn forward_keys(sender: SyncSender<ScreenInput>) -> io::Result<()> {
    spawn("keys", move || {
        for key in io::stdin().keys().map_while(Result::ok) {
            sender.send(ScreenInput::Key(key)).ok()?;
        }
        sender.send(ScreenInput::Action(Action::Quit)).ok()
    })
}

fn forward_snapshots(mut monitor: Monitor, sender: SyncSender<ScreenInput>) -> io::Result<()> {
    spawn("sampler", move || -> Option<()> {
        loop {
            let started = Instant::now();
            monitor.sample();
            let (snapshot, work) = (monitor.snapshot(), started.elapsed());
            sender.send(ScreenInput::Snapshot(snapshot)).ok()?;
            let rest = (work * REST_PER_WORK).min(5 * SAMPLE_INTERVAL);
            thread::sleep(SAMPLE_INTERVAL.saturating_sub(work).max(rest));
        }
    })
}

fn forward_details(
    mut reader: DetailReader,
    sender: SyncSender<ScreenInput>,
) -> io::Result<Sender<()>> {
    let (keep_going, stop) = mpsc::channel();
    spawn("details", move || -> Option<()> {
        let id = reader.cgroup.id;
        let send = |details| {
            sender
                .send(ScreenInput::Details(id, Box::new(details)))
                .ok()
        };
        let is_open_after = |wait| stop.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
        send(reader.inspect())?;
        if !is_open_after(PROBES_WAIT) {
            return None;
        }
        reader.sample_code();
        loop {
            send(reader.inspect())?;
            if !is_open_after(DETAILS_INTERVAL) {
                return None;
            }
        }
    })?;
    Ok(keep_going)
}
