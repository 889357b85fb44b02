//! `oomwhy top`: workloads, with those that will reach their limit soonest first.

mod cluster;
#[cfg(target_os = "linux")]
mod live;
mod table;

pub use self::cluster::ClusterTop;
#[cfg(target_os = "linux")]
pub use self::live::{Top, answer};
