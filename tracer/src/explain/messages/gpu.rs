//! A GPU's memory running out, which people take for an OOM kill.

use super::{Meaning, leading_size};
use crate::event::{Advice, Event, WarningKind};
use crate::words::Size;

const PHRASES: &[&str] = &[
    "CUDA out of memory",
    "CUDA error: out of memory",
    "CUDA_ERROR_OUT_OF_MEMORY",
    "HIP out of memory",
];

pub fn exhausted(line: &str) -> Option<Event> {
    let message = &line[PHRASES.iter().find_map(|it| line.find(it))?..];
    let request = message
        .split_once("Tried to allocate ")
        .and_then(|(_, it)| leading_size(it));
    let request = request.map(|bytes| format!(" on a request for {}", Size(bytes)));
    let meaning = Meaning {
        summary: format!(
            "The GPU ran out of its own memory{}. This is no OOM kill, and a higher memory limit \
             for the job or the container will not help.",
            request.unwrap_or_default()
        ),
        advice: vec![
            Advice::new(
                "use_less",
                "Use a smaller batch, lower precision, or a GPU with more memory.",
            ),
            Advice::new(
                "check",
                "See whether another process holds the GPU's memory.",
            )
            .with_command((!message.starts_with("HIP")).then(|| "nvidia-smi".into())),
        ],
        ..Meaning::default()
    };
    Some(meaning.warning(message, WarningKind::GpuMemory, None))
}
