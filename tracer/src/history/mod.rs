//! The events of past days, in files that outlast the agent and the boot.
//!
//! A file holds one node's events of one day, as the lines that `-o json` prints. It is only ever
//! appended to, by the one writer that holds its lock. A line that a crash has torn is left where
//! it is, and the next event starts a new line. Retention only unlinks whole files.

mod batch;
mod files;
mod inputs;
mod lock;
#[cfg(target_os = "linux")]
mod own;
mod parse;
mod personal;
pub mod query;
mod queue;
mod reader;
mod recall;
mod writer;

use std::time::Duration;

pub use self::files::{Files, Retention, file_name, leave_out_before};
pub use self::inputs::{Consumer, DEFAULT_FOLDER, Inputs, conclude, named_folder};
pub use self::lock::is_being_written;
#[cfg(target_os = "linux")]
pub use self::own::own_files;
pub use self::personal::PersonalHistory;
pub use self::reader::{Reader, Tally, find_files, read_events};
pub use self::recall::{Recalled, read_since, recall};
pub use self::writer::Writer;

/// How often a quiet agent notes that it is still watching.
pub const HEARTBEAT: Duration = Duration::from_mins(10);
/// In a storm, the longest time for which events are only counted before one is stored.
pub const LONGEST_COUNT: Duration = Duration::from_hours(1);

#[cfg(test)]
mod tests;
