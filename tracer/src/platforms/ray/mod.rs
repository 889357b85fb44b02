//! Ray: whose a worker is, and which of raylet's kills were for memory.
//!
//! Titles and logs are the workload's claims about itself. They add detail, and never override its
//! cgroup.

mod advice;
mod id;
mod known_workers;
mod logs;
mod messages;
mod monitor;
mod raylet;
mod registry;
mod report;
mod scan;
mod title;
mod tracker;
mod worker;

use self::tracker::RayTracker;
use super::platform::{Platform, Platforms, Tracker};
use crate::diagnosis::Advisor;
use crate::event::Workload;
use crate::host::Procfs;
use crate::incident::Process;
use crate::inspector::Handler;
use crate::sources::messages::MessageReader;

pub struct Ray;

impl Platform for Ray {
    fn read_process(&self, process: &Process, workload: &mut Workload) {
        workload.ray = title::from_title(process);
    }

    fn advisor(&self) -> Advisor {
        advice::ADVISOR
    }

    fn message_readers(&self) -> Vec<MessageReader> {
        messages::readers()
    }

    fn inspector_handlers(&self) -> Vec<Handler> {
        vec![
            Handler::of::<raylet::ReadReports>(),
            Handler::of::<raylet::IdentifyWorkers>(),
        ]
    }

    fn tracker(&self, procfs: &Procfs, _: &Platforms) -> Option<Box<dyn Tracker>> {
        Some(Box::new(RayTracker::new(procfs.clone())))
    }
}

#[cfg(test)]
mod tests;
