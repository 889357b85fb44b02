//! Each runtime's own settings. A runtime looks at the cause and at the process that the advice is
//! about, and does nothing unless that process is its own.

mod build;
mod go;
mod heap;
mod jvm;
mod node;
mod postgres;
mod python;
mod redis;

use super::{Case, Finding};

const RUNTIMES: &[fn(&Case, &mut Finding) -> Option<()>] = &[
    build::advise,
    go::advise,
    jvm::advise,
    node::advise,
    postgres::advise,
    python::advise,
    redis::advise,
];

pub fn advise(case: &Case, finding: &mut Finding) {
    for advise in RUNTIMES {
        advise(case, finding);
    }
}
