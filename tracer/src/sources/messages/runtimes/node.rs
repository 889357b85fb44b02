//! V8, which aborts Node at the limit of its heap.

use crate::diagnosis::{Remedy, Strength};
use crate::event::WarningKind;
use crate::format::{MIB, Size};
use crate::sources::messages::message::{Message, Reader};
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
    let message = Message::warning(WarningKind::HeapLimit, hit, summary).of_runtime("node", heap);
    if !hit.has("worker") {
        return message;
    }
    let advice = "Raise the Worker's resourceLimits.maxOldGenerationSizeMb, if it sets one.";
    message.propose(
        Strength::Read,
        "raise_worker_heap",
        Remedy::Described(None),
        advice,
    )
}
