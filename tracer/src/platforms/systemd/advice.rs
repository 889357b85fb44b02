//! A unit's limits, as properties of the unit.

use crate::diagnosis::{Advisor, Change, LimitOwner, Remedy};
use crate::event::{Level, Systemd};
use crate::format::{shell_word, spelled};
use crate::incident::{Resource, is_run};

pub const ADVISOR: Advisor = Advisor {
    rules: &[super::slice::shared_limit],
    change,
};

fn change(owner: &LimitOwner, remedy: &Remedy) -> Option<Change> {
    let is_units = owner.level() == Some(&Level::Unit) && !is_run(owner.scope);
    let systemd = owner.workload?.systemd.as_ref().filter(|_| is_units)?;
    Some(match *remedy {
        Remedy::SetLimit { bytes, .. } | Remedy::SetSize(bytes) => {
            set_property(systemd, "MemoryMax", &spelled(bytes, ""))
        }
        Remedy::SetHigh { bytes, .. } => {
            let value = (owner.scope.limit_bytes).map_or(spelled(bytes, ""), |_| "infinity".into());
            set_property(systemd, "MemoryHigh", &value)
                .with_setting("MemoryHigh", value)
                .set_by("The unit's MemoryHigh sets that.")
        }
        Remedy::RaiseUlimit { resource, .. }
            if systemd.unit.rsplit('.').next() == Some("service") =>
        {
            let directive = match resource {
                Resource::AddressSpace => "LimitAS",
                Resource::Data => "LimitDATA",
            };
            let unit = &systemd.unit;
            Change::in_words(format!(
                "It is set by {directive}= in {unit}, or by the script that it runs"
            ))
        }
        _ => return None,
    })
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
