//! Tells an event that has been read before, also when two agents each wrote their own.
//!
//! Two agents on one node give the same kill different ids, since each has its own reading of the
//! clock. They agree on the boot and on the victim. A pid comes round again in a long boot, so the
//! times must be close too.

use std::collections::HashSet;

use crate::event::{Body, Event, Process};
use crate::fingerprint::fingerprint;

/// Times are compared in steps of this many seconds, and neighbouring steps count as close. Two
/// agents see a kill at once, but their samples can be 30 s apart.
const KILL_STEP: i64 = 5;
const SAMPLE_STEP: i64 = 30;
/// The time of a recovered kill is by the log's clock, which drifts.
const RECOVERED_STEP: i64 = 600;

/// Keeps 8 bytes of each event.
#[derive(Debug, Default)]
pub struct Duplicates {
    seen: HashSet<u64>,
    recovered: HashSet<u64>,
}

impl Duplicates {
    pub fn is_new(&mut self, event: &Event) -> bool {
        let Some((time, (subject, step))) = event.origin.time.zip(subject(event)) else {
            return self.seen.insert(fingerprint(&event.id));
        };
        let second = time.as_second();
        let key = |step: i64, offset: i64| fingerprint(&(subject, second / step + offset));
        let has_near = |keys: &HashSet<u64>, step, reach: i64| {
            !keys.is_empty() && (-reach..=reach).any(|offset| keys.contains(&key(step, offset)))
        };
        let is_recovered = matches!(&event.body, Body::Kill(kill) if kill.recovered == Some(true));
        let reach = if is_recovered {
            RECOVERED_STEP / step
        } else {
            1
        };
        if has_near(&self.seen, step, reach) || has_near(&self.recovered, RECOVERED_STEP, 1) {
            return false;
        }
        if is_recovered {
            self.recovered.insert(key(RECOVERED_STEP, 0))
        } else {
            self.seen.insert(key(step, 0))
        }
    }
}

/// What any agent would say of the event, and the step for its time. `None` if only its id tells.
fn subject(event: &Event) -> Option<(u64, i64)> {
    let boot = event.origin.boot_id.as_ref()?;
    // The kernel's log names a thread, and the other killers a process.
    let first = |processes: &[Process]| {
        let process = processes.first()?;
        process.tid.or(process.pid)
    };
    Some(match &event.body {
        Body::Kill(kill) => {
            let victim = first(&kill.victims)?;
            (fingerprint(&(boot, &kill.killer.kind, victim)), KILL_STEP)
        }
        Body::Signal(signal) => (fingerprint(&(boot, first(&signal.victims)?)), KILL_STEP),
        Body::Warning(warning) => {
            // In a crash loop, the same cgroup is soon warned of again, for a new process.
            let process = first(&warning.victims).or(first(&warning.situation.top_consumers));
            let cgroup = &warning.situation.scope.cgroup;
            let subject = (boot, &warning.kind, cgroup, process);
            (fingerprint(&subject), SAMPLE_STEP)
        }
        // One with an exit status is of `oomwhy run`, of which many may share a cgroup.
        Body::Summary(summary) if summary.exit_code.or(summary.exit_signal).is_none() => {
            let subject = (boot, summary.scope.cgroup.as_ref()?);
            (fingerprint(&subject), KILL_STEP)
        }
        _ => return None,
    })
}
