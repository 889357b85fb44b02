//! The schedulers that oomwhy knows only from what they print.

mod htcondor;
mod lsf;
mod pbs;
mod yarn;

use super::message::Reader;

pub const READERS: &[Reader] = &[
    pbs::OVER_LIMIT,
    pbs::CGROUP,
    lsf::READER,
    htcondor::READER,
    yarn::NODE_MANAGER,
    yarn::SPARK,
];
