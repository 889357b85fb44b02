//! Who is charged for what the agent has only so much of: room in a queue, or a thread.

use std::hash::{DefaultHasher, Hash, Hasher};

use oomwhy_common::SHARE_DEPTH;

/// Each pod, job, container, service and user's manager has one share, however many cgroups it
/// makes below its own. That keeps one of them from using up what all of them need.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Share(u64);

impl Share {
    /// For work that no workload causes.
    pub const AGENT: Self = Self(0);

    pub fn of(owner: &impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        owner.hash(&mut hasher);
        Self(hasher.finish())
    }

    pub fn of_cgroup(path: &str) -> Self {
        // From inside a cgroup namespace, the path of another workload starts with `/../..`.
        let mut names = path.split('/').filter(|name| !matches!(*name, "" | ".."));
        Self::of(&[(); SHARE_DEPTH].map(|()| names.next()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_cgroups_give_a_user_no_more_shares() {
        let below = |user, unit| {
            Share::of_cgroup(&format!(
                "/user.slice/user-{user}.slice/user@{user}.service/{unit}"
            ))
        };
        assert_eq!(below(1, "a.scope"), below(1, "b.slice/c.service"));
        assert_ne!(below(1, "a.scope"), below(2, "a.scope"));
    }
}
