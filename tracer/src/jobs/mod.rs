//! Slurm's jobs: whose they are, how they end, and how their owners hear of it.
//!
//! The `scout` thread meets each job as it starts and keeps the `roster`, so that a kill needs no
//! look at a job that may be gone, and no call to Slurm. The `sink` tells a job's owner, through a
//! `courier` that runs with the owner's ids.

mod claims;
mod courier;
mod errand;
mod meeting;
mod roster;
mod scout;
mod sink;
mod users;
mod vigil;

pub use self::errand::{ERRAND, run_errand};
pub use self::roster::Roster;
pub use self::scout::Scout;
pub use self::sink::{JobHistory, JobNotes, Notes};

#[cfg(test)]
mod tests;
