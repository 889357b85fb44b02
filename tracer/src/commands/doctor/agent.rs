//! Whether an agent is at work on this node, by its service and its history.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use std::{env, fs, io};

use jiff::Timestamp;

use super::check::Check;
use super::service::Service;
use crate::event::{Body, Lost};
use crate::format::span;
use crate::history::{self, DEFAULT_FOLDER, HEARTBEAT};
use crate::host::Host;
use crate::input::Input;

const RECENT: Duration = Duration::from_hours(24);
/// A busy node drops these to stay small, and no kill is lost with them.
const ROUTINE: [Lost; 3] = [Lost::Details, Lost::Stacks, Lost::Contents];

pub fn checks(service: Option<&Service>) -> Vec<Check> {
    let folder = history::named_folder().unwrap_or(DEFAULT_FOLDER.into());
    let here = Host::new(env::var("OOMWHY_NODE_NAME").ok()).origin_now();
    let since = Timestamp::now() - RECENT;
    let files = history::own_files(&folder, &here, since);
    let is_written = files.iter().any(|(it, _)| history::is_being_written(it));

    let (mut latest, mut losses) = (None, BTreeMap::<String, u64>::new());
    for input in files.iter().flat_map(|(path, _)| Input::open(path)) {
        // `report` tells of damage.
        let _ = history::read_events(input, |event, _| {
            latest = latest.max(event.origin.time);
            if let Body::Loss(loss) = &event.body
                && event.origin.time >= Some(since)
                && !ROUTINE.contains(&loss.what)
            {
                let count = losses.entry(loss.what.to_string()).or_default();
                *count = count.saturating_add(loss.count);
            }
            Ok(())
        });
    }
    let checks = [agent(service, is_written), freshness(&folder, latest)];
    (checks.into_iter().chain(latest.map(|_| lost(&losses)))).collect()
}

fn agent(service: Option<&Service>, is_written: bool) -> Check {
    const NAME: &str = "agent";
    match service.map(|it| it.state.as_str()) {
        Some("active") => Check::ok(NAME, "oomwhy.service is running"),
        _ if is_written => Check::ok(NAME, "one is running, and has the history open"),
        Some(state) => Check::limited(
            NAME,
            format!("oomwhy.service is {state}, so no kill is being recorded"),
            "Start it with `sudo systemctl enable --now oomwhy`. If it fails, see `journalctl -u oomwhy`.",
        ),
        None => Check::limited(
            NAME,
            "there is no oomwhy.service, and no sign of an agent that keeps a history",
            "Install the package or the chart, or run `sudo oomwhy trace --history /var/lib/oomwhy`.",
        ),
    }
}

fn freshness(folder: &Path, latest: Option<Timestamp>) -> Check {
    const NAME: &str = "history";
    const FIX: &str = "If an agent runs, its log says why it can't write. If it writes elsewhere, set OOMWHY_HISTORY.";
    let age = |time| Duration::try_from(Timestamp::now().duration_since(time)).unwrap_or_default();
    let is_closed =
        fs::read_dir(folder).is_err_and(|it| it.kind() == io::ErrorKind::PermissionDenied);
    let folder = folder.display();
    match latest.map(age) {
        Some(age) if age <= HEARTBEAT + Duration::from_mins(1) => {
            Check::ok(NAME, format!("{folder}, last written {} ago", span(age)))
        }
        Some(age) => Check::limited(
            NAME,
            format!("{folder} was last written {} ago", span(age)),
            FIX,
        ),
        None if is_closed => Check::limited(
            NAME,
            format!("{folder} is not readable"),
            "Run it with sudo.",
        ),
        None => Check::limited(
            NAME,
            format!("{folder} has nothing of this node's last day"),
            FIX,
        ),
    }
}

fn lost(losses: &BTreeMap<String, u64>) -> Check {
    const NAME: &str = "losses";
    if losses.is_empty() {
        return Check::ok(NAME, "no event was lost in the last day");
    }
    let counts: Vec<_> = losses
        .iter()
        .map(|(what, count)| format!("{what} {count}"))
        .collect();
    Check::limited(
        NAME,
        format!("dropped in the last day: {}", counts.join(", ")),
        "The agent's log says why.",
    )
}
