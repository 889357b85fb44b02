//! What Slurm writes to a job's output, and what its commands say of the job afterwards.

mod job;
mod output;
mod records;
mod sacct;

use crate::sources::messages::Reader;

pub fn readers() -> Vec<Reader> {
    let reader = |anchors, read| Reader { anchors, read };
    vec![
        reader(&["oom_", "oom-kill"], output::oom_kills),
        reader(&["y limit"], output::poll_kills),
        reader(&["y limit"], output::limits_touched),
        reader(&["Of Memory", "illed"], output::dead_tasks),
        reader(&["_OF_ME", "e 137"], records::seff),
        reader(&["_OF_ME"], records::scontrol),
        reader(&["_OF_ME"], sacct::jobs),
        reader(&["_OF_ME"], records::notices),
    ]
}
