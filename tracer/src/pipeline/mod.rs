//! From a kill, a signal or a warning to an event in every sink. `trace` and `run` share it.
//!
//! A `feed` gives news. `triage` decides which signals are kills, `enrich` adds what is known and
//! the diagnosis, and the `reporter` hands the event to the sinks. In `trace`, the `inbox` lies
//! between the feed, which never waits, and all the rest, which may.

mod clock;
mod earlier_kills;
mod enrich;
mod feed;
mod inbox;
mod kernel_reports;
mod log_feed;
mod mounts;
mod namer;
mod probe_feed;
mod recovery;
mod reporter;
mod scope;
mod triage;
mod usage;

pub use self::enrich::Enricher;
pub use self::feed::{Feed, News};
pub use self::inbox::Inbox;
pub use self::log_feed::LogFeed;
pub use self::namer::{Namer, Names};
pub use self::probe_feed::ProbeFeed;
pub use self::recovery::{Past, Recovery};
pub use self::reporter::Pipeline;
pub use self::usage::{UsageNotices, UsageRecorder};

#[cfg(test)]
mod replay;
#[cfg(test)]
mod tests;
