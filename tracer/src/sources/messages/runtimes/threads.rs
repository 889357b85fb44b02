//! A thread or a process that could not be started, which the JVM calls an `OutOfMemoryError`.

use crate::event::WarningKind;
use crate::sources::messages::message::{Message, Reader};
use crate::sources::messages::text::{Hit, Text, pattern};

pub const READER: Reader = Reader {
    anchors: &[
        "oryError",
        "w thread",
        "OS thread",
        "pthread_create",
        "ork: retry",
        "y pids",
    ],
    read: errors,
};

fn errors(text: Text) -> Vec<Message> {
    let errors = text.all(pattern!(
        r"(?i:unable to create (?:new )?native thread)|can't start new thread"
        r"|failed to create new OS thread|fork: retry: (?:Resource temporarily|No child)"
        r"|pthread_create(?:\(\))? failed(?: \(EAGAIN\)|[^\n:]*: Resource temporarily)"
        r"|fork rejected by pids controller"
    ));
    let read = |hit: Hit| {
        Message::warning(
            WarningKind::ThreadLimit,
            &hit,
            "A thread or process could not be started. That is most often a limit on their number, \
             and not a full heap: a larger heap will not help.",
        )
        .advise(
            "thread_limit",
            "If the program's threads keep growing in number, it leaks them. Otherwise raise the \
             limit: ulimit -u, TasksMax= of a unit, --pids-limit of a container, or the kubelet's \
             podPidsLimit. Under ulimit -v, there may be no room left for another stack.",
        )
        .check(
            "See the limits where the program runs.",
            "grep -E 'processes|address' /proc/self/limits; cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/pids.max".to_owned(),
        )
    };
    errors.map(read).collect()
}
