//! Pods, under the kubelet's cgroupfs and systemd drivers.

use crate::event::{Kubernetes, Level};
use crate::platforms::place::{Place, is_hex};

/// The innermost pod, since kind and k3d run whole nodes in containers or pods.
pub fn read(names: &[&str], place: &mut Place) {
    let innermost = (0..names.len())
        .rev()
        .find_map(|index| Some((index, pod_at(&names[..=index])?)));
    let ends_at_all_pods = match names {
        [.., "kubepods"] | [.., "kubepods", "burstable" | "besteffort"] => true,
        [.., last] => matches!(slice_suffix(last), Some("" | "-burstable" | "-besteffort")),
        [] => false,
    };
    place.level = match innermost {
        Some((index, _)) if index + 1 == names.len() => Some(Level::Pod),
        _ => ends_at_all_pods.then_some(Level::AllPods),
    };
    place.container_parent = innermost.as_ref().map(|(index, _)| index + 1);
    place.workload.kubernetes = innermost.map(|(_, pod)| pod);
}

/// The pod whose own cgroup is the last of `names`.
fn pod_at(names: &[&str]) -> Option<Kubernetes> {
    let (qos, uid) = match names {
        [.., "kubepods", name] if name.starts_with("pod") => ("", name.strip_prefix("pod")?),
        [.., "kubepods", qos, name] if name.starts_with("pod") => (*qos, name.strip_prefix("pod")?),
        [.., name] => {
            let (qos, uid) = slice_suffix(name)?.split_once("-pod")?;
            (qos.trim_start_matches('-'), uid)
        }
        [] => return None,
    };
    let qos_class = match qos {
        "" => "Guaranteed",
        "burstable" => "Burstable",
        "besteffort" => "BestEffort",
        _ => return None,
    };
    let pod_uid = uid.replace('_', "-");
    pod_uid.split('-').all(is_hex).then(|| Kubernetes {
        pod_uid,
        qos_class: Some(qos_class.into()),
        ..Kubernetes::default()
    })
}

/// What follows `kubepods` in a slice's name. A kubelet's `cgroupRoot` comes before it, and with
/// mixed drivers `:runtime:id` comes after `.slice`.
fn slice_suffix(name: &str) -> Option<&str> {
    let slice = name.split(':').next()?.strip_suffix(".slice")?;
    let (root, suffix) = slice.rsplit_once("kubepods")?;
    (root.is_empty() || root.ends_with('-')).then_some(suffix)
}
