//! Node. V8's heap has a cap, and Buffers lie outside of it.

use super::heap::Holder;
use crate::diagnosis::{Case, Finding};
use crate::event::Advice;
use crate::format::{GIB, MIB, Size};

const FLAG: &str = "--max-old-space-size=";
/// What Node needs beside its old space, the young generation included: a quarter of the whole,
/// and at least this.
const OVERHEAD: (u64, u64) = (25, 72 * MIB);
const BUFFERS: &str = "Buffers, ArrayBuffers and native addons, which process.memoryUsage() shows \
                       as `external`";

/// The least and the most that any version of V8 gives the old space when it sees `memory`.
fn default_caps(memory: u64) -> (u64, u64) {
    let half = (memory / 2).max(256 * MIB);
    (half.min(2 * GIB), half.min(4 * GIB))
}

pub fn advise(case: &Case, finding: &mut Finding) -> Option<()> {
    let holder = Holder::of(case, finding)?;
    if !matches!(holder.process.program()?, "node" | "nodejs") {
        return None;
    }
    let fitting = holder.heap_leaving(OVERHEAD.0, OVERHEAD.1)?;
    let options = holder
        .words_of("NODE_OPTIONS")
        .chain(holder.process.arguments());
    let mut options = options.map(|option| option.replace('_', "-"));
    let option = options.rfind(|option| {
        option.starts_with("--max-old-space-size") || option.starts_with("--max-heap-size")
    });

    if let Some(option) = option {
        let cap = option
            .strip_prefix(FLAG)?
            .parse::<u64>()
            .ok()?
            .checked_mul(MIB)?;
        // Taking a little off a heap that nearly fits would change nothing.
        if cap <= fitting.saturating_add(fitting / 10) {
            return outside_the_heap(&holder, &format!("With {option}"), cap, finding);
        }
        let problem = format!(
            "{option} lets the heap take {}, which leaves no room under the limit for the rest of Node.",
            Size(cap)
        );
        finding.advice.insert(0, cap_heap(fitting, &problem));
        return Some(());
    }

    if !holder.is_fully_read() {
        return None;
    }
    let node = case.incident.scope.node_total_bytes.unwrap_or(u64::MAX);
    let ((least, _), (_, most)) = (default_caps(case.limit?), default_caps(node));
    if most <= fitting {
        return outside_the_heap(&holder, "With Node's default cap", most, finding);
    }
    // Never above the default of a Node that sees the limit: that would raise its heap.
    let advice = cap_heap(
        fitting.min(least / MIB * MIB),
        "Without it, the heap may be sized for more memory than this limit.",
    );
    if least <= fitting && holder.has_own_limit(case) {
        let text = format!(
            "Node 20 and later keep the heap to half of this limit, so look at {BUFFERS}. An older \
             Node needs {FLAG}{}.",
            least / MIB
        );
        finding.advise("native_memory", text);
    } else {
        finding.advice.insert(0, advice);
    }
    Some(())
}

fn cap_heap(bytes: u64, problem: &str) -> Advice {
    let mebibytes = bytes / MIB;
    let text = format!(
        "Use {FLAG}{mebibytes}. {problem} If it is killed again, the memory is in Buffers, which \
         no heap setting limits."
    );
    Advice::new("heap_setting", text).with_setting(FLAG, mebibytes)
}

fn outside_the_heap(holder: &Holder, lead: &str, cap: u64, finding: &mut Finding) -> Option<()> {
    let outside = holder.bytes().checked_sub(cap)?;
    let text = format!(
        "{lead}, at least {} was outside V8's old space.",
        Size(outside)
    );
    finding.observe("outside_heap", text);
    let text = format!("Look at {BUFFERS}. A larger heap would make it worse.");
    finding.advise("native_memory", text);
    Some(())
}
