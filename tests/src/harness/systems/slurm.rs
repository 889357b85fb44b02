//! Slurm.

use super::System;

pub const SYSTEM: System = System {
    name: "slurm",
    set_up: |_| (),
    begin: |lab| lab.begin(),
    scenarios: &[],
};
