//! Containers of containerd, CRI-O, Docker and Podman.

mod advice;
mod cgroup_path;
mod docker;
mod limit;
mod lxc;
mod messages;
mod names;
mod podman;
mod store;

use super::place::Place;
use super::platform::{Platform, Platforms, Tracker};
use crate::diagnosis::Advisor;
use crate::host::Procfs;
use crate::inspector::Handler;
use crate::sources::messages::MessageReader;

pub struct Container;

impl Platform for Container {
    fn read_cgroup_path(&self, names: &[&str], place: &mut Place) {
        let (container, level) = cgroup_path::find(names, place.container_parent);
        place.workload.container = container;
        place.level = level.or(place.level.take());
    }

    fn advisor(&self) -> Advisor {
        advice::ADVISOR
    }

    fn message_readers(&self) -> Vec<MessageReader> {
        messages::readers()
    }

    fn inspector_handlers(&self) -> Vec<Handler> {
        vec![Handler::of::<names::ReadRecords>()]
    }

    fn tracker(&self, _: &Procfs, _: &Platforms) -> Option<Box<dyn Tracker>> {
        Some(Box::new(names::ContainerNames::new(
            "/".into(),
            names::FILES_WAIT,
        )))
    }
}

#[cfg(test)]
mod tests;
