//! The JVM. The advice is always `-Xmx`: a percentage can be of the whole node, and Java 8 rejects
//! one without a decimal point.

use super::heap::Holder;
use crate::diagnosis::{Case, Finding};
use crate::event::{Advice, Cause};
use crate::format::{MIB, Size, parse_size, whole};

/// What a JVM needs beside its heap: a quarter of the whole, and at least this.
const OVERHEAD: (u64, u64) = (25, 64 * MIB);
/// A heap that leaves less than this has no room.
const LEAST_OVERHEAD: (u64, u64) = (12, 48 * MIB);
/// Fewer threads than this take no notable memory.
const MANY_THREADS: u32 = 200;

/// Only an option that is looked for is ever quoted: its neighbours may be secrets.
struct Options<'a>(Vec<&'a str>);

impl<'a> Options<'a> {
    fn of(holder: &Holder<'a>) -> Self {
        let words = holder.words_of("JAVA_TOOL_OPTIONS");
        let words = words.chain(holder.words_of("JDK_JAVA_OPTIONS"));
        let words = words.chain(holder.process.arguments());
        Self(words.chain(holder.words_of("_JAVA_OPTIONS")).collect())
    }

    /// The option that counts, which is the last, and its value.
    fn last(&self, prefixes: &[&str]) -> Option<(&'a str, &'a str)> {
        self.0.iter().rev().find_map(|&option| {
            let value = prefixes
                .iter()
                .find_map(|prefix| option.strip_prefix(prefix))?;
            Some((option, value))
        })
    }

    fn size(&self, prefixes: &[&str]) -> Option<(&'a str, u64)> {
        let (option, value) = self.last(prefixes)?;
        Some((option, parse_size(value).ok()?))
    }
}

pub fn advise(case: &Case, finding: &mut Finding) -> Option<()> {
    let holder = Holder::of(case, finding)?;
    if holder.process.program()? != "java" {
        return None;
    }
    let options = Options::of(&holder);
    let fitting = holder.heap_leaving(OVERHEAD.0, OVERHEAD.1);
    let most = holder.heap_leaving(LEAST_OVERHEAD.0, LEAST_OVERHEAD.1);
    let (limit, node) = (case.limit?, case.incident.scope.node_total_bytes);
    let is_own_limit = holder.has_own_limit(case);
    let initial = options.size(&["-Xms", "-XX:InitialHeapSize="]);

    let (problem, heap) = if let Some((option, cap)) = options.size(&["-Xmx", "-XX:MaxHeapSize="]) {
        if Some(cap) <= most {
            return outside_the_heap(&holder, &options, (option, cap), finding);
        }
        (no_room(option, cap), fitting?.min(cap))
    } else if let Some((option, cap)) = initial.filter(|&(_, bytes)| Some(bytes) > most) {
        (no_room(option, cap), fitting?.min(cap))
    } else if let Some((option, percent)) = options.last(&["-XX:MaxRAMPercentage="]) {
        let cap = whole(percent.parse::<f64>().ok()? / 100.0 * limit as f64);
        if Some(cap) > most {
            (no_room(option, cap), fitting?.min(cap))
        } else if is_own_limit {
            let cap = cap.max(initial.map_or(0, |(_, bytes)| bytes));
            return outside_the_heap(&holder, &options, (option, cap), finding);
        } else {
            let problem = format!(
                "Many JVMs don't see a limit that is not on their own cgroup, and take {option} \
                 to be of the whole node."
            );
            (problem, fitting?.min(cap))
        }
    } else {
        let files = options.last(&["@", "-XX:VMOptionsFile", "-XX:Flags", "-XX:MaxRAM"]);
        if files.is_some() || !holder.is_fully_read() {
            return None;
        }
        if is_own_limit || node.is_some_and(|node| Some(node / 4) <= most) {
            finding.advise(
                "native_memory",
                "Without -Xmx, a JVM keeps its heap to a part of the limit, unless it is too old to \
                 see it. So this was probably direct buffers, threads or native code: \
                 -XX:NativeMemoryTracking=summary and `jcmd PID VM.native_memory` tell which.",
            );
            return Some(());
        }
        let problem = "It has no -Xmx. Many JVMs don't see a limit that is not on their own \
                       cgroup, and let the heap take a quarter of the whole node.";
        (problem.into(), fitting?)
    };

    if heap < MIB {
        return None;
    }
    let size = format!("{}m", heap / MIB);
    let lowers_initial = initial.is_some_and(|(_, bytes)| bytes > heap);
    let mut text = if lowers_initial {
        format!("Use -Xmx{size} -Xms{size}. {problem}")
    } else {
        format!("Use -Xmx{size}. {problem}")
    };
    if finding.cause == Cause::SteadyGrowth {
        text +=
            " If it is a leak, it will then end in an OutOfMemoryError, which can dump the heap.";
    }
    let mut advice = Advice::new("heap_setting", text).with_setting("-Xmx", &size);
    if lowers_initial {
        advice = advice.with_setting("-Xms", &size);
    }
    finding.advice.insert(0, advice);
    Some(())
}

fn no_room(option: &str, cap: u64) -> String {
    format!(
        "{option} lets the heap take {}, which leaves no room under the limit for the rest of the JVM.",
        Size(cap)
    )
}

/// The heap fits, so the flags say how much was something else, and what that can have been.
fn outside_the_heap(
    holder: &Holder,
    options: &Options,
    (heap_option, heap_cap): (&str, u64),
    finding: &mut Finding,
) -> Option<()> {
    let outside = holder.bytes().checked_sub(heap_cap)?;
    let mut text = format!(
        "With {heap_option}, at least {} was outside the heap.",
        Size(outside)
    );
    // Unless told otherwise, direct buffers may take as much again as the heap.
    let direct_cap = options.size(&["-XX:MaxDirectMemorySize="]);
    let direct_cap = direct_cap.map_or(heap_cap, |(_, bytes)| bytes);
    let is_unusual = outside > (holder.room / 3).max(OVERHEAD.1);
    let may_be_direct = direct_cap > outside / 2;
    if is_unusual && !may_be_direct {
        let metaspace = options.size(&["-XX:MaxMetaspaceSize="]);
        let suspects = match metaspace {
            Some((_, bytes)) if bytes < outside / 4 => "threads or native code",
            _ => "metaspace, threads or native code",
        };
        text = format!(
            "{text} Direct buffers can take only {} of that, so most was {suspects}.",
            Size(direct_cap)
        );
    }
    if let Some(threads) = holder
        .process
        .threads
        .filter(|&count| count >= MANY_THREADS)
    {
        text = format!("{text} It had {threads} threads, each with a stack of its own.");
    }
    finding.observe("outside_heap", text);
    if !is_unusual {
        return Some(());
    }

    finding.advise(
        "native_memory",
        "-XX:NativeMemoryTracking=summary and `jcmd PID VM.native_memory` show what is outside the \
         heap. A larger heap would make it worse.",
    );
    let spare = holder.room.checked_sub(heap_cap)?.checked_sub(OVERHEAD.1)?;
    let mebibytes = spare / 4 * 3 / MIB;
    if may_be_direct && mebibytes >= 8 && mebibytes * MIB < direct_cap {
        let (flag, size) = ("-XX:MaxDirectMemorySize=", format!("{mebibytes}m"));
        let text = format!(
            "Use {flag}{size}. Direct buffers may now take {}, and are only freed by a collection. \
             At the cap the JVM collects them, or throws an error that names the code.",
            Size(direct_cap)
        );
        let advice = Advice::new("direct_memory", text).with_setting(flag, size);
        finding.advice.insert(0, advice);
    }
    Some(())
}
