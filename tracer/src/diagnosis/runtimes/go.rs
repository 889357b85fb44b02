//! Go. Without GOMEMLIMIT its collector lets the heap grow to twice what is alive.

use super::heap::Holder;
use crate::diagnosis::{Case, Finding};
use crate::event::{Advice, Cause};
use crate::format::{MIB, Size, parse_size};

/// GOMEMLIMIT is soft, and misses the program's code and what C allocates.
const MARGIN: (u64, u64) = (15, 8 * MIB);

pub fn advise(case: &Case, finding: &mut Finding) -> Option<()> {
    let holder = Holder::of(case, finding)?;
    let process = holder.process;
    // One that dies at once is never seen to be built by Go, but may have been told that it is.
    let is_go =
        process.is_go || process.variable("GOMEMLIMIT").is_some() && !process.is_interpreter();
    if !is_go || process.environment.is_none() {
        return None;
    }
    let fitting = holder.heap_leaving(MARGIN.0, MARGIN.1)?;
    let problem = match process.variable("GOMEMLIMIT").filter(|&size| size != "off") {
        None => "It is a Go program without GOMEMLIMIT, so its collector does not know of the \
                 limit, and lets garbage double the heap."
            .into(),
        Some(size) => {
            let bytes = parse_size(size).ok()?;
            if bytes <= holder.room / 20 * 19 {
                let text = format!(
                    "It passed its GOMEMLIMIT of {}, so this was not garbage: it was in use, or \
                     allocated outside Go's heap.",
                    Size(bytes)
                );
                if holder.bytes() > bytes {
                    finding.observe("live_heap", text);
                }
                return Some(());
            }
            format!("GOMEMLIMIT={size} leaves no room under the limit for the rest of the process.")
        }
    };
    let size = format!("{}MiB", fitting / MIB);
    let mut text = format!("Set GOMEMLIMIT={size}. {problem}");
    if finding.cause == Cause::SteadyGrowth {
        text += " If it is killed again, the memory is still in use: take a heap profile.";
    }
    let advice = Advice::new("heap_setting", text).with_setting("GOMEMLIMIT", size);
    finding.advice.insert(0, advice);
    Some(())
}
