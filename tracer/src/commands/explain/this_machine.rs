//! The kills in this machine's own log.

use anyhow::{Result, anyhow};

use super::answer::{answer, message_of};
use super::digest::{Digest, Said};
use super::scan::Found;
use crate::host::Host;
use crate::platforms::Platforms;
use crate::sources::kernel_log::{Follower, LogFinding};

pub fn this_machine(
    platforms: &Platforms,
    digest: &mut Digest<impl FnMut(Said) -> Result<()>>,
) -> Result<()> {
    let log = Follower::from_boot().map_err(|error| {
        anyhow!(
            "{error}.\n\
             Use sudo, try `journalctl -k | oomwhy explain`, or name a log or a job's output."
        )
    })?;
    let host = Host::new(None);
    let here = host.origin_now();
    for finding in log.finish() {
        match finding {
            LogFinding::Incident(mut incident) => {
                incident.origin.node.clone_from(&here.node);
                incident.origin.boot_id.clone_from(&here.boot_id);
                let time = incident
                    .uptime
                    .and_then(|uptime| host.origin_at(uptime).time);
                platforms.attribute(&mut incident);
                let mut event = answer(message_of(*incident, 0), platforms, None);
                // The id must not depend on this, which comes out a little different each run.
                if time.is_some() {
                    (event.origin.time, event.origin.log_time) = (time, None);
                }
                digest.event(&event)?;
            }
            LogFinding::NoKill(mut report) => {
                report.origin.node.clone_from(&here.node);
                digest.add(Found::NoKill(report), platforms, None)?;
            }
        }
    }
    Ok(())
}
