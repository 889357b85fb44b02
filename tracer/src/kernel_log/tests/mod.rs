//! `fixtures/written-*` follow the formats of kernels that no guest runs. The others are dmesg's
//! output in the project's guests.

mod formats;
mod forms;
mod neighbours;

use super::*;
use crate::explain::{Found, scan};
use crate::input::Input;

fn fixture(name: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/kernel_log/fixtures");
    std::fs::read_to_string(format!("{folder}/{name}.log")).unwrap()
}

/// With their names.
fn fixtures() -> Vec<(String, String)> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/kernel_log/fixtures");
    let paths = std::fs::read_dir(folder)
        .unwrap()
        .map(|it| it.unwrap().path());
    let mut names: Vec<String> = paths
        .map(|it| it.file_stem().unwrap().to_str().unwrap().into())
        .collect();
    names.sort();
    names
        .into_iter()
        .map(|name| (name.clone(), fixture(&name)))
        .collect()
}

/// Through the search that `explain` puts in front of the parser.
fn findings_with(log: &str, calendar: &Calendar) -> Vec<Finding> {
    let mut findings = Vec::new();
    let input = Input::new(std::io::Cursor::new(log.to_owned())).unwrap();
    let outcome = scan(input, calendar, |found| {
        if let Found::Kernel(finding) = found {
            findings.push(finding);
        }
        Ok(())
    });
    outcome.unwrap();
    findings
}

fn findings(log: &str) -> Vec<Finding> {
    findings_with(log, &Calendar::default())
}

fn kills_among(findings: impl IntoIterator<Item = Finding>) -> Vec<Incident> {
    let kills = findings.into_iter().filter_map(|it| match it {
        Finding::Kill(incident) => Some(*incident),
        Finding::NoKill(_) => None,
    });
    kills.collect()
}

fn kills(log: &str) -> Vec<Incident> {
    kills_among(findings(log))
}

fn kill(log: &str) -> Incident {
    let [only] = kills(log).try_into().unwrap();
    only
}

/// The victims of each kill.
fn pids(kills: &[Incident]) -> Vec<Vec<u32>> {
    let of_kill = |it: &Incident| it.victims.iter().map(|it| it.facts.tid.unwrap()).collect();
    kills.iter().map(of_kill).collect()
}
