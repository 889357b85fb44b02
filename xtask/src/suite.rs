//! What `cargo xtask test` runs for every change, and what `--all` adds.

use std::thread::{self, ScopedJoinHandle};

use anyhow::Result;

use crate::guests::{self, GuestOptions, SystemOptions};
use crate::profile::Profile;
use crate::shell::{Run, step};
use crate::{checks, duckdb, heaps, lint, macos, page, runtimes, systems};

/// Kills on each kernel, and the scenarios that keep one tenant from harming or seeing another. Each
/// list holds parts of names.
const ON_EACH_KERNEL: &[&str] = &[
    "every_hook_attaches",
    "kills_itself_at_a_limit",
    "group_kill_of_50",
    "global_oom",
    "job_from_start_to_end",
    "stacks_count_what_is_still_there",
    "metrics_of_release_1",
    "least_capabilities",
    "secrets_stay_out",
    "hostile",
    "killers_names_can_be_taken",
    "a_flood_of_signals",
    "job_whose_history_folder_was_taken",
    "stalled_mount",
    "inspector_can_only_read",
    "reading_a_victim",
    "hook_runs_unprotected",
];
const WITH_RUNTIMES: &[&str] = &["harm_", "own_limit_of_java"];
const ON_A_NODE: &[&str] = &[
    "systemd/deb",
    "systemd/stalled_mount",
    "slurm/node_shared_by_two_users",
    "slurm/notes_at_hostile_paths",
    "slurm/shared_folder",
];
const IN_A_CLUSTER: &[&str] = &[
    "kubernetes/cluster_needs_its_rights",
    "kubernetes/node_wide_oom",
    "kubernetes/stacks_beside_a_stalled_mount",
];

pub fn run(options: &GuestOptions, everything: bool) -> Result<()> {
    let among = |filters: &'static [&str]| if everything { &[] } else { filters };
    let owned = |filters: &[&str]| filters.iter().map(ToString::to_string).collect::<Vec<_>>();
    let on_systems = |filters: &[&str]| {
        let (guests, systems) = (GuestOptions::default(), SystemOptions::default());
        guests::real_systems(&guests, &systems, &owned(filters))
    };
    check_while_fetching(options)?;
    heaps::test(&[])?;
    duckdb::test()?;
    guests::scenarios(options, &owned(among(ON_EACH_KERNEL)))?;
    if everything {
        guests::scenarios(&GuestOptions::foreign(), &[])?;
        page::test()?;
        macos::lint()?;
    }
    // Each of these takes one core at most.
    thread::scope(|scope| {
        let beside = scope.spawn(|| {
            guests::demo(&GuestOptions::built_as(Profile::Release))?;
            runtimes::run(among(WITH_RUNTIMES), false)?;
            if everything {
                runtimes::run(&[], true)?;
            }
            Ok(())
        });
        let of_node = ["systemd/", "slurm/", "containers/", "monitoring/"];
        on_systems(if everything { &of_node } else { ON_A_NODE }).and(join(beside))
    })?;
    // A control plane needs both cores.
    on_systems(if everything {
        &["ray/", "kubernetes/"]
    } else {
        IN_A_CLUSTER
    })
}

/// Lints, runs the unit tests and builds the guests' programs, and meanwhile downloads the rest.
fn check_while_fetching(guests: &GuestOptions) -> Result<()> {
    thread::scope(|scope| {
        let fetching = scope.spawn(|| {
            guests.fetch()?;
            lint::scripts()?;
            systems::fetch()?;
            heaps::fetch()?;
            runtimes::fetch()
        });
        lint::rust()?;
        step("Running the unit tests");
        checks::on_workspace("test").run()?;
        guests.compile()?;
        join(fetching)
    })
}

fn join(thread: ScopedJoinHandle<Result<()>>) -> Result<()> {
    let outcome = thread.join();
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
