//! What each command does, given its options. `cli` turns flags into those.

pub mod doctor;
pub mod explain;
pub mod inspect;
pub mod read_contents;
pub mod report;
pub mod run;
pub mod size;
pub mod top;
pub mod trace;
