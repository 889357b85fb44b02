//! Kubernetes: the cgroups of pods, advice in its terms, and what kubectl prints.

#[cfg(unix)]
pub mod access;
mod advice;
#[cfg(all(unix, feature = "kubernetes"))]
pub mod agents;
#[cfg(all(unix, feature = "kubernetes"))]
mod api;
mod cgroup_path;
mod eviction_message;
#[cfg(all(unix, feature = "kubernetes"))]
mod list_reader;
#[cfg(target_os = "linux")]
pub mod live;
mod messages;
mod talos;

use super::place::Place;
use super::platform::Platform;
use crate::diagnosis::Advisor;
use crate::sources::messages::MessageReader;

pub struct Kubernetes;

impl Platform for Kubernetes {
    fn read_cgroup_path(&self, names: &[&str], place: &mut Place) {
        cgroup_path::read(names, place);
    }

    fn advisor(&self) -> Advisor {
        advice::ADVISOR
    }

    fn message_readers(&self) -> Vec<MessageReader> {
        messages::readers()
    }
}
