//! Redis and Valkey: `maxmemory`, and the child that saves the data set.

use super::holder::HeapHolder;
use crate::diagnosis::facts::Facts;
use crate::diagnosis::finding::{Finding, ONE_HEAP, Premise, Strength};
use crate::diagnosis::forks::Forks;
use crate::diagnosis::remedy::Remedy;
use crate::event::{Cause, Reason, Setting};
use crate::format::MIB;
use crate::incident::{Margin, Pattern, REDIS};

/// For fragmentation and for the clients' buffers.
const OVERHEAD: Margin = Margin(30, 16);

pub fn background_save(facts: &Facts) -> Option<Finding> {
    Forks::of(facts).filter(|forks| forks.parent.runs(&REDIS))?;
    let finding = Finding::new(Premise::If(&[Cause::CopyOnWrite])).observe(
        "background_save",
        "Redis forks for a background save, an AOF rewrite or a new replica, and every key that is \
         written meanwhile is copied.",
    );
    let text = "To stay within this limit, keep maxmemory under 45% of it. A pure cache can do \
                without saving.";
    Some(finding.advise(Strength::Aside, "maxmemory", text))
}

pub fn maxmemory(facts: &Facts) -> Option<Finding> {
    let holder = HeapHolder::of(facts).filter(|holder| holder.process.runs(&REDIS))?;
    let size = format!("{}mb", holder.heap_leaving(OVERHEAD)? / MIB);
    let why = "Leave it if it is set lower already. Use less if it saves while it is written \
               to. Once there, Redis refuses writes, or evicts keys if maxmemory-policy says so.";
    // Redis loads a saved data set whole, whatever maxmemory says.
    let strength = match facts.shape.map(|shape| shape.pattern) {
        Some(Pattern::Startup { .. }) => Strength::Aside,
        _ => Strength::Inferred,
    };
    let remedy = Remedy::Set(vec![Setting::new("maxmemory", size)]);
    let finding = Finding::new(Premise::If(ONE_HEAP)).because(Reason::CacheAboveLimit);
    Some(finding.propose(strength, "maxmemory", remedy, why))
}
