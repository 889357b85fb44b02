//! `kubectl describe pod`. Only the order of its lines counts, since pasting often loses indentation.

use jiff::Timestamp;

use super::status::{Ending, Status};
use crate::format::parse_quantity;
use crate::incident::{MemoryVolume, PodContainer};
use crate::sources::messages::{Field, Text, fields, pattern};

#[derive(Debug, Default)]
pub struct Description {
    /// Where it starts in the text. It ends where the next one starts.
    pub at: usize,
    pub status: Status,
    /// For each container, the latest that may have been for memory.
    pub endings: Vec<Ending>,
}

/// Every pod in the text, in order.
pub fn descriptions(text: Text) -> Vec<Description> {
    let fields: Vec<_> = fields(text.whole().as_str()).collect();
    let mut starts = vec![0];
    // Volumes and the like have a Name too.
    let starts_pod = |pair: &[Field]| {
        pair[0].key == "Name" && matches!(pair[1].key, "Namespace" | "Node" | "Status" | "Priority")
    };
    let pairs = fields.windows(2).enumerate().skip(1);
    starts.extend(pairs.filter_map(|(index, pair)| starts_pod(pair).then_some(index)));
    starts.push(fields.len());
    let pods = starts.windows(2).map(|range| &fields[range[0]..range[1]]);
    pods.map(|fields| description(text, fields)).collect()
}

fn value<'a>(fields: &[Field<'a>], key: &str) -> Option<&'a str> {
    let field = fields.iter().find(|field| field.key == key)?;
    Some(field.value).filter(|value| !matches!(*value, "" | "<none>"))
}

fn description(text: Text, fields: &[Field]) -> Description {
    let starts_container = |pair: &[Field]| {
        pair[0].value.is_empty()
            && pair[0]
                .key
                .starts_with(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit())
            && matches!(
                pair[1].key,
                "Container ID" | "Image" | "State" | "Last State"
            )
    };
    let pairs = fields.windows(2).enumerate();
    let mut starts: Vec<_> = pairs
        .filter_map(|(index, pair)| starts_container(pair).then_some(index))
        .collect();
    let is_named = !starts.is_empty();
    if !is_named {
        // The paste starts inside a container, if it has one at all.
        let state = fields.iter().position(|field| field.key.ends_with("State"));
        starts.extend(state);
    }
    let head = &fields[..starts.first().map_or(fields.len(), |&start| start)];
    let mut description = Description {
        at: fields.first().map_or(0, |field| field.at),
        status: status(text, head, fields),
        endings: Vec::new(),
    };

    let first_main = fields.iter().position(|field| field.key == "Containers");
    starts.push(fields.len());
    for range in starts.windows(2) {
        let own = &fields[range[0]..range[1]];
        let end = (own.iter()).position(|field| matches!(field.key, "Conditions" | "Events"));
        let own = &own[..end.unwrap_or(own.len())];
        let name = is_named.then(|| own[0].key);
        description.endings.extend(ending(own, name));
        // Limits come between these lines, so a paste that has both shows that there are none.
        let shows = |key| own.iter().any(|field| field.key == key);
        if shows("Limits") || shows("Restart Count") && shows("Environment") {
            let container = PodContainer {
                is_init: first_main.is_some_and(|main| range[0] < main),
                ..container(own, name.unwrap_or_default())
            };
            description.status.pod.containers.push(container);
        }
    }
    description
}

fn status(text: Text, head: &[Field], all: &[Field]) -> Status {
    let node = value(head, "Node").and_then(|node| node.split('/').next());
    let mut status = Status {
        node: node.map(Into::into),
        is_evicted: value(head, "Reason") == Some("Evicted"),
        ..Status::default()
    };
    status.pod.name = value(head, "Name").unwrap_or_default().into();
    status.pod.namespace = value(head, "Namespace").unwrap_or_default().into();
    status.pod.qos_class = value(all, "QoS Class").map(Into::into);
    match value(head, "Controlled By").and_then(|owner| owner.split_once('/')) {
        Some((kind, name)) => status.set_owner(kind, name),
        // The owner would come right after this.
        None => status.pod.owners.is_whole = head.iter().any(|field| field.key == "IPs"),
    }
    if let Some(index) = head.iter().position(|field| field.key == "Labels") {
        let end = head.get(index + 1).map_or(head[index].at, |next| next.at);
        let labels = (text.part(head[index].at, end)).all(pattern!(r"(?<key>\S+)=(?<value>\S+)"));
        let labels: Vec<_> = labels
            .filter_map(|label| label.get("key").zip(label.get("value")))
            .collect();
        status.read_labels(&labels);
    }
    let volumes = all.windows(4).filter(|volume| volume[2].key == "Medium");
    status.pod.memory_volumes = (volumes.filter(|volume| volume[2].value == "Memory"))
        .map(|volume| MemoryVolume {
            name: volume[0].key.into(),
            size_limit_bytes: parse_quantity(volume[3].value),
        })
        .collect();
    status
}

fn container(fields: &[Field], name: &str) -> PodContainer {
    let quantities = |heading| {
        let below = fields.iter().skip_while(move |field| field.key != heading);
        (below.skip(1))
            .take_while(|field| {
                parse_quantity(field.value).is_some() && field.key != "Restart Count"
            })
            .map(|field| (field.key.into(), field.value.into()))
            .collect()
    };
    let mut container = PodContainer {
        name: name.into(),
        image: value(fields, "Image").map(Into::into),
        ..PodContainer::default()
    };
    container.resources.limits = quantities("Limits");
    container.resources.requests = quantities("Requests");
    container
}

/// `State` comes before `Last State`, and is the later one.
fn ending(fields: &[Field], container: Option<&str>) -> Option<Ending> {
    let is_state = |field: &Field| matches!(field.key, "State" | "Last State");
    let is_waiting = value(fields, "State") == Some("Waiting");
    let states = fields.chunk_by(|_, next| !is_state(next));
    let mut endings = states
        .filter(|state| is_state(&state[0]))
        .map(|state| Ending {
            at: state[0].at,
            container: container.map(Into::into),
            // Once it runs again, the id is the new run's.
            container_id: (value(fields, "Container ID").map(Into::into))
                .filter(|_| state[0].key == "State" || is_waiting),
            reason: value(state, "Reason").unwrap_or_default().into(),
            never_ran: state[0].value == "Terminated"
                && value(state, "Message").is_some_and(|text| text.contains("init was OOM-killed")),
            exit_code: value(state, "Exit Code").and_then(|code| code.parse().ok()),
            started: value(state, "Started").and_then(time),
            finished: value(state, "Finished").and_then(time),
            restarts: value(fields, "Restart Count").and_then(|count| count.parse().ok()),
        });
    endings.find(Ending::is_notable)
}

fn time(text: &str) -> Option<Timestamp> {
    Some(jiff::fmt::rfc2822::parse(text).ok()?.timestamp())
}
