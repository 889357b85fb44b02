//! What stacks and contents both need to know of CPython: its versions, and its tables of lines.

pub mod lines;
mod versions;

pub use self::versions::Version;
