//! systemd's units, of the system's manager and of a user's.

use crate::event::{Level, Systemd};
use crate::incident::RUN_CGROUP_PREFIX;
use crate::platforms::place::{Found, number};

const UNIT_TYPES: &[&str] = &["service", "scope", "socket", "mount", "swap"];

/// The first unit below the slices. What lies below it is its own business, unless it is a user's
/// manager, whose units follow the same rule.
pub fn find(names: &[&str]) -> Found<Systemd> {
    let Some((unit, below)) = first_unit(names) else {
        return (None, None);
    };
    let uid = unit.strip_prefix("user@");
    let uid = uid.and_then(|rest| number(rest.strip_suffix(".service")?));
    let (unit, below, manager_uid) = match first_unit(below) {
        Some((unit, below)) if uid.is_some() => (unit, below, uid),
        _ => (unit, below, None),
    };
    let systemd = Systemd {
        // systemd prefixes names that could collide with a cgroup's own files.
        unit: unit.strip_prefix('_').unwrap_or(unit).into(),
        manager_uid,
    };
    (Some(systemd), below.is_empty().then_some(Level::Unit))
}

fn first_unit<'a>(names: &'a [&'a str]) -> Option<(&'a str, &'a [&'a str])> {
    let unit_type = |name: &'a str| name.rsplit_once('.').map(|(_, suffix)| suffix);
    let slices = names
        .iter()
        .take_while(|name| unit_type(name) == Some("slice"));
    let (slices, rest) = names.split_at(slices.count());
    match rest.split_first() {
        Some((name, below)) if unit_type(name).is_some_and(|kind| UNIT_TYPES.contains(&kind)) => {
            Some((name, below))
        }
        // `run` only puts its cgroup in a slice for want of another place.
        Some((name, _)) if name.starts_with(RUN_CGROUP_PREFIX) => None,
        _ => Some((slices.last()?, rest)),
    }
}
