//! Jobs and their steps.

use super::Change;
use crate::diagnosis::Case;
use crate::diagnosis::sizing::spelled;

pub fn set_limit(_case: &Case, bytes: u64) -> Change {
    Change::in_words(format!("--mem={}", spelled(bytes, "")))
}
