//! PHP's `memory_limit`.

use crate::event::WarningKind;
use crate::format::Size;
use crate::sources::messages::message::{Message, Reader};
use crate::sources::messages::text::{Hit, Text, pattern};

pub const READER: Reader = Reader {
    anchors: &["o allocate"],
    read: errors,
};

fn errors(text: Text) -> Vec<Message> {
    let errors = text.all(pattern!(
        r"Allowed memory size of (?<limit>\d+) bytes exhausted"
    ));
    let read = |hit: Hit| {
        let limit = hit.size("limit")?;
        let summary = format!(
            "PHP stopped the script at its own memory_limit of {}. The kernel killed nothing.",
            Size(limit)
        );
        let warning = Message::warning(WarningKind::HeapLimit, &hit, summary);
        Some(warning.at_limit(Some(limit), None).raise(|size| {
            format!("Set memory_limit = {size}M in php.ini. Each worker may take that much.")
        }))
    };
    errors.filter_map(read).collect()
}
