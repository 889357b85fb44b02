//! Dask's nanny, which ends a worker that nears its `memory_limit`.

use super::message::{Message, Reader};
use super::text::{Hit, NEAR, Text, pattern};
use crate::event::{KillerKind, Process};
use crate::format::Size;

pub const READERS: &[Reader] = &[Reader {
    anchors: &["y budget"],
    read: restarts,
}];

fn restarts(text: Text) -> Vec<Message> {
    let restarts = text.all(pattern!(
        r"Worker (?:\w+://(?<host>\S+):\d+ )?(?:\(pid=(?<pid>\d+)\) )?"
        r"exceeded (?<percent>\d+)% memory budget"
    ));
    restarts.map(|hit| restart(&hit)).collect()
}

fn restart(hit: &Hit) -> Message {
    let before = hit.before(NEAR);
    let limit = before
        .last(pattern!(r"Worker memory limit: (?<value>[\d.]+ \w+)"))
        .and_then(|warning| warning.size("value"));
    let percent = hit.get("percent").unwrap_or_default();
    let size = limit.map(|bytes| format!(" of {}", Size(bytes)));
    let unmanaged = before
        .has(pattern!("Unmanaged memory use is high"))
        .then(|| {
            "Most of it was unmanaged: memory that tasks take while they run, or that is not given \
         back. Dask cannot spill that to disk."
                .to_owned()
        });
    let worker = Process {
        pid: hit.number("pid"),
        ..Process::default()
    };
    Message::kill(KillerKind::Dask, hit, worker)
        .on(hit.get("host").filter(|host| *host != "127.0.0.1"))
        .at_limit(limit, None)
        .saying(format!(
            "Dask's nanny ended the worker at {percent}% of its memory_limit{}. The kernel killed \
             nothing, so its log shows nothing.",
            size.unwrap_or_default()
        ))
        .observe("unmanaged", unmanaged)
        .advise(
            "use_less",
            "Use smaller chunks or partitions, or fewer threads_per_worker: each thread holds a \
             task's inputs and output at once.",
        )
        .raise(|size| format!("Or run fewer and larger workers, with memory_limit=\"{size}MiB\"."))
}
