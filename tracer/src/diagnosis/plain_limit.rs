//! Limits that no platform owns: of `oomwhy run`, or of a bare cgroup.

use super::case::Case;
use super::change::Change;
use crate::format::spelled;
use crate::incident::RUN_CGROUP_PREFIX;

pub fn is_run(case: &Case) -> bool {
    let path = case.incident.scope.cgroup.as_ref();
    let name = path.and_then(|path| path.rsplit('/').next());
    name.is_some_and(|name| name.starts_with(RUN_CGROUP_PREFIX))
}

pub fn set_limit(case: &Case, bytes: u64) -> Change {
    let size = spelled(bytes, "");
    Change::in_words(if is_run(case) {
        format!("--memory-max {size}")
    } else {
        format!("a limit of {size}")
    })
}
