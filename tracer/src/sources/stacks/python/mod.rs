//! CPython: where each version keeps its frames, and reading the frames that the probes send.

mod frames;
mod lines;
mod versions;

pub use self::frames::frames;
pub use self::versions::Version;
