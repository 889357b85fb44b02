//! A system container's limit, which is set on its host: in Proxmox, Incus, LXD or plain LXC.

use crate::diagnosis::{Case, Change, Finding};
use crate::event::{Container, Level};
use crate::format::MIB;

/// The container whose own limit was hit.
fn limited<'a>(case: &Case<'a>) -> Option<&'a Container> {
    let container = case.incident.workload.as_ref()?.container.as_ref()?;
    let is_lxc = container.runtime.as_deref() == Some("lxc");
    (is_lxc && case.level() == Some(&Level::Container)).then_some(container)
}

/// Proxmox numbers its containers, and keeps their cgroups in /lxc.
fn proxmox_id(case: &Case, container: &Container) -> Option<u32> {
    case.incident.scope.cgroup.as_ref()?.strip_prefix("/lxc/")?;
    container.id.parse().ok()
}

fn setting(case: &Case, container: &Container, mebibytes: &str) -> String {
    match proxmox_id(case, container) {
        Some(id) => format!("`pct set {id} --memory {mebibytes}` on the Proxmox host"),
        None => format!(
            "limits.memory={mebibytes}MiB with `incus config set` or `lxc config set` on the host, \
             or lxc.cgroup2.memory.max in plain LXC"
        ),
    }
}

pub fn set_limit(case: &Case, bytes: u64) -> Option<Change> {
    let mebibytes = bytes.div_ceil(MIB).to_string();
    Some(Change::in_words(setting(case, limited(case)?, &mebibytes)))
}

/// A log that was cut has no limit, and so gets no size.
pub fn add_notes(case: &Case, finding: &mut Finding) {
    if let Some(container) = limited(case).filter(|_| case.limit.is_none()) {
        let setting = setting(case, container, "N");
        let text =
            format!("The limit can't be changed from inside the container. Raise it: {setting}.");
        finding.advise("raise_limit", text);
    }
}
