//! The JVM's `OutOfMemoryError`, which is a different problem for each of its reasons.

use crate::event::WarningKind;
use crate::format::Size;
use crate::sources::messages::message::{Message, Reader};
use crate::sources::messages::text::{Hit, Text, pattern};

pub const READER: Reader = Reader {
    anchors: &["oryError"],
    read: errors,
};

fn errors(text: Text) -> Vec<Message> {
    let errors = text.all(pattern!(
        r"OutOfMemoryError: (?:(?<heap>Java heap space|GC overhead limit exceeded)"
        r"|(?<meta>Metaspace)|(?<classes>Compressed class space)|(?<perm>PermGen space)"
        r"|(?<array>Requested array size exceeds VM limit|Required array (?:size|length))"
        r"|Direct buffer memory"
        r"|Cannot reserve \d+ bytes of direct buffer memory \(allocated: \d+, limit: (?<limit>\d+))"
    ));
    errors.map(|hit| error(&hit)).collect()
}

fn error(hit: &Hit) -> Message {
    let at_limit = |what: &str| {
        let summary = format!(
            "The JVM reached its own limit on {what}. The kernel killed nothing, and more memory \
             for the container or the machine does not raise a limit that a flag sets."
        );
        Message::warning(WarningKind::HeapLimit, hit, summary)
    };
    let class_flags = [
        ("meta", "-XX:MaxMetaspaceSize"),
        ("classes", "-XX:CompressedClassSpaceSize"),
        ("perm", "-XX:MaxPermSize"),
    ];
    if hit.has("heap") {
        at_limit("the heap").of_runtime("java", None)
    } else if let Some((_, flag)) = class_flags.into_iter().find(|(group, _)| hit.has(group)) {
        let advice = format!(
            "Raise {flag}; -Xmx has no effect on it. If it grows with each redeployment, class \
             loaders are leaking."
        );
        at_limit("the memory for classes").advise("raise_heap", advice)
    } else if hit.has("array") {
        Message::warning(
            WarningKind::HeapLimit,
            hit,
            "The program asked for an array of more than about 2 billion elements, which no JVM \
             allows. No amount of memory will help.",
        )
        .advise(
            "use_less",
            "Stream the data, or split it, at the place that the stack trace names.",
        )
    } else {
        let size = (hit.size("limit")).map(|bytes| format!(", {}", Size(bytes)));
        at_limit(&format!("direct buffers{}", size.unwrap_or_default())).advise(
            "raise_heap",
            "Raise -XX:MaxDirectMemorySize, and leave room for it beside the heap. If it keeps \
             growing, look for buffers that are never released.",
        )
    }
}
