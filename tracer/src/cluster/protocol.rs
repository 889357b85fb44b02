//! What passes between a caller and a node.
//!
//! The `Question` is an argument. The node prints lines of JSON in gzip, and ends its standard error
//! with a line that holds its `Closing`. Without that line and exit code 0, its answer does not count.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The name of the hidden command.
pub const ANSWER: &str = "answer";
/// Goes up when a node would misunderstand a question, or a caller an answer.
pub const VERSION: u32 = 1;
/// Both sides give up after this long.
pub const LONGEST_ANSWER: Duration = Duration::from_mins(10);

/// The exit code for a question that is not understood. A release without the command gives it too.
pub const OTHER_VERSION: u8 = 2;
/// The exit code while another question is being answered.
pub const BUSY: u8 = 75;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Report,
    Size,
    Top,
}

#[derive(Serialize, Deserialize)]
pub struct Question<About> {
    pub version: u32,
    pub command: Command,
    /// On a shared volume, an agent is also asked about nodes that are gone.
    pub node: String,
    pub about: About,
}

#[derive(Serialize, Deserialize)]
pub struct Closing<Learned> {
    /// The nodes whose files lie beside those that were read.
    pub other_nodes: BTreeSet<String>,
    pub learned: Learned,
}
