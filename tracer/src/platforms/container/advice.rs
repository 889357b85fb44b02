use crate::diagnosis::{Advisor, Case, Change, Finding, HighChange};
use crate::event::{Advice, Level};
use crate::format::spelled;

pub struct ContainerAdvisor;

impl Advisor for ContainerAdvisor {
    fn add_notes(&self, case: &Case, finding: &mut Finding) {
        super::lxc::add_notes(case, finding);
    }

    fn set_limit(&self, case: &Case, bytes: u64) -> Option<Change> {
        if let Some(change) = super::lxc::set_limit(case, bytes) {
            return Some(change);
        }
        if !is_in_container(case) || case.level()? != &Level::Container {
            return None;
        }
        Some(super::limit::set_limit(case.incident, bytes))
    }

    fn set_high(&self, case: &Case, bytes: u64) -> Option<HighChange> {
        if !is_in_container(case) || case.level()? != &Level::Container {
            return None;
        }
        let max = case.incident.scope.limit_bytes;
        let value = max.map_or(spelled(bytes, ""), |_| "max".into());
        let set_by = "--memory does not set that: look for Podman's --cgroup-conf, the container's \
                      own configuration, or a MemoryHigh on its systemd scope.";
        let change = Change::in_words(format!("a memory.high of {value}"));
        Some(HighChange::new(set_by, change).with_setting("memory.high", value))
    }

    fn larger_tmpfs(&self, case: &Case, path: Option<&str>, bytes: u64) -> Option<Advice> {
        if !is_in_container(case) {
            return None;
        }
        let size = spelled(bytes, "").to_lowercase();
        let (name, text) = match path {
            None | Some("/dev/shm") => (
                "--shm-size=",
                format!("Start the container with --shm-size={size}, or shm_size in Compose."),
            ),
            Some(_) => ("size", format!("Give its --tmpfs the option size={size}.")),
        };
        Some(Advice::new("larger_tmpfs", text).with_setting(name, size))
    }
}

fn is_in_container(case: &Case) -> bool {
    let workload = case.incident.workload.as_ref();
    workload.is_some_and(|workload| workload.container.is_some() && workload.kubernetes.is_none())
}
