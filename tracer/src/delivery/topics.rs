//! `--notify`: which events a hook and a webhook get.

use super::queue::Priority;
use crate::event::{Body, Event, Lost};

/// Types of event, and kinds of warning.
#[derive(Debug, Clone)]
pub struct Topics(pub Vec<String>);

impl Topics {
    pub const TYPES: &[&str] = &[
        "kill", "warning", "signal", "summary", "loss", "start", "stop",
    ];

    /// Its place in the queue of a sink that counts its drops as `own`, if that sink gets it.
    pub fn admit(&self, event: &Event, own: &Lost) -> Option<Priority> {
        let has = |name: &str| self.0.iter().any(|topic| topic == name);
        let is_wanted = match &event.body {
            // Two sinks that both fail would otherwise report each other's losses for ever.
            Body::Loss(loss) if has("loss") && loss.what != *own => {
                return Some(Priority::Uncounted);
            }
            Body::Kill(_) => has("kill"),
            Body::Warning(warning) => has("warning") || has(warning.kind.as_str()),
            Body::Signal(_) => has("signal"),
            Body::Summary(_) => has("summary"),
            Body::Start(_) => has("start"),
            Body::Stop(_) => has("stop"),
            _ => false,
        };
        is_wanted.then(|| Priority::of(event))
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::*;

    impl Topics {
        pub fn of(list: &str) -> Self {
            Self(list.split(',').map(Into::into).collect())
        }
    }

    /// An event with these fields besides those that every event has.
    pub fn event(mut fields: Value) -> Event {
        fields["id"] = json!(crate::event::derive_id(&fields));
        (fields["schema"], fields["source"]) = (json!(1), json!("ebpf"));
        serde_json::from_value(fields).unwrap()
    }

    pub fn kill_in(unit: &str) -> Event {
        event(json!({
            "type": "kill",
            "node": "n1",
            "killer": { "kind": "kernel" },
            "victims": [{ "comm": "app", "workload": { "systemd": { "unit": unit } } }],
        }))
    }

    pub fn warning_in(unit: &str, kind: &str) -> Event {
        event(
            json!({ "type": "warning", "kind": kind, "workload": { "systemd": { "unit": unit } } }),
        )
    }

    #[test]
    fn a_kind_of_warning_admits_no_other() {
        let admits = |list, event| Topics::of(list).admit(&event, &Lost::Hook).is_some();
        assert!(admits("near_limit", warning_in("a", "near_limit")));
        assert!(admits("warning", warning_in("a", "stalled")));
        assert!(!admits("kill,near_limit", warning_in("a", "stalled")));
        assert!(!admits("warning", kill_in("a")));
    }

    #[test]
    fn a_loss_never_causes_another() {
        let loss = event(json!({ "type": "loss", "what": "hook", "count": 1 }));
        let admit = |own| Topics::of("loss").admit(&loss, &own);
        assert_eq!(admit(Lost::Hook), None);
        assert_eq!(admit(Lost::Webhook), Some(Priority::Uncounted));
    }
}
