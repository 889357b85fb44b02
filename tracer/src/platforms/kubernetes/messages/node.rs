//! A whole node that was short of memory: evictions, `SystemOOM`, and Talos's own killer.

use std::cell::LazyCell;

use super::status::Status;
use super::{describe, manifest};
use crate::diagnosis::sizing::with_headroom;
use crate::diagnosis::{Remedy, Strength};
use crate::event::{self, Constraint, KillerKind, Level};
use crate::format::{MIB, Size};
use crate::incident::{Eviction, Kind};
use crate::platforms::kubernetes::eviction_message;
use crate::sources::messages::{Hit, Message, Outline, Text, pattern};

pub fn evictions(text: Text) -> Vec<Message> {
    let outline = LazyCell::new(|| Outline::new(text.whole().as_str()));
    let descriptions = LazyCell::new(|| describe::descriptions(text));
    let hits = text.all(pattern!(
        r"The node was low on resource: memory\.(?: Threshold quantity: \S+ available: \S+)?"
        r"(?: Container \S+ was using \S+ (?:which exceeds its request of \S+"
        r"|request is \S+ has larger consumption of memory\.))*"
    ));
    let read = |hit: Hit| {
        let holder = outline.at(hit.at()).parent();
        let in_manifest = std::iter::successors(Some(holder), |node| Some(node.parent()))
            .take(3)
            .find(|node| node.key() == "status");
        let mut status = in_manifest.map_or_else(
            || {
                let described = descriptions.iter().rfind(|pod| pod.at <= hit.at());
                described.map(|pod| pod.status.clone()).unwrap_or_default()
            },
            manifest::status,
        );
        // An Event names its pod before the message, or in a field beside it.
        let in_row = Text::new(hit.line()).value(pattern!(r"\bpod/(?<value>[a-z0-9.-]+)"));
        if let Some(name) = in_row.or(holder.get(&["involvedObject", "name"])) {
            status = Status::default();
            status.pod.name = name.into();
        }
        let words = text.part(hit.at(), hit.end()).as_str();
        let words: Vec<_> = words
            .trim_end_matches(['\'', '"', ','])
            .split_whitespace()
            .collect();
        let eviction = eviction_message::parse(&words.join(" "), None)?;
        Some(evicted(&hit, status, eviction))
    };
    let mut messages: Vec<_> = hits.filter_map(read).collect();
    // A pod has the message in its status, in a condition and in an Event.
    messages.dedup_by(|later, first| later.id == first.id);
    messages
}

fn evicted(hit: &Hit, mut status: Status, eviction: Eviction) -> Message {
    let largest = eviction.over_request.first().cloned();
    let words = format!("{} {} {largest:?}", status.pod.namespace, status.pod.name);
    let figures = (eviction.available_bytes.zip(eviction.threshold_bytes)).map(|(left, least)| {
        let (left, least) = (Size(left), Size(least));
        format!("The kubelet saw {left} available, under its threshold of {least}.")
    });
    status.pod.eviction = Some(eviction);
    let victim = status.victim(largest.as_ref().map(|(name, _)| name.as_str()), None);
    let is_spec_known = victim.pod.is_some();

    let mut message = Message::new(Kind::Kill(KillerKind::Kubelet), hit.at(), &words)
        .on(status.node.as_deref())
        .saying(
            "The kubelet evicted the pod because its node was short of memory. A higher limit will \
             not help.",
        );
    if !status.pod.uid.is_empty() {
        // The agent gives this eviction the same id.
        (message.id, message.is_tied_to_file) = (None, false);
    }
    message.incident.scope.constraint = Some(Constraint::Global);
    message.incident.scope.level = Some(Level::Node);
    message.incident.victims.push(victim);
    let Some((name, used)) = largest else {
        return message;
    };
    let usage = format!(
        "Container {name} used {}, more than it requested.",
        Size(used)
    );
    message = message.observe("over_request", usage);
    if is_spec_known {
        return message;
    }
    let size = with_headroom(used);
    let request = size.map_or("what it uses".into(), |bytes| format!("{}Mi", bytes / MIB));
    let advice = format!(
        "The kubelet first evicts the pods that use more than they request. Try a memory request \
         of {request} for container {name}."
    );
    (message.observe("eviction", figures)).propose(
        Strength::Read,
        "raise_request",
        Remedy::Described(size),
        advice,
    )
}

pub fn system_ooms(text: Text) -> Vec<Message> {
    let events = text.all(pattern!(
        r"System OOM encountered(?:, victim process: (?<name>[^\n,]+), pid: (?<pid>\d+))?"
    ));
    let read = |hit: Hit| {
        let victim = event::Process {
            pid: hit.number("pid"),
            comm: hit.get("name").map(Into::into),
            ..event::Process::default()
        };
        let node =
            Text::new(hit.line()).value(pattern!(r"\b(?:node/|kubelet, )(?<value>[a-z0-9.-]+)"));
        let words = format!("{node:?} {:?} {:?}", victim.comm, victim.pid);
        Message::new(Kind::Kill(KillerKind::Kernel), hit.at(), &words)
            .with_victim(victim)
            .on(node)
            // The kubelet's parser takes some kills at a cgroup's limit for the node's.
            .saying(
                "The kubelet reports that the kernel killed it because the node ran out of memory. \
                 The victim need not be the one at fault.",
            )
            .check(
                "On that node, the kernel's log says what filled it, or whether it was only one \
                 pod's limit.",
                "sudo dmesg -T | oomwhy explain".to_owned(),
            )
    };
    events.map(read).collect()
}

pub fn talos_kills(text: Text) -> Vec<Message> {
    let kills = text.all(pattern!(
        r#"Sending SIGKILL to cgroup \{[^\n]*?"cgroup\\?": \\?"/sys/fs/cgroup(?<cgroup>/[^\s"\\]+)"#
    ));
    let read =
        |hit: Hit| {
            let victim = event::Process {
                cgroup: hit.get("cgroup").map(Into::into),
                ..event::Process::default()
            };
            Message::kill(KillerKind::Talos, &hit, victim)
            .saying(
                "Talos's OOM controller killed the whole pod because the node was under memory \
                 pressure. The kernel killed nothing, and the pod need not be the one at fault.",
            )
            .advise(
                "raise_request",
                "By default it chooses among the pods that have no memory limit, BestEffort ones \
                 first. Give each container a request and a limit.",
            )
            .check("See what set it off.", "talosctl get oomactions -o yaml".to_owned())
        };
    kills.map(read).collect()
}
