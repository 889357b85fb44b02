//! A full /dev/shm, which ends a program while there is RAM to spare.

use super::message::{Message, Reader};
use super::text::{Hit, Text, pattern};
use crate::event::WarningKind;
use crate::incident::DATA_LOADER;

pub const READERS: &[Reader] = &[Reader {
    anchors: &["ared memory", "v/shm", "</torch_"],
    read: full,
}];

/// From PyTorch, NCCL and PostgreSQL, and from whatever else names the file.
fn full(text: Text) -> Vec<Message> {
    let errors = text.all(pattern!(
        r"workers are out of shared memory|caused by insufficient shared memory"
        r"|unable to (?:write to file|allocate shared memory\(shm\) for file) </torch_"
        r"|(?:failed to extend|Error while creating shared memory segment) /dev/shm/nccl"
        r"|could not resize shared memory segment [^\n]*No space left on device"
        r"|/dev/shm/\S*: (?:write error: )?No space left on device"
        r"|No space left on device: '/dev/shm/"
    ));
    errors.map(|hit| warning(&hit)).collect()
}

fn warning(hit: &Hit) -> Message {
    let message = Message::warning(
        WarningKind::ShmFull,
        hit,
        "/dev/shm is full. It has a size of its own, 64 MiB by default in a container, so a \
         higher memory limit alone will not help.",
    )
    .advise(
        "raise_shm",
        "Give Docker or Podman a larger --shm-size, or shm_size in Compose. In Kubernetes, mount \
         an emptyDir with medium: Memory at /dev/shm. What it holds counts against the memory limit.",
    );
    let message = if hit.near().has(pattern!(r"(?i)dataloader|</torch_")) {
        message.of_runtime(DATA_LOADER.files[0], None)
    } else {
        message
    };
    message.check(
        "See its size where the program runs.",
        "df -h /dev/shm".to_owned(),
    )
}
