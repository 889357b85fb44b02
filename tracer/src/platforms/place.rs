//! What a cgroup's path says of whose it is.

use crate::event::{Level, Workload};

#[derive(Debug, Default, PartialEq)]
pub struct Place {
    pub workload: Workload,
    /// Whose limit it is, if the path ends at a cgroup that a platform made for a limit.
    pub level: Option<Level>,
    /// How many names lead to the cgroup that a scheduler made for its containers, if one did.
    pub container_parent: Option<usize>,
}

/// A layer that was found in a path, and the level if the path ends at it.
pub type Found<T> = (Option<T>, Option<Level>);

pub fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Unlike `parse`, takes no sign.
pub fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    if !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    text.parse().ok()
}
