//! YARN's NodeManager, in its own words and as Spark passes them on.

use super::message::Message;
use super::text::{Hit, Text, pattern};
use crate::diagnosis::sizing::with_headroom;
use crate::event::{KillerKind, Process};
use crate::format::{MIB, Size};
use crate::incident::Kind;

pub fn node_manager(text: Text) -> Vec<Message> {
    let kills = text.all(pattern!(
        r"(?:Container \[pid=(?<pid>\d+),\s*containerID=(?<id>\w+)\] )?is running (?:\d+B )?beyond "
        r"(?:the )?'?(?i:physical|(?<virtual>virtual))'? memory limits?\. Current usage: "
        r"(?<used>[\d.]+\s*\w+) of (?<limit>[\d.]+\s*\w+) physical memory used; "
        r"(?<mapped>[\d.]+\s*\w+) of (?<mappable>[\d.]+\s*\w+) virtual"
    ));
    let read = |hit: Hit| {
        let (used, limit) = if hit.has("virtual") {
            ("mapped", "mappable")
        } else {
            ("used", "limit")
        };
        let container = hit.get("id").unwrap_or("the container");
        kill(&hit, container, hit.size(used), hit.size(limit))
    };
    kills.map(read).collect()
}

pub fn spark(text: Text) -> Vec<Message> {
    let kills = text.all(pattern!(
        r"Container killed by YARN for exceeding (?:physical |(?<virtual>virtual) )?memory limits\."
        r"(?: (?<used>[\d.]+\s*\w+) of (?<limit>[\d.]+\s*\w+) (?:physical|(?<mapped>virtual)))?"
    ));
    // The driver repeats the reason for each task that the executor ran.
    let mut seen = std::collections::HashSet::new();
    let is_new = |hit: &Hit| seen.insert((hit.size("used"), hit.size("limit")));
    let read = |hit: Hit| {
        let lost = hit.near().first(pattern!(
            r"Lost executor (?<id>\d+) on (?<node>[\w.-]+): Container killed by YARN"
        ));
        let lost = lost.filter(|lost| {
            (lost
                .after(200)
                .size(pattern!(r"limits\. (?<value>[\d.]+\s*\w+) of")))
                == hit.size("used")
        });
        let id = lost.as_ref().and_then(|lost| lost.get("id"));
        let executor = id.map_or("the executor".into(), |id| format!("executor {id}"));
        kill(&hit, &executor, hit.size("used"), hit.size("limit"))
            .on(lost.and_then(|lost| lost.get("node")))
    };
    kills.filter(is_new).map(read).collect()
}

fn kill(hit: &Hit, container: &str, used: Option<u64>, limit: Option<u64>) -> Message {
    let victim = Process {
        pid: hit.number("pid"),
        ..Process::default()
    };
    let figures = (used.zip(limit))
        .map(|(used, limit)| format!(", at {} of {}", Size(used), Size(limit)))
        .unwrap_or_default();
    let words = format!("{container}{figures}");
    let message = Message::new(Kind::Kill(KillerKind::Yarn), hit.at(), &words).with_victim(victim);
    if hit.has("virtual") || hit.has("mapped") && !hit.has("mappable") {
        return message
            .saying(format!(
                "YARN killed {container} for its address space{figures}. A JVM reserves far more \
                 of that than it uses, so more RAM will not help."
            ))
            .advise(
                "address_space",
                "For the administrator: set yarn.nodemanager.vmem-check-enabled to false, or raise \
                 yarn.nodemanager.vmem-pmem-ratio.",
            );
    }

    let message = message.at_limit(limit, used).saying(format!(
        "YARN killed {container} for using more memory than it asked for{figures}."
    ));
    let size = limit.max(used).and_then(with_headroom);
    let more = (size.zip(limit)).map(|(size, limit)| format!(" by {}m", (size - limit) / MIB));
    let more = more.unwrap_or_default();
    let text = if hit.near().has(pattern!(r"(?i)spark")) {
        format!(
            "Raise spark.executor.memoryOverhead{more}, or spark.driver.memoryOverhead for the \
             driver, and not the heap: the excess is outside it, in Python workers and native \
             buffers. Fewer spark.executor.cores also need less."
        )
    } else {
        format!(
            "Raise the container's size{more}, and not its -Xmx: mapreduce.map.memory.mb or \
             mapreduce.reduce.memory.mb, or spark.executor.memoryOverhead for Spark."
        )
    };
    message.raise_to(size, text)
}
