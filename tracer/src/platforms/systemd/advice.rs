use crate::diagnosis::{Advisor, Case, Change, Finding, HighChange, is_run};
use crate::event::{Level, Systemd};
use crate::format::{shell_word, spelled};

pub struct SystemdAdvisor;

impl Advisor for SystemdAdvisor {
    fn add_notes(&self, case: &Case, finding: &mut Finding) {
        super::slice::add_notes(case, finding);
    }

    fn set_limit(&self, case: &Case, bytes: u64) -> Option<Change> {
        Some(set_property(unit(case)?, "MemoryMax", &spelled(bytes, "")))
    }

    fn set_high(&self, case: &Case, bytes: u64) -> Option<HighChange> {
        let max = case.incident.scope.limit_bytes;
        let value = max.map_or(spelled(bytes, ""), |_| "infinity".into());
        let change = set_property(unit(case)?, "MemoryHigh", &value);
        let set_by = "The unit's MemoryHigh sets that.";
        Some(HighChange::new(set_by, change).with_setting("MemoryHigh", value))
    }

    fn sets_resource_limits(&self, case: &Case, directive: &str) -> Option<String> {
        let name = &unit(case)?.unit;
        (name.rsplit('.').next() == Some("service"))
            .then(|| format!("It is set by {directive}= in {name}, or by the script that it runs."))
    }
}

fn unit<'a>(case: &Case<'a>) -> Option<&'a Systemd> {
    if case.level()? != &Level::Unit || is_run(case) {
        return None;
    }
    case.incident.workload.as_ref()?.systemd.as_ref()
}

fn set_property(systemd: &Systemd, name: &str, value: &str) -> Change {
    let setting = format!("{name}={value}");
    let user = systemd.manager_uid.map_or("", |_| " --user");
    // A scope ends with its processes, so there is nothing left to set it on.
    let command = (systemd.unit.rsplit('.').next() != Some("scope")).then(|| {
        let unit = shell_word(&systemd.unit);
        format!("systemctl{user} set-property -- {unit} {setting}")
    });
    Change {
        command,
        ..Change::in_words(setting)
    }
}
