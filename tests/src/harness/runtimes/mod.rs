//! Scenarios on real runtimes, in one boot unless one fails. The guest has `python3` with numpy and
//! pandas, `java`, `node`, `redis-server`, `make`, PostgreSQL and GCC.

mod advice;
mod bench;
mod guest;
mod harm;
mod hooks;
mod parts;
mod sizes;
mod stacks;
mod top;
mod trial;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::bench::is_chosen;
use crate::checks::Schema;
use crate::lab::Lab;
use crate::machine::Guest;
use crate::runner::{announce, attempt, catch_panics, sum_up};
use crate::scenarios::{Scenario, Start};

const ALL: &[&[Scenario]] = &[
    advice::ALL,
    parts::ALL,
    hooks::ALL,
    top::ALL,
    stacks::ALL,
    harm::ALL,
    sizes::ALL,
    bench::ALL,
];

/// With these flags the agent also logs each incident as the diagnosis gets it.
const AGENT: &str = "oomwhy trace -o json -v --cmdline full";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    files: guest::Files,
    /// Write the incidents of each scenario to a file in this folder
    #[arg(long)]
    record: Option<PathBuf>,
    filters: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let all = || ALL.iter().copied().flatten();
    for filter in options.filters.chunks(1) {
        ensure!(
            all().any(|scenario| is_chosen(scenario.name, filter)),
            "no scenario matches {filter:?}"
        );
    }
    let is_wanted = |scenario: &&Scenario| is_chosen(scenario.name, &options.filters);

    let schema = Schema::load()?;
    let guest = Guest {
        name: "runtimes".into(),
        kernel: options.files.kernel.clone(),
        overlay: None,
    };
    let boot = || -> Result<Lab> {
        let mut lab = Lab::new(&guest, guest::boot(&options.files)?, &schema);
        lab.sh(guest::MOUNT);
        Ok(lab)
    };
    let mut lab = boot()?;
    catch_panics();
    let mut outcomes: Vec<Result<(), String>> = Vec::new();
    let mut has_agent = false;
    for scenario in all().filter(is_wanted) {
        // A script that timed out may still answer, and would be taken for the next one.
        if outcomes.last().is_some_and(Result::is_err) {
            (lab, has_agent) = (boot()?, false);
        }
        let outcome = attempt(&mut lab, |lab| {
            lab.sh(include_str!("../clean_up.sh"));
            match scenario.start {
                Start::UsualAgent if has_agent => {}
                Start::UsualAgent => drop(lab.start_agent(AGENT)),
                Start::OwnAgent => lab.stop_agent(),
            }
            has_agent = matches!(scenario.start, Start::UsualAgent);
            lab.forget();
            lab.sh(": >/run/agent.log");
            (scenario.run)(lab);
        });
        if let Some(folder) = &options.record {
            record(&mut lab, &folder.join(scenario.name))?;
        }
        outcomes.push(announce(scenario.name.into(), outcome));
    }
    sum_up(&outcomes)
}

/// Keeps the failures that the agent has logged, one to a line.
fn record(lab: &mut Lab, path: &Path) -> Result<()> {
    let script = "sed -n 's/^[a-z_:]*: incident {/{/p' /run/agent.log |
        grep -E '^.\"kind\":.\"(Kill|Failure)\"'";
    let incidents = lab.machine.run(script)?.stdout;
    if !incidents.is_empty() {
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path.with_extension("jsonl"), incidents)?;
    }
    Ok(())
}
