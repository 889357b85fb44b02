//! Redis and Valkey: `maxmemory`, and the child that saves the data set.

use super::heap::Holder;
use crate::diagnosis::{Case, Finding, Forks};
use crate::event::{Advice, Cause};
use crate::format::MIB;

/// For fragmentation and for the clients' buffers.
const OVERHEAD: (u64, u64) = (30, 16 * MIB);

pub fn advise(case: &Case, finding: &mut Finding) -> Option<()> {
    if finding.cause == Cause::CopyOnWrite {
        Forks::of(case).filter(|forks| forks.parent.is_redis())?;
        finding.observe(
            "background_save",
            "Redis forks for a background save, an AOF rewrite or a new replica, and every key \
             that is written meanwhile is copied.",
        );
        finding.advise(
            "maxmemory",
            "To stay within this limit, keep maxmemory under 45% of it. A pure cache can do \
             without saving.",
        );
        return Some(());
    }
    let holder = Holder::of(case, finding).filter(|holder| holder.process.is_redis())?;
    let size = format!("{}mb", holder.heap_leaving(OVERHEAD.0, OVERHEAD.1)? / MIB);
    let text = format!(
        "Set maxmemory {size}, if it is unset or higher, and less if it saves while it is written \
         to. Once there, Redis refuses writes, or evicts keys if maxmemory-policy says so."
    );
    let advice = Advice::new("maxmemory", text).with_setting("maxmemory", size);
    // It loads a saved data set whole, whatever maxmemory says.
    match finding.cause {
        Cause::Startup => finding.advice.push(advice),
        _ => finding.advice.insert(0, advice),
    }
    Some(())
}
