//! Pods and their containers: a change that lasts, made where the pod really comes from.

mod commands;
mod notes;
mod other_limits;
mod resources;
mod size;
mod source;

use super::talos;
use crate::diagnosis::{Advisor, Change, LimitOwner, Remedy};
use crate::event::Level;
use crate::format::spelled;

pub const ADVISOR: Advisor = Advisor {
    rules: &[
        notes::eviction,
        notes::memory_volumes,
        notes::extent_of_kill,
        notes::autoscaler,
        other_limits::reservation,
        other_limits::kata,
        talos::advise,
    ],
    change,
};

fn change(owner: &LimitOwner, remedy: &Remedy) -> Option<Change> {
    let is_in_pod = owner
        .workload
        .is_some_and(|whose| whose.kubernetes.is_some());
    let is_own_limit = is_in_pod && matches!(owner.level(), Some(Level::Container | Level::Pod));
    Some(match remedy {
        &Remedy::SetLimit { bytes, .. } if is_own_limit => resources::set_limit(owner, bytes),
        &Remedy::SetHigh { bytes, .. } if is_own_limit => set_high(owner, bytes).set_by(
            "With its MemoryQoS feature on, the kubelet sets that between the request and the \
             limit, and not at all where the two are equal.",
        ),
        &Remedy::SetSize(bytes) if is_in_pod => size::set_size(owner, bytes),
        Remedy::SetRequest {
            pod,
            container,
            bytes,
        } => resources::set_request(pod, pod.container(container)?, *bytes),
        Remedy::LargerTmpfs { path, bytes } if is_in_pod => {
            let size = spelled(*bytes, "i");
            let phrase = format!(
                "At {}, mount an emptyDir with medium: Memory and sizeLimit: {size}, or raise the \
                 sizeLimit of the one that is there",
                path.as_deref().unwrap_or("/dev/shm")
            );
            Change::in_words(phrase).with_setting("sizeLimit", size)
        }
        _ => return None,
    })
}

fn set_high(owner: &LimitOwner, bytes: u64) -> Change {
    let Some(max) = owner.scope.limit_bytes else {
        return resources::set_limit(owner, bytes);
    };
    let container = || owner.pod?.container(owner.scope.container.as_ref()?);
    let size = spelled(max, "i");
    let change = match owner.pod.zip(container()) {
        Some((pod, container)) => resources::set_request(pod, container, max),
        None => Change::in_words(format!("a memory request of {size}")),
    };
    change.with_setting("resources.requests.memory", size)
}
