//! V8, which aborts Node at the limit of its heap.

use crate::event::{Advice, WarningKind};
use crate::format::{MIB, Size};
use crate::sources::messages::message::{Message, Reader, larger};
use crate::sources::messages::text::{Hit, NEAR, Text, pattern};

pub const READER: Reader = Reader {
    anchors: &["of memory"],
    read: errors,
};

fn errors(text: Text) -> Vec<Message> {
    let errors = text.all(pattern!(
        r"(?<invalid>invalid (?:table size|array length) )?Allocation failed \S+ JavaScript heap out of memory"
        r"|(?<worker>reaching memory limit: JS heap out of memory)"
    ));
    errors.map(|hit| error(&hit)).collect()
}

fn error(hit: &Hit) -> Message {
    if hit.has("invalid") {
        return Message::warning(
            WarningKind::HeapLimit,
            hit,
            "One array, Map or object grew past the largest that V8 allows. A larger heap will \
             not help.",
        )
        .advise("use_less", "Split it, or look for a loop that never ends.");
    }
    // What was still in use after the last collection.
    let collection = (hit.before(NEAR / 2)).last(pattern!(r"-> (?<value>\d+)\.\d \([\d.]+\) MB"));
    let heap = collection.and_then(|last| last.size_in("value", MIB));
    let size = heap.map(|bytes| format!(", with {} in use", Size(bytes)));
    let summary = format!(
        "V8 reached its own limit on the heap{}. The kernel killed nothing.",
        size.unwrap_or_default()
    );
    let larger = heap.and_then(|bytes| larger(bytes, None));
    let mebibytes = larger.map_or("N".into(), |bytes| (bytes / MIB).to_string());
    let setting = if hit.has("worker") {
        "the Worker's resourceLimits.maxOldGenerationSizeMb, or --max-old-space-size".into()
    } else {
        format!("it with NODE_OPTIONS=--max-old-space-size={mebibytes}")
    };
    let text = format!(
        "Raise {setting}, to at most about three quarters of the container's or the machine's memory."
    );
    Message::warning(WarningKind::HeapLimit, hit, summary)
        .with(Advice {
            suggested_bytes: larger,
            ..Advice::new("raise_heap", text)
        })
        .check(
            "If a larger heap only delays the error, it is a leak: run with \
             --heapsnapshot-near-heap-limit=1, and see what the snapshot holds.",
            None,
        )
}
