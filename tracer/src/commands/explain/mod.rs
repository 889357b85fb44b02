//! `oomwhy explain`: finds what a log, a status or a job's output says about running out of memory.

mod answer;
mod excerpts;
mod export;
mod export_time;
mod likeness;
mod merge;
mod plain;
mod printer;
mod scan;
mod windows;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow};

pub use self::answer::answer;
use self::answer::message_of;
use self::printer::Printer;
pub use self::scan::{Found, Scanner};
use crate::host::Host;
use crate::input::{self, Input, carry_on};
use crate::platforms::Platforms;
use crate::render::Format;
use crate::sources::kernel_log::{Calendar, Follower, LogFinding};

const KERNEL_LOG: &str = "/dev/kmsg";

const EMPTY: &str = "The input is empty, so it shows neither a kill nor that there was none.";
const NONE_SINCE_BOOT: &str = "No OOM kill in this machine's kernel log. It starts anew at each boot, \
    and drops its oldest lines; try `journalctl _TRANSPORT=kernel | oomwhy explain`.";
const NOTHING_KNOWN: &str = "Found nothing that oomwhy knows as a sign of running out of memory. \
    That does not show that there was no kill.\n\n\
    It looked for the kernel's reports; for what Kubernetes, Docker, systemd, earlyoom, Slurm, PBS, \
    LSF, HTCondor, YARN, Ray and Dask say of a kill; for exit code 137; and for the memory errors of \
    common runtimes and GPU libraries.\n\n\
    Try one of these, where the program ran:\n\
    sudo journalctl --since -2d | oomwhy explain\n\
    sudo dmesg -T | oomwhy explain\n\
    kubectl describe pod POD | oomwhy explain\n\
    docker inspect CONTAINER | oomwhy explain\n\
    seff JOB | oomwhy explain";

pub struct Explain {
    /// With none, a pipe or else this machine's log is read.
    pub files: Vec<PathBuf>,
    pub output: Format,
    pub calendar: Calendar,
}

impl Explain {
    /// Exits with 1 if an input could not be read, after reading the others.
    pub fn run(mut self) -> Result<ExitCode> {
        if self.files.is_empty() {
            let default = if input::is_piped() { "-" } else { KERNEL_LOG };
            self.files.push(default.into());
        }
        let scanner = Scanner::new(self.calendar);
        let platforms = &scanner.platforms;
        let mut printer = Printer::new(self.output);
        let (mut is_whole, mut has_text, mut has_own_log) = (true, false, false);
        for path in &self.files {
            // The device never ends, and its times need this machine's clocks.
            let outcome = if path == Path::new(KERNEL_LOG) {
                has_own_log = true;
                this_machine(platforms, &mut printer)
            } else {
                let file = Some(path.as_path()).filter(|path| *path != "-");
                Input::open(path).and_then(|input| {
                    has_text |= !input.is_empty;
                    scanner.scan(input, |found| match found {
                        Found::Message(message) => {
                            printer.event(&answer(*message, platforms, file))
                        }
                        Found::NoKill(report) => printer.no_kill(&report),
                    })
                })
            };
            is_whole &= carry_on(path, outcome)?;
        }
        if is_whole && printer.is_empty() {
            printer.say(match (has_text, has_own_log) {
                (true, _) => NOTHING_KNOWN,
                (false, true) => NONE_SINCE_BOOT,
                // As from a dmesg that was refused.
                (false, false) => EMPTY,
            })?;
        }
        printer.finish()?;
        Ok(if is_whole {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

fn this_machine(platforms: &Platforms, printer: &mut Printer) -> Result<()> {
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
                printer.event(&event)?;
            }
            LogFinding::NoKill(mut report) => {
                report.origin.node.clone_from(&here.node);
                printer.no_kill(&report)?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
