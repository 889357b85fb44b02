//! Reads a line as the agent writes it into an event that exists already.
//!
//! The derived `Deserialize` builds a tree of the whole event before it looks at `type`, and allocates
//! each string anew. A history has millions of lines of the same few shapes, so this compares each key
//! with the one that should come next, and keeps the old event's strings. It gives up at anything
//! unusual. The derived parser then decides what the line is, and words the error.

mod json;

use self::json::{Json, Members, Refill};
use super::{
    Allocations, Body, Constraint, Container, Contents, Diagnosis, Ending, Event, HeapUse,
    Heartbeat, Kill, Killer, Kubernetes, Level, Manifest, Memory, Origin, Owner, Point, Process,
    Ray, Scope, Situation, Slurm, Source, Systemd, Usage, Warning, WarningKind, Workload,
};

impl Event {
    /// Becomes the event that `text` starts with, and returns its length. After `None` it is a mix of
    /// that event and the old one.
    pub fn refill_from(&mut self, text: &str) -> Option<usize> {
        let mut json = Json::new(text);
        json.object(|members| {
            members.field(r#""schema":"#, &mut self.schema)?;
            members.field(r#""id":"#, &mut self.id)?;
            self.origin.fields(members)?;
            members.field(r#""source":"#, &mut self.source)?;
            members.field(r#""type":"#, &mut self.body)?;
            match &mut self.body {
                _ if !members.has_last_field() => Some(()),
                Body::Usage(usage) => usage.fields(members),
                Body::Heartbeat(heartbeat) => heartbeat.fields(members),
                Body::Warning(warning) => warning.fields(members),
                Body::Kill(kill) => kill.fields(members),
                _ => None,
            }
        })?;
        // Other lists may be left out, but not this one.
        let lacks_victims = matches!(&self.body, Body::Kill(kill) if kill.victims.is_empty());
        (!lacks_victims).then(|| text.len() - json.rest().len())
    }
}

/// Only its `type`. The others are too rare to need this.
impl Refill for Body {
    fn refill(&mut self, json: &mut Json) -> Option<()> {
        match (json.plain_string()?, &*self) {
            ("usage", Self::Usage(_)) | ("kill", Self::Kill(_)) | ("warning", Self::Warning(_)) => {
            }
            ("usage", _) => *self = Self::Usage(Box::default()),
            ("kill", _) => *self = Self::Kill(Box::default()),
            ("warning", _) => *self = Self::Warning(Box::default()),
            ("heartbeat", _) => *self = Self::Heartbeat(Heartbeat { watched_ms: 0 }),
            _ => return None,
        }
        Some(())
    }
}

trait Fields {
    fn fields(&mut self, members: &mut Members) -> Option<()>;
}

/// Lists every field of each struct, or does not compile. `..` marks a flattened one.
macro_rules! fields {
    ($($name:ident { $($field:ident),+ $(; ..$flat:ident)? })+) => {$(
        impl Fields for $name {
            fn fields(&mut self, members: &mut Members) -> Option<()> {
                let Self { $($field,)+ $($flat)? } = self;
                $(members.field(concat!('"', stringify!($field), "\":"), $field)?;)+
                $($flat.fields(members)?;)?
                Some(())
            }
        }
    )+};
}

fields! {
    Origin { time, log_time, node, boot_id }
    Heartbeat { watched_ms }
    Kill { killer, victims, victims_omitted, recovered, trigger; ..situation }
    Warning { kind, workload, time_to_limit_ms, victims; ..situation }
    Situation {
        scope, top_consumers, memory, timeline, heap, allocations, contents, diagnosis, abridged,
        repeats_omitted
    }
    Usage {
        scope, workload, working_set_bytes, time_to_limit_ms, growing, peak_working_set_bytes,
        peak_bytes, peak_cache_in_use_bytes, runtimes, heap, observed_ms, period_ms, ending,
        whole_runs, failed_runs, manifest
    }
    Scope {
        constraint, level, cgroup, container, limit_bytes, high_bytes, usage_bytes, swap_limit_bytes,
        swap_usage_bytes, group_kill, numa_nodes, node_total_bytes, node_available_bytes
    }
    Workload { kubernetes, container, slurm, ray, systemd }
    Kubernetes {
        pod_uid, namespace, pod, container, qos_class, owner, memory_request_bytes,
        memory_limit_bytes, restart_count
    }
    Owner { kind, name }
    Point { offset_ms, usage_bytes, working_set_bytes }
    Container { id, name, runtime, image, owner_uid }
    Manifest {
        owner_api_version, owner_unread, manager, static_pod, init_container, injected,
        pod_resources, limits, requests, labels
    }
}

/// `= VALUE` is for `#[serde(default)]`.
macro_rules! refill {
    ($how:ident: $($name:ty $(= $default:expr)?),+) => {$(
        impl Refill for $name {
            fn refill(&mut self, json: &mut Json) -> Option<()> {
                refill!(@$how self, json)
            }

            $(fn leave_out(&mut self) -> Option<()> {
                *self = $default;
                Some(())
            })?
        }
    )+};
    (@by_field $old:ident, $json:ident) => { $json.object(|members| $old.fields(members)) };
    (@by_name $old:ident, $json:ident) => {
        $json.plain_string().map(|name| {
            if name != $old.as_str() {
                *$old = String::from(name).into();
            }
        })
    };
    (@anew $old:ident, $json:ident) => { $json.parse().map(|new| *$old = new) };
}

refill!(by_field: Scope = Scope::default(), Workload, Kubernetes, Owner, Container, Manifest);
refill!(by_name: Source, Constraint, Level, Ending, WarningKind);
refill!(anew: bool, Killer, Process, Slurm, Ray, Systemd, Memory, HeapUse, Allocations, Contents);
refill!(anew: Diagnosis, Vec<u32>);
refill!(anew: Vec<Process> = Vec::new());

/// A timeline is most of a kill's text.
impl Refill for Vec<Point> {
    fn refill(&mut self, json: &mut Json) -> Option<()> {
        self.clear();
        json.array(|json| {
            let point = self.push_mut(Point::at_kill(0));
            json.object(|members| point.fields(members))
        })
    }

    fn leave_out(&mut self) -> Option<()> {
        self.clear();
        Some(())
    }
}

#[cfg(test)]
mod tests;
