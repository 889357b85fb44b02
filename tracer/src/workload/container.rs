//! Containers of containerd, CRI-O, Docker and Podman.

use super::{Found, is_hex, kubernetes};
use crate::event::{Container, Level};

const FULL_ID_LEN: usize = 64;
/// People shorten ids when they paste a log.
const SHORT_ID_LEN: usize = 7;

/// A monitor's scope, such as `crio-conmon-ID.scope`, matches none of these: `conmon-ID` is no id.
const RUNTIMES: &[(&str, &str)] = &[
    ("cri-containerd", "containerd"),
    ("nerdctl", "containerd"),
    ("crio", "cri-o"),
    ("docker", "docker"),
    ("libpod", "podman"),
];

/// The innermost container, unless a pod lies further in: then that container is the pod's node.
pub fn find(names: &[&str]) -> Found<Container> {
    for end in (1..=names.len()).rev() {
        let (above, below) = names.split_at(end);
        if let Some(container) = container_at(above) {
            // crun moves the processes and the limits into a child.
            let level = matches!(below, [] | ["container"]).then_some(Level::Container);
            return (Some(container), level);
        }
        if kubernetes::pod_at(above).is_some() {
            break;
        }
    }
    (None, None)
}

fn container_at(names: &[&str]) -> Option<Container> {
    let (name, parents) = names.split_last()?;
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let (prefix, id) = match name.split_once(".slice:") {
        Some((_, mixed)) => mixed.split_once(':')?,
        None => name.rsplit_once('-').unwrap_or(("", name)),
    };
    let runtime = |prefix| RUNTIMES.iter().find(|it| it.0 == prefix).map(|it| it.1);
    let (runtime, min_len) = match prefix {
        "" if kubernetes::pod_at(parents).is_some() => (None, SHORT_ID_LEN),
        "" => (parents.last().copied().and_then(runtime), FULL_ID_LEN),
        _ => (Some(runtime(prefix)?), SHORT_ID_LEN),
    };
    (is_hex(id) && (min_len..=FULL_ID_LEN).contains(&id.len())).then(|| Container {
        id: id.into(),
        runtime: runtime.map(Into::into),
        image: None,
    })
}
