//! Scenarios on real systems, each of which gets a boot of a full Debian guest to itself.

mod guest;
mod kubernetes;
mod package;
mod ray;
mod slurm;
mod systemd;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::bench;
use crate::checks::Schema;
use crate::lab::Lab;
use crate::machine::Guest;
use crate::runner::{announce, attempt, catch_panics, sum_up};
use crate::scenarios::Scenario;

const ALL: &[System] = &[
    systemd::SYSTEM,
    slurm::SYSTEM,
    ray::SYSTEM,
    kubernetes::SYSTEM,
];

/// With a thread for each CPU, QEMU 7.2 races with the kernel patching its own code. The guest
/// then dies with this on its console, through no fault of the scenario's.
const EMULATOR_RACE: &str = "int3";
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
    /// Parts of SYSTEM/SCENARIO
    filters: Vec<String>,
}

fn named_path(text: &str) -> Result<(String, PathBuf)> {
    let (name, path) = text.split_once('=').context("expected NAME=PATH")?;
    Ok((name.into(), path.into()))
}

pub fn choose(filters: &[String]) -> Result<Vec<(&'static System, Vec<&'static Scenario>)>> {
    let plan = ALL.iter().chain(bench::SYSTEMS).map(|system| {
        let chosen = system.scenarios.iter().filter(|scenario| {
            let name = format!("{}/{}", system.name, scenario.name);
            // A benchmark runs only when it is asked for as one.
            let is_bench = |text: &str| text.contains("bench");
            let asks = |part: &String| name.contains(part) && is_bench(part) == is_bench(&name);
            filters.iter().any(asks) || filters.is_empty() && !is_bench(&name)
        });
        (system, chosen.collect::<Vec<_>>())
    });
    let plan: Vec<_> = plan.filter(|(_, chosen)| !chosen.is_empty()).collect();
    ensure!(!plan.is_empty(), "no scenario matches {filters:?}");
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
            let outcome = system.run_one(scenario, &mut lab, boot);
            let name = format!("{}/{}", system.name, scenario.name);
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

    /// Setting up takes minutes, so the guest is kept even if the scenario fails.
    fn run_one<'a>(
        &self,
        scenario: &Scenario,
        kept: &mut Option<Lab<'a>>,
        boot: impl Fn() -> Result<Lab<'a>, String>,
    ) -> Result<f32, String> {
        for boots_left in (0..MAX_BOOTS).rev() {
            let outcome = kept.take().map_or_else(&boot, Ok).and_then(|lab| {
                attempt(kept.insert(lab), |lab| {
                    (self.begin)(lab);
                    (scenario.run)(lab);
                })
            });
            match outcome {
                Err(story) if boots_left > 0 && story.contains(EMULATOR_RACE) => *kept = None,
                outcome => return outcome,
            }
            println!("again   {}: the emulator crashed the guest", self.name);
        }
        unreachable!("the last boot's outcome is returned")
    }
}
