//! `oomwhy explain`: finds what a log, a status or a job's output says about running out of memory.

mod answer;
#[cfg(unix)]
mod command;
mod digest;
mod excerpts;
mod export;
mod export_time;
mod likeness;
mod merge;
#[cfg(target_family = "wasm")]
mod page;
mod plain;
mod scan;
#[cfg(target_os = "linux")]
mod this_machine;
mod windows;

#[cfg(unix)]
pub use self::command::Explain;
#[cfg(any(test, feature = "fuzz"))]
pub use self::{
    answer::answer,
    scan::{Found, Scanner},
};

#[cfg(test)]
mod tests;
