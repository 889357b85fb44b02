//! Where incidents, and the facts about them, come from.

pub mod kernel_log;
pub mod messages;
pub mod probes;
pub mod sampler;
pub mod stacks;
