//! Runs the scenarios, many in one boot and several guests at a time.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::checks::Schema;
use crate::lab::Lab;
use crate::machine::{Guest, Machine};
use crate::scenarios::{Scenario, Start};
use crate::selection;

/// More boots, so that the cores share the work evenly.
const SCENARIOS_PER_BOOT: usize = 24;
const MAX_GUESTS_AT_ONCE: usize = 4;
/// In the description of a failure, what follows this is context.
pub const END_OF_MESSAGE: &str = "\n--- events\n";

thread_local! {
    static LAST_PANIC: RefCell<String> = const { RefCell::new(String::new()) };
}

pub fn run(
    guests: &[Guest],
    filters: &[String],
    of_guest: fn(&Guest) -> Vec<&'static Scenario>,
) -> Result<()> {
    let schema = Schema::load()?;
    let (mut plan, mut names) = (Vec::new(), Vec::new());
    for guest in guests {
        let mut chosen = of_guest(guest);
        chosen.retain(|scenario| scenario.runs_on(guest, guests));
        names.extend(chosen.iter().map(|scenario| scenario.name));
        chosen.retain(|scenario| selection::is_chosen(scenario.name, filters));
        let boots = chosen.chunks(SCENARIOS_PER_BOOT).enumerate();
        plan.extend(boots.map(|(index, part)| (index, guest, part.to_vec())));
    }
    selection::check(filters, &names)?;
    ensure!(!plan.is_empty(), "no scenario runs on these guests");
    // Taken from the end. A guest's first scenarios are its quickest, and fill the last gaps.
    plan.sort_by_key(|(index, _, chosen)| (*index > 0, chosen.len()));

    catch_panics();
    let plan = Mutex::new(plan);
    let outcomes = Mutex::new(Vec::new());
    let next = || plan.lock().ok()?.pop();
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        // One more than the cores, since a guest sleeps for some of its time.
        for _ in 0..MAX_GUESTS_AT_ONCE.min(cores + 1) {
            scope.spawn(|| {
                while let Some((_, guest, chosen)) = next() {
                    let mut lab = None;
                    for scenario in chosen {
                        let outcome = run_one(scenario, &mut lab, || {
                            Ok(Lab::new(guest, Machine::boot(guest)?, &schema))
                        });
                        let name = format!("{} on {}", scenario.name, guest.name);
                        outcomes
                            .lock()
                            .expect("no holder panics")
                            .push(announce(name, outcome));
                    }
                }
            });
        }
    });

    sum_up(&outcomes.into_inner()?)
}

/// From now on a panic prints nothing, and becomes part of `attempt`'s error.
pub fn catch_panics() {
    panic::set_hook(Box::new(|info| LAST_PANIC.set(info.to_string())));
}

pub fn sum_up(outcomes: &[Result<(), String>]) -> Result<()> {
    let failed: Vec<_> = outcomes
        .iter()
        .filter_map(|outcome| outcome.as_ref().err().cloned())
        .collect();
    println!(
        "{} passed, {} failed",
        outcomes.len() - failed.len(),
        failed.len()
    );
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    Ok(())
}

/// A guest in which a scenario has failed is not used again.
fn run_one<'a>(
    scenario: &Scenario,
    kept: &mut Option<Lab<'a>>,
    boot: impl FnOnce() -> Result<Lab<'a>>,
) -> Result<f32, String> {
    let mut lab = kept
        .take()
        .map_or_else(boot, Ok)
        .map_err(|error| format!("{error:#}"))?;
    let seconds = attempt(&mut lab, |lab| {
        match scenario.start {
            Start::UsualAgent => lab.begin(),
            Start::OwnAgent => {
                lab.stop_agent();
                lab.forget();
            }
        }
        (scenario.run)(lab);
        lab.end();
    })?;
    *kept = Some(lab);
    Ok(seconds)
}

/// Gives the seconds that `work` took, or a description of its failure.
pub fn attempt(lab: &mut Lab, work: impl FnOnce(&mut Lab)) -> Result<f32, String> {
    let start = Instant::now();
    if panic::catch_unwind(AssertUnwindSafe(|| work(lab))).is_ok() {
        return Ok(start.elapsed().as_secs_f32());
    }
    let message = LAST_PANIC.take();
    let mut read = |script| lab.machine.run(script).map(|output| output.stdout);
    let agent_log = read("tail -n 60 /run/agent.log").unwrap_or_default();
    // The cause of a failure is often in lines that the scenario had not read yet.
    if !lab.guest.runs_systems() {
        lab.kernel_log += &read("dmesg").unwrap_or_default();
    }
    let events: Vec<_> = lab.events.iter().map(ToString::to_string).collect();
    Err(format!(
        "{message}{END_OF_MESSAGE}{}\n--- the agent's log\n{agent_log}--- the kernel's log\n{}",
        events.join("\n"),
        lab.kernel_log
    ))
}

/// Like `attempt`. With a `recording`, it writes the incidents of `work` there if that succeeds.
pub fn attempt_and_record(
    lab: &mut Lab,
    recording: Option<&Path>,
    work: impl FnOnce(&mut Lab),
) -> Result<f32, String> {
    attempt(lab, |lab| {
        let Some(path) = recording else {
            return work(lab);
        };
        let forgotten = lab.recorder.begin(&mut lab.machine);
        forgotten.expect("the guest answers");
        work(lab);
        let written = lab.recorder.write(&mut lab.machine, path);
        written.expect("the recording is written");
    })
}

pub fn announce(name: String, outcome: Result<f32, String>) -> Result<(), String> {
    match outcome {
        Ok(seconds) => {
            println!("ok      {name} ({seconds:.1} s)");
            Ok(())
        }
        Err(failure) => {
            // The description holds names that are hostile on purpose.
            println!("FAILED  {name}\n{}\n", failure.replace('\x1b', "\\x1b"));
            Err(name)
        }
    }
}
