//! Who is charged for what the agent has only so much of: room in a queue, or an inspector's time.

use std::hash::Hash;

use crate::fingerprint::fingerprint;

/// Where no workload is recognised, a share is this many names of a cgroup's path.
const UNKNOWN_DEPTH: usize = 3;

/// Each pod, job, container, unit and user has one share, however many cgroups it
/// makes below its own. That keeps one of them from using up what all of them need.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct QuotaKey(u64);

impl QuotaKey {
    /// For work that no workload causes.
    pub const AGENT: Self = Self(0);

    pub fn of(owner: &impl Hash) -> Self {
        Self(fingerprint(owner))
    }

    /// The outermost workload in the path decides, since it chooses every name below its own.
    pub fn of_cgroup(path: &str) -> Self {
        // From inside a cgroup namespace, the path of another workload starts with `/../..`.
        let names = path.split('/').filter(|name| !matches!(*name, "" | ".."));
        let (mut above, mut depth) = (Vec::new(), 0);
        for name in names {
            if is_workload(name, above.last().copied()) {
                return Self::of(&name);
            }
            above.push(name);
            depth += usize::from(!only_groups_workloads(name));
            if depth == UNKNOWN_DEPTH {
                break;
            }
        }
        Self::of(&above)
    }
}

/// Whether a scheduler or a manager has made this cgroup for one workload.
fn is_workload(name: &str, parent: Option<&str>) -> bool {
    const CONTAINER_ID_LEN: usize = 64;
    let is_id = |text: &str| text.starts_with(|first: char| first.is_ascii_hexdigit());
    match name.rsplit_once('.') {
        _ if name.starts_with("lxc.payload.") => true,
        _ if matches!(parent, Some("lxc" | "lxc.payload")) => true,
        _ if parent.is_some_and(holds_slurm_jobs) => true,
        Some((_, "service" | "scope")) => !holds_slurm_jobs(name),
        Some((slice, "slice")) => slice.starts_with("user-") || slice.contains("-pod"),
        _ => {
            let id = name.trim_start_matches("libpod-");
            name.strip_prefix("pod").is_some_and(is_id) || id.len() == CONTAINER_ID_LEN && is_id(id)
        }
    }
}

/// Slurm's scope on cgroup v2, or a user's folder on v1.
fn holds_slurm_jobs(name: &str) -> bool {
    name.ends_with("slurmstepd.scope") || name.starts_with("uid_")
}

fn only_groups_workloads(name: &str) -> bool {
    matches!(name, "kubepods" | "burstable" | "besteffort")
        || matches!(name.rsplit_once('.'), Some((_, "slice")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workload_has_one_share_however_deep_it_lies_and_whatever_it_makes() {
        let id = "0".repeat(63);
        for path in [
            "/user.slice/user-100{}.slice",
            "/system.slice/app{}.service",
            "/system.slice/docker-ID{}.scope",
            "/docker/ID{}",
            "/machine.slice/libpod-ID{}.scope",
            "/libpod_parent/libpod-ID{}",
            "/lxc.payload.web{}",
            "/lxc/10{}",
            "/kubepods/pod0b7c-{}",
            "/kubepods.slice/kubepods-pod0b7c_{}.slice",
            "/custom/root/kubepods/burstable/pod0b7c-{}",
            "/k.slice/k-kubepods.slice/k-kubepods-burstable.slice/k-kubepods-burstable-pod0b{}.slice",
            "/system.slice/slurmstepd.scope/job_{}",
            "/system.slice/node1_slurmstepd.scope/s8FX{}",
            "/slurm/uid_1000/job_{}",
            "/some/other/scheduler{}",
        ] {
            let share = |number, below| {
                QuotaKey::of_cgroup(&(path.replace("ID", &id).replace("{}", number) + below))
            };
            assert_ne!(share("1", ""), share("2", ""), "{path}");
            for below in ["/a", "/b/c", "/system.slice/x.service", "/kubepods/pod12"] {
                assert_eq!(share("1", below), share("1", ""), "{path}{below}");
            }
        }
    }

    #[test]
    fn a_pod_has_the_same_share_from_inside_another() {
        let [whole, relative] = ["/kubepods/burstable", "/../.."]
            .map(|above| QuotaKey::of_cgroup(&format!("{above}/pod0b7c/app")));
        assert_eq!(whole, relative);
    }
}
