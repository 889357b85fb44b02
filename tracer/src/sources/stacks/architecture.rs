//! Which of the two architectures that have stacks this is.

/// Or else it is x86-64.
pub const IS_ARM64: bool = cfg!(target_arch = "aarch64");
