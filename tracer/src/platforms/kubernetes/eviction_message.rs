//! The kubelet's own account of an eviction.

use jiff::Timestamp;

use crate::format::parse_quantity;
use crate::incident::Eviction;

/// Reads the `status.message` of an evicted pod. `None` if the node lacked something else, or if
/// the kubelet only refused to start the pod.
pub fn parse(message: &str, time: Option<Timestamp>) -> Option<Eviction> {
    let rest = message.strip_prefix("The node was low on resource: memory.")?;
    let size_after = |text: &str, mark| {
        let word = text.split_once(mark)?.1.split(' ').next()?;
        parse_quantity(word.trim_end_matches([',', '.']))
    };
    let containers = rest.split(" Container ").skip(1).filter_map(|text| {
        let name = text.split(' ').next()?;
        Some((name.into(), size_after(text, " was using ")?))
    });
    let mut over_request: Vec<_> = containers.collect();
    over_request.sort_by_key(|container| std::cmp::Reverse(container.1));
    Some(Eviction {
        time,
        threshold_bytes: size_after(rest, "Threshold quantity: "),
        available_bytes: size_after(rest, "available: "),
        over_request,
    })
}
