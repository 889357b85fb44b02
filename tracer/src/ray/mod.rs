//! What Ray's own files say: whose a worker is, and which of raylet's kills were for memory.
//!
//! These are the workload's claims about itself. They add detail, and never override its cgroup.

mod logs;
mod raylet;
mod registry;
mod report;
mod scan;
mod worker;

pub use self::registry::Registry;
pub use self::report::Report;

/// One of Ray's ids, at the start of `text`. One that is all `f` stands for none.
fn leading_id(text: &str) -> Option<String> {
    const LENGTHS: std::ops::RangeInclusive<usize> = 2..=64;
    let id = text.split(|c: char| !c.is_ascii_hexdigit()).next()?;
    (LENGTHS.contains(&id.len()) && id.contains(|c| c != 'f')).then(|| id.into())
}

#[cfg(test)]
mod tests;
