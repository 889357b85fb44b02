//! The first rule that holds names the cause. If none does, the timeline decides.

mod copy_on_write;
mod exhaustion;
mod kernel_memory;
mod limit_lowered;
mod pinned;
mod shape;
mod shared_memory;
mod workers;

use super::{Case, Finding};

const RULES: &[fn(&Case) -> Option<Finding>] = &[
    exhaustion::node,
    exhaustion::numa,
    limit_lowered::find,
    pinned::huge_pages,
    pinned::dirty_cache,
    shared_memory::find,
    kernel_memory::find,
    copy_on_write::find,
    workers::too_many,
];

pub fn find(case: &Case) -> Finding {
    RULES
        .iter()
        .find_map(|rule| rule(case))
        .unwrap_or_else(|| shape::find(case))
}
