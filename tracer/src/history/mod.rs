//! The events of past days, in files that outlast the agent and the boot.
//!
//! A file holds one node's events of one day, as the lines that `-o json` prints. It is only ever
//! appended to, by the one writer that holds its lock. A line that a crash has torn is left where
//! it is, and the next event starts a new line. Retention only unlinks whole files.

mod files;
mod lock;
mod personal;
mod reader;
mod recall;
mod recorder;
mod writer;

pub use self::files::{Files, Retention, file_name};
pub use self::lock::is_being_written;
pub use self::personal::PersonalHistory;
pub use self::reader::{Tally, find_files, read_events};
pub use self::recall::{Recalled, recall};
pub use self::recorder::{HEARTBEAT, Recorder};
pub use self::writer::Writer;

/// Where the systemd unit and the chart keep it.
pub const DEFAULT_FOLDER: &str = "/var/lib/oomwhy";

#[cfg(test)]
mod tests;
