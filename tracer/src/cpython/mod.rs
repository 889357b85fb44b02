//! What stacks and contents both need to know of CPython: its versions, and its tables of lines.

mod interpreter;
pub mod lines;
mod versions;

pub use self::interpreter::{interpreter_among, version_of};
pub use self::versions::Version;
