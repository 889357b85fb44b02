//! The flag that sets how many workers a program starts.

use crate::event::Advice;
use crate::incident::Process;

const FLAGS: &[&str] = &[
    "--workers",
    "--num-workers",
    "--num_workers",
    "--max-workers",
    "--processes",
    "--concurrency",
    "--jobs",
];

/// Advice to run `fit` workers, with the flag that one of `processes` was given. Without one, the
/// setting is only called `workers`.
pub fn fewer_workers<'a>(
    mut text: String,
    fit: u64,
    mut processes: impl Iterator<Item = &'a Process>,
) -> Advice {
    let flag = processes.find_map(|process| flag_above(process, fit));
    if let Some(flag) = flag {
        text = format!("{}, with {flag}={fit}.", text.trim_end_matches('.'));
    }
    let name = flag.map_or("workers".into(), |flag| format!("{flag}="));
    Advice::new("fewer_workers", text).with_setting(&name, fit)
}

fn flag_above(process: &Process, fit: u64) -> Option<&'static str> {
    let mut words = process.arguments().flat_map(|word| word.splitn(2, '='));
    let flag = words.find_map(|word| FLAGS.iter().find(|&&flag| flag == word))?;
    (words.next()?.parse::<u64>().ok()? > fit).then_some(flag)
}
