//! The rules of docs/architecture.md about what may import what, and who may order advice.

mod advice_edits;
mod modules;

use std::collections::{BTreeMap, BTreeSet};

use self::advice_edits::advice_edits;
use self::modules::{Modules, Path};

const TRACER: &str = "tracer/src";

/// A module imports only from the rows before its own.
const ROWS: &[&[&str]] = &[
    &["event"],
    &["fingerprint", "format", "input", "rate_limit"],
    &["incident"],
    &["host", "diagnosis", "render"],
    &["executable", "inspector", "watcher"],
    &["cpython"],
    &["sources", "history", "delivery"],
    &["platforms", "sinks"],
    &["pipeline", "cluster"],
    &["commands"],
    &["cli"],
];

/// The parts of these do not import each other.
const OF_SIBLINGS: &[&str] = &["commands", "platforms", "sinks", "sources"];
/// What all platforms are built on. They are no platforms themselves.
const SHARED: &[&str] = &["platforms::place", "platforms::platform"];

/// Each crate, and the only module that may use it.
const CONFINED: &[(&str, &str)] = &[
    ("aya", "sources"),
    ("aya_log", "sources"),
    ("clap", "cli"),
    ("kube", "platforms::kubernetes"),
];

/// These touch no file, thread or clock.
const PURE: &[&str] = &[
    "diagnosis",
    "event",
    "incident",
    "sources::probes::assembly",
];
const IMPURE: &[&str] = &[
    "host",
    "jiff::Timestamp::now",
    "libc",
    "rustix",
    "std::env",
    "std::fs",
    "std::net",
    "std::thread",
    "std::time::Instant",
    "std::time::SystemTime",
];

fn is_within(path: &Path, outer: &str) -> bool {
    let outer: Vec<_> = outer.split("::").collect();
    path.len() >= outer.len() && path.iter().zip(outer).all(|(name, wanted)| name == wanted)
}

fn row_of(module: &Path) -> Option<usize> {
    let top = module.first()?.as_str();
    ROWS.iter().position(|row| row.contains(&top))
}

/// Fails with each use that `is_forbidden` by a module, of another module or of another crate's item.
#[track_caller]
fn forbid(is_forbidden: impl Fn(&Path, &Path) -> bool) {
    let uses = Modules::read(TRACER).uses();
    let pairs = uses
        .iter()
        .flat_map(|(user, all)| all.iter().map(move |used| (user, used)));
    let found: Vec<_> = pairs
        .filter(|(user, used)| !user.is_empty() && is_forbidden(user, used))
        .map(|(user, used)| format!("{} uses {}", user.join("::"), used.join("::")))
        .collect();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn imports_are_followed_to_the_file_that_defines_them() {
    let uses = Modules::read(TRACER).uses();
    let path = |text: &str| text.split("::").map(String::from).collect::<Path>();
    let of_inbox = &uses[&path("pipeline::inbox")];
    for used in ["delivery::queue", "pipeline::feed", "std::sync::Arc"] {
        assert!(
            of_inbox.contains(&path(used)),
            "{used} is not in {of_inbox:?}"
        );
    }
}

#[test]
fn a_module_imports_only_from_the_rows_below_its_own() {
    forbid(|user, _| row_of(user).is_none());
    forbid(|user, used| user.first() != used.first() && row_of(used) >= row_of(user));
}

#[test]
fn siblings_do_not_import_each_other() {
    forbid(|user, used| match (&user[..], &used[..]) {
        ([folder, own, ..], [other_folder, other, ..]) => {
            OF_SIBLINGS.contains(&folder.as_str())
                && folder == other_folder
                && own != other
                && !SHARED.iter().any(|shared| is_within(used, shared))
        }
        _ => false,
    });
}

#[test]
fn only_flags_cluster_and_doctor_name_a_platform_from_outside() {
    forbid(|user, used| {
        let is_one_platform = used.len() > 1
            && is_within(used, "platforms")
            && !SHARED.iter().any(|shared| is_within(used, shared));
        let may_name_one = ["platforms", "cli", "cluster", "commands::doctor"];
        is_one_platform && !may_name_one.iter().any(|module| is_within(user, module))
    });
}

#[test]
fn large_crates_stay_in_their_own_module() {
    forbid(|user, used| {
        let mut rules = CONFINED.iter();
        rules.any(|(name, home)| is_within(used, name) && !is_within(user, home))
    });
}

#[test]
fn pure_modules_touch_no_file_thread_or_clock() {
    forbid(|user, used| {
        PURE.iter().any(|pure| is_within(user, pure))
            && IMPURE.iter().any(|impure| is_within(used, impure))
    });
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    for folder in [TRACER, "tracer-ebpf/src", "stacks-ebpf/src", "xtask/src"] {
        let uses = Modules::read(folder).uses();
        let is_in_a_circle =
            |file: &&Path| !file.is_empty() && reachable(&uses, file).contains(file);
        let found: Vec<_> = uses.keys().filter(is_in_a_circle).collect();
        assert!(found.is_empty(), "in {folder}: {found:?}");
    }
}

#[test]
fn only_rank_orders_or_drops_advice() {
    let modules = Modules::read(TRACER);
    let elsewhere = (modules.items()).filter(|(module, _)| !is_within(module, "diagnosis::rank"));
    let found: Vec<_> = elsewhere
        .map(|(module, item)| (module.join("::"), advice_edits(item)))
        .filter(|(_, edits)| !edits.is_empty())
        .collect();
    assert!(found.is_empty(), "{found:#?}");
}

fn reachable<'a>(uses: &'a BTreeMap<Path, BTreeSet<Path>>, from: &'a Path) -> BTreeSet<&'a Path> {
    let (mut found, mut to_visit) = (BTreeSet::new(), vec![from]);
    while let Some(file) = to_visit.pop() {
        let imported = uses.get(file).into_iter().flatten();
        to_visit.extend(imported.filter(|&next| found.insert(next)));
    }
    found
}
