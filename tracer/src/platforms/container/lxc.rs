//! A system container's limit, which is set on its host: in Proxmox, Incus, LXD or plain LXC.

use crate::diagnosis::{Change, Facts, Finding, LimitOwner, Strength};
use crate::event::{Container, Level};
use crate::format::MIB;

/// The container whose own limit was hit.
fn limited<'a>(owner: &LimitOwner<'a>) -> Option<&'a Container> {
    let container = owner.workload?.container.as_ref()?;
    let is_lxc = container.runtime.as_deref() == Some("lxc");
    (is_lxc && owner.level() == Some(&Level::Container)).then_some(container)
}

/// Proxmox numbers its containers, and keeps their cgroups in /lxc.
fn proxmox_id(owner: &LimitOwner, container: &Container) -> Option<u32> {
    owner.scope.cgroup.as_ref()?.strip_prefix("/lxc/")?;
    container.id.parse().ok()
}

fn setting(owner: &LimitOwner, container: &Container, mebibytes: &str) -> String {
    match proxmox_id(owner, container) {
        Some(id) => format!("`pct set {id} --memory {mebibytes}` on the Proxmox host"),
        None => format!(
            "limits.memory={mebibytes}MiB with `incus config set` or `lxc config set` on the host, \
             or lxc.cgroup2.memory.max in plain LXC"
        ),
    }
}

pub fn set_limit(owner: &LimitOwner, bytes: u64) -> Option<Change> {
    let mebibytes = bytes.div_ceil(MIB).to_string();
    Some(Change::in_words(setting(
        owner,
        limited(owner)?,
        &mebibytes,
    )))
}

/// A log that was cut has no limit, and so gets no size.
pub fn unknown_limit(facts: &Facts) -> Option<Finding> {
    let owner = LimitOwner::of(facts.incident);
    let setting = setting(
        &owner,
        limited(&owner).filter(|_| facts.limit.is_none())?,
        "N",
    );
    let text =
        format!("The limit can't be changed from inside the container. Raise it: {setting}.");
    Some(Finding::default().advise(Strength::Fallback, "raise_limit", text))
}
