//! Limits that no scheduler owns: of a container, a unit, `oomwhy run` or a bare cgroup.

use super::Change;
use crate::diagnosis::Case;
use crate::diagnosis::sizing::spelled;
use crate::event::{Level, Workload};
use crate::incident::RUN_CGROUP_PREFIX;
use crate::words::shell_word;

pub fn is_run(case: &Case) -> bool {
    let name = case
        .incident
        .scope
        .cgroup
        .as_ref()
        .and_then(|path| path.rsplit('/').next());
    name.is_some_and(|name| name.starts_with(RUN_CGROUP_PREFIX))
}

pub fn set_limit(case: &Case, workload: &Workload, bytes: u64) -> Change {
    let size = spelled(bytes, "");
    let max = case.incident.scope.limit_bytes;
    let is_high = case.limit.is_some() && case.limit != max;
    // Then raising it alone would turn the stall into a kill.
    let reaches_max = is_high && max.is_some_and(|it| it <= bytes);
    let (phrase, command) = match (case.level(), &workload.systemd) {
        (Some(Level::Unit), _) if reaches_max => (
            format!("MemoryHigh={size}, and a MemoryMax above that"),
            None,
        ),
        _ if reaches_max => (
            format!("a memory.high of {size}, and a limit above that"),
            None,
        ),
        _ if is_run(case) => (format!("--memory-max {size}"), None),
        (Some(Level::Container), _) if !is_high => {
            (format!("--memory={}", size.to_lowercase()), None)
        }
        (Some(Level::Unit), Some(systemd)) => {
            let setting = format!(
                "{}={size}",
                if is_high { "MemoryHigh" } else { "MemoryMax" }
            );
            let user = if systemd.manager_uid.is_some() {
                " --user"
            } else {
                ""
            };
            // A scope ends with its processes, so there is nothing left to set it on.
            let command = (systemd.unit.rsplit('.').next() != Some("scope")).then(|| {
                format!(
                    "systemctl{user} set-property -- {} {setting}",
                    shell_word(&systemd.unit)
                )
            });
            (setting, command)
        }
        _ if is_high => (format!("a memory.high of {size}"), None),
        _ => (format!("a limit of {size}"), None),
    };
    Change {
        command,
        ..Change::in_words(phrase)
    }
}
