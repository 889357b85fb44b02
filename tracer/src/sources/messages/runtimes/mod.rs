//! The errors of runtimes and libraries. Nothing was killed: the program was told no.

mod jvm;
mod node;
mod php;
mod refusals;
mod threads;

use crate::sources::messages::message::Reader;

pub const READERS: &[Reader] = &[
    jvm::READER,
    node::READER,
    php::READER,
    threads::READER,
    refusals::WITH_SIZE,
    refusals::WITHOUT_SIZE,
];
