//! Pods and their containers.

use super::Change;
use crate::diagnosis::Case;
use crate::diagnosis::sizing::spelled;

pub fn set_limit(_case: &Case, bytes: u64) -> Change {
    Change {
        phrase: format!("a memory limit of {}", spelled(bytes, "i")),
        command: None,
    }
}
