//! Pods and their containers: a change that lasts, made where the pod really comes from.

mod commands;
mod notes;
mod other_limits;
mod resources;
mod size;
mod source;

use crate::diagnosis::{Advisor, Case, Change, Finding, HighChange};
use crate::event::{Advice, Level};
use crate::format::spelled;

pub struct KubernetesAdvisor;

impl Advisor for KubernetesAdvisor {
    fn set_limit(&self, case: &Case, bytes: u64) -> Option<Change> {
        let is_in_pod = case.incident.workload.as_ref()?.kubernetes.is_some();
        (is_in_pod && matches!(case.level()?, Level::Container | Level::Pod))
            .then(|| resources::set_limit(case, bytes))
    }

    fn set_high(&self, case: &Case, bytes: u64) -> Option<HighChange> {
        let limit = self.set_limit(case, bytes)?;
        let set_by = "With its MemoryQoS feature on, the kubelet sets that between the request and \
                      the limit, and not at all where the two are equal.";
        let Some(max) = case.incident.scope.limit_bytes else {
            return Some(HighChange::new(set_by, limit));
        };
        let pod = case.incident.pod.as_deref();
        let container = || pod?.container(case.incident.scope.container.as_ref()?);
        let size = spelled(max, "i");
        let change = match pod.zip(container()) {
            Some((pod, container)) => resources::set_request(pod, container, max),
            None => Change::in_words(format!("a memory request of {size}")),
        };
        Some(HighChange::new(set_by, change).with_setting("resources.requests.memory", size))
    }

    fn larger_tmpfs(&self, case: &Case, path: Option<&str>, bytes: u64) -> Option<Advice> {
        case.incident.workload.as_ref()?.kubernetes.as_ref()?;
        let size = spelled(bytes, "i");
        let text = format!(
            "At {}, mount an emptyDir with medium: Memory and sizeLimit: {size}, or raise the \
             sizeLimit of the one that is there.",
            path.unwrap_or("/dev/shm")
        );
        Some(Advice::new("larger_tmpfs", text).with_setting("sizeLimit", size))
    }

    fn set_size(&self, case: &Case, bytes: u64) -> Option<Change> {
        size::set_size(case, bytes)
    }

    fn add_notes(&self, case: &Case, finding: &mut Finding) {
        notes::add_notes(case, finding);
        other_limits::add_notes(case, finding);
        super::talos::add_notes(case, finding);
    }
}
