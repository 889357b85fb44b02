//! Stacks in the folded format that flame graph tools read: `outer;inner bytes`, one on each line.

use crate::event::{Allocations, Body, Event, Site};
use crate::format::{Harmless, frame_name, process_name};

/// The lines for an event's `allocations`. Tools add up the lines that repeat.
pub fn folded(event: &Event) -> String {
    let line = |(names, bytes): (Vec<String>, u64)| {
        // A name stays one frame on one line, whatever the workload put in it.
        let safe = |name: &String| Harmless(name).to_string().replace(';', ",");
        let names: Vec<_> = names.iter().map(safe).collect();
        format!("{} {bytes}\n", names.join(";"))
    };
    stacks(event).into_iter().map(line).collect()
}

/// For each site, the name of its process and then those of its frames, outermost first. The writers
/// to shared memory have a root of their own.
pub(super) fn stacks(event: &Event) -> Vec<(Vec<String>, u64)> {
    let (allocations, processes): (Option<&Allocations>, [&[_]; 2]) = match &event.body {
        Body::Kill(kill) => {
            let facts = &kill.situation;
            (
                facts.allocations.as_ref(),
                [&kill.victims, &facts.top_consumers],
            )
        }
        Body::Warning(warning) => {
            let facts = &warning.situation;
            (
                facts.allocations.as_ref(),
                [&warning.victims, &facts.top_consumers],
            )
        }
        Body::Summary(summary) => (summary.allocations.as_ref(), [&[], &[]]),
        _ => return Vec::new(),
    };
    let stack = |site: &Site, kind: Option<&str>| {
        let mut processes = processes.into_iter().flatten();
        let process = processes.find(|process| site.pid.is_some() && process.pid == site.pid);
        let root = process.map(|process| process_name(process).to_owned());
        let gap = site.truncated.filter(|&is_cut| is_cut).map(|_| "…".into());
        let frames = site.frames.iter().rev().map(frame_name);
        let names: Vec<_> = (kind.map(Into::into).into_iter())
            .chain(root)
            .chain(gap)
            .chain(frames)
            .collect();
        Some((names, site.bytes)).filter(|_| !site.frames.is_empty())
    };
    let sites = allocations.iter().flat_map(|all| &all.sites);
    let shared = allocations.iter().flat_map(|all| &all.shared_memory);
    let writers = shared.flat_map(|shared| &shared.sites);
    (sites.filter_map(|site| stack(site, None)))
        .chain(writers.filter_map(|site| stack(site, Some("[shared memory]"))))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_cannot_add_a_frame_or_a_line() {
        let frames = json!([{ "function": "a;b 9\nc" }, { "function": "run", "file": "/x/y.py", "line": 3 }]);
        let event = json!({
            "schema": 1, "id": "a", "source": "ebpf", "type": "kill", "killer": { "kind": "kernel" },
            "scope": {}, "victims": [{ "pid": 7, "comm": "python" }],
            "allocations": { "sampled_bytes": 9, "sites": [
                { "bytes": 8, "pid": 7, "frames": frames, "truncated": true }, { "bytes": 1 },
            ], "shared_memory": { "sampled_bytes": 5, "sites": [{ "bytes": 5, "frames": [frames[1]] }] } },
        });
        let lines = folded(&serde_json::from_value(event).unwrap());
        assert_eq!(
            lines,
            "python;…;run (y.py:3);a,b 9\\nc 8\n[shared memory];run (y.py:3) 5\n"
        );
    }
}
