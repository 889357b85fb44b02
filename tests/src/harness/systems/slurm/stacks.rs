//! The variable that holds, and the line of code that took, a job's memory, under the unit that ships.

use super::cluster::{kill_in, once_it_says, submit};
use crate::lab::Lab;
use crate::sites::{CATALOG_PY, FULL_NODE, HEAPS_JS, assert_catalog, assert_variable};

pub fn stacks_of_a_job(lab: &mut Lab) {
    lab.write("/home/user/catalog.py", CATALOG_PY);
    let job = submit(lab, "user", "--mem=128M", "python3 catalog.py 0.2");
    let kill = kill_in(lab, job);
    assert_catalog(lab, &kill);
    assert_variable(&kill, "cache");
    once_it_says(
        lab,
        &format!("cat /home/user/slurm-{job}.out.oomwhy"),
        "cache, a dict of",
    );
}

pub fn full_heap_of_a_job(lab: &mut Lab) {
    lab.write("/srv/heaps.js", HEAPS_JS);
    let job = submit(lab, "user", "--mem=256M", FULL_NODE);
    let note = format!("cat /home/user/slurm-{job}.out.oomwhy");
    once_it_says(lab, &note, "Member");
    // A job that is seen to compute gets all the heap that fits, and any other half as much again.
    let advice = "Use --max-old-space-size=";
    let text = once_it_says(lab, &note, advice);
    let size = text
        .split(advice)
        .nth(1)
        .and_then(|it| it.split('.').next());
    let size = size.and_then(|it| it.parse::<u64>().ok());
    assert!(size.is_some_and(|it| (80..200).contains(&it)), "{text}");
}
