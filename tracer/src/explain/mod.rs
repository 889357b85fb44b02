//! Finds what a log or a job's output says about running out of memory.

mod messages;
mod scan;

pub use self::messages::tie_to_file;
pub use self::scan::{Found, scan};
