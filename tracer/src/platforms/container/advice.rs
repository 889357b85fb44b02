//! Containers that no scheduler runs.

use super::{limit, lxc};
use crate::diagnosis::{Advisor, Change, LimitOwner, Remedy, plain_change};
use crate::event::Level;
use crate::format::spelled;

pub const ADVISOR: Advisor = Advisor {
    rules: &[lxc::unknown_limit],
    change,
};

fn change(owner: &LimitOwner, remedy: &Remedy) -> Option<Change> {
    let workload = owner.workload.filter(|whose| whose.kubernetes.is_none())?;
    workload.container.as_ref()?;
    let is_own_limit = owner.level() == Some(&Level::Container);
    Some(match remedy {
        &(Remedy::SetLimit { bytes, .. } | Remedy::SetSize(bytes)) if is_own_limit => {
            lxc::set_limit(owner, bytes).unwrap_or_else(|| limit::set_limit(owner, bytes))
        }
        Remedy::SetHigh { .. } if is_own_limit => plain_change(owner, remedy).set_by(
            "--memory does not set that: look for Podman's --cgroup-conf, the container's own \
             configuration, or a MemoryHigh on its systemd scope.",
        ),
        Remedy::LargerTmpfs { path, bytes } => {
            let size = spelled(*bytes, "").to_lowercase();
            let (name, phrase) = match path.as_deref() {
                None | Some("/dev/shm") => (
                    "--shm-size=",
                    format!("Start the container with --shm-size={size}, or shm_size in Compose"),
                ),
                Some(_) => ("size", format!("Give its --tmpfs the option size={size}")),
            };
            Change::in_words(phrase).with_setting(name, size)
        }
        _ => return None,
    })
}
