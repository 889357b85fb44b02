//! Where incidents, and the facts about them, come from.

pub mod contents;
pub mod kernel_log;
pub mod messages;
pub mod probes;
pub mod sampler;
pub mod stacks;
