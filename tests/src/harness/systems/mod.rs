//! Scenarios on real systems, each of which gets a boot of a full Debian guest to itself.

mod containers;
mod guest;
mod hooks;
mod inspector;
mod kubernetes;
mod monitoring;
mod notices;
mod package;
mod prometheus;
mod ray;
mod service;
mod slurm;
mod systemd;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::bench;
use crate::checks::Schema;
use crate::lab::Lab;
use crate::machine::{GUEST_DIED, Guest};
use crate::runner::{END_OF_MESSAGE, announce, attempt, attempt_and_record, catch_panics, sum_up};
use crate::scenarios::Scenario;
use crate::selection;

const ALL: &[System] = &[
    systemd::SYSTEM,
    slurm::SYSTEM,
    ray::SYSTEM,
    kubernetes::SYSTEM,
    containers::SYSTEM,
    monitoring::SYSTEM,
];

const MAX_BOOTS: usize = 3;

pub struct System {
    pub name: &'static str,
    /// Starts it, once a boot.
    pub set_up: fn(&mut Lab),
    /// Before each scenario, also after one that failed: removes leftovers, and starts the agent.
    pub begin: fn(&mut Lab),
    pub scenarios: &'static [Scenario],
}

#[derive(clap::Args)]
pub struct Options {
    /// The folder with root.img and vmlinuz
    #[arg(long)]
    image: PathBuf,
    /// SYSTEM=FOLDER, which that system's guest has at /opt/lab/SYSTEM
    #[arg(long, value_parser = named_path)]
    folder: Vec<(String, PathBuf)>,
    /// NAME=PATH, which every guest has at /usr/local/share/NAME, copied anew for each run
    #[arg(long, value_parser = named_path)]
    share: Vec<(String, PathBuf)>,
    #[arg(long)]
    keep: Option<PathBuf>,
    /// Write the incidents of each scenario to SYSTEM/SCENARIO.jsonl in this folder
    #[arg(long)]
    record: Option<PathBuf>,
    /// Parts of SYSTEM/SCENARIO
    filters: Vec<String>,
}

fn named_path(text: &str) -> Result<(String, PathBuf)> {
    let (name, path) = text.split_once('=').context("expected NAME=PATH")?;
    Ok((name.into(), path.into()))
}

/// The scenarios that the filters ask for, by system. A filter that matches nothing is an error.
pub fn choose(filters: &[String]) -> Result<Vec<(&'static System, Vec<&'static Scenario>)>> {
    let (mut plan, mut names) = (Vec::new(), Vec::new());
    for system in ALL.iter().chain(bench::SYSTEMS) {
        let mut chosen = Vec::new();
        for scenario in system.scenarios {
            let name = format!("{}/{}", system.name, scenario.name);
            if selection::is_chosen(&name, filters) {
                chosen.push(scenario);
            }
            names.push(name);
        }
        if !chosen.is_empty() {
            plan.push((system, chosen));
        }
    }
    selection::check(filters, &names)?;
    Ok(plan)
}

pub fn run(options: &Options) -> Result<()> {
    let schema = Schema::load()?;
    let guest = Guest {
        name: Guest::SYSTEMS.into(),
        overlay: None,
        kernel: options.image.join("vmlinuz"),
    };
    catch_panics();
    let mut outcomes = Vec::new();
    for (system, chosen) in choose(&options.filters)? {
        let mut lab = None;
        for scenario in chosen {
            let boot = || system.boot(options, &guest, &schema);
            let name = format!("{}/{}", system.name, scenario.name);
            let recording = options.record.as_ref().map(|folder| folder.join(&name));
            let outcome = system.run_one(scenario, recording.as_deref(), &mut lab, boot);
            outcomes.push(announce(name, outcome));
            if lab.is_none() {
                println!(
                    "{} is not up, so its other scenarios did not run",
                    system.name
                );
                break;
            }
        }
    }
    sum_up(&outcomes)
}

impl System {
    fn boot<'a>(
        &self,
        options: &Options,
        guest: &'a Guest,
        schema: &'a Schema,
    ) -> Result<Lab<'a>, String> {
        let machine = guest::start(options, self.name).map_err(|error| format!("{error:#}"))?;
        let mut lab = Lab::new(guest, machine, schema);
        lab.recorder.is_on = options.record.is_some();
        let seconds = attempt(&mut lab, |lab| {
            lab.sh(guest::PREPARE);
            if lab.try_sh("test -e /run/is-set-up").status != 0 {
                (self.set_up)(lab);
                lab.sh(": >/run/is-set-up");
            }
        })?;
        println!("up      {} ({seconds:.1} s)", self.name);
        Ok(lab)
    }

    /// Setting up takes minutes, so a guest that still answers is kept even if the scenario fails.
    fn run_one<'a>(
        &self,
        scenario: &Scenario,
        recording: Option<&Path>,
        kept: &mut Option<Lab<'a>>,
        boot: impl Fn() -> Result<Lab<'a>, String>,
    ) -> Result<f32, String> {
        for boots_left in (0..MAX_BOOTS).rev() {
            let outcome = kept.take().map_or_else(&boot, Ok).and_then(|lab| {
                attempt_and_record(kept.insert(lab), recording, |lab| {
                    (self.begin)(lab);
                    (scenario.run)(lab);
                })
            });
            match outcome {
                Err(failure) if boots_left > 0 && is_emulator_crash(&failure) => {
                    let (system, failure) = (self.name, failure.replace('\x1b', "\\x1b"));
                    println!("again   {system}/{}\n{failure}\n", scenario.name);
                    *kept = None;
                }
                // A script that timed out may still answer, and would be taken for the next one.
                Err(failure) if failure.contains(GUEST_DIED) => {
                    *kept = None;
                    return Err(failure);
                }
                outcome => return outcome,
            }
        }
        unreachable!("the last boot's outcome is returned")
    }
}

/// With a thread for each CPU, QEMU 7.2 races with the kernel patching its own code, and the guest
/// dies of an `int3` trap. Only that death earns a second try: an assertion that failed is final.
fn is_emulator_crash(failure: &str) -> bool {
    let message = failure.split(END_OF_MESSAGE).next().unwrap_or_default();
    message
        .split_once(GUEST_DIED)
        .is_some_and(|(_, console)| console.contains(" int3: "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_guest_that_died_of_the_race_is_tried_again() {
        let oops = "[   9.1] Oops: int3: 0000 [#1] PREEMPT SMP NOPTI";
        assert!(is_emulator_crash(&format!("{GUEST_DIED}{oops}")));
        for failure in [
            format!(".kills is 0, not 1{END_OF_MESSAGE}{oops}"),
            format!("{GUEST_DIED}Kernel panic - not syncing{END_OF_MESSAGE}{oops}"),
            "no endpoint3 in the output".into(),
        ] {
            assert!(!is_emulator_crash(&failure), "{failure}");
        }
    }
}
