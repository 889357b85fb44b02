//! What each command does, given its options. `cli` turns flags into those.

#[cfg(target_os = "linux")]
pub mod doctor;
pub mod explain;
#[cfg(target_os = "linux")]
pub mod inspect;
#[cfg(target_os = "linux")]
pub mod read_contents;
#[cfg(unix)]
pub mod report;
#[cfg(target_os = "linux")]
pub mod run;
#[cfg(unix)]
pub mod size;
#[cfg(unix)]
pub mod top;
#[cfg(target_os = "linux")]
pub mod trace;
