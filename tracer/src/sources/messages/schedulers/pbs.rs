//! PBS Professional, OpenPBS and Torque.

use crate::event::{KillerKind, Process, WarningKind};
use crate::format::Size;
use crate::sources::messages::message::{Message, Reader};
use crate::sources::messages::text::{Hit, Text, pattern};

pub const OVER_LIMIT: Reader = Reader {
    anchors: &["illed"],
    read: over_limit,
};
pub const CGROUP: Reader = Reader {
    anchors: &["mem limit", "memsw limit"],
    read: cgroup,
};

/// Torque's figures are in bytes, with no unit.
fn over_limit(text: Text) -> Vec<Message> {
    let kills = text.all(pattern!(
        r"PBS: job killed: (?<resource>p?v?mem) (?:job total )?(?<used>\d+(?:\s*[kmgt]?b)?) "
        r"exceeded limit (?<limit>\d+(?:\s*[kmgt]?b\b)?)"
    ));
    kills.filter_map(|hit| kill(&hit)).collect()
}

fn kill(hit: &Hit) -> Option<Message> {
    let (resource, used, limit) = (hit.get("resource")?, hit.size("used")?, hit.size("limit")?);
    let message = Message::kill(KillerKind::Pbs, hit, Process::default())
        .at_limit(Some(limit), Some(used))
        .saying(format!(
            "PBS found the job using {} against its {resource} limit of {}, and killed it.",
            Size(used),
            Size(limit)
        ))
        .raise(|size| format!("Ask for more with {resource}={size}mb in the job's -l."));
    let address_space = resource.ends_with("vmem").then(|| {
        format!(
            "{resource} counts address space, which a JVM, Go or CUDA reserves far beyond what it \
             uses. More RAM will not help."
        )
    });
    Some(message.observe("address_space", address_space))
}

/// The cgroups hook prints this whenever usage touched the limit, and adds the kernel's lines if
/// there was a kill.
fn cgroup(text: Text) -> Vec<Message> {
    let notes = text.all(pattern!(r"Cgroup mem(?:sw)? limit exceeded"));
    let was_killed = |hit: &Hit| hit.near().has(pattern!(r"Killed process|oom-kill:"));
    let read = |hit: Hit| {
        Message::warning(
            WarningKind::NearLimit,
            &hit,
            "The PBS job reached its memory limit. That alone proves no kill: reading or writing \
             large files fills the limit with cache, harmlessly.",
        )
        .check(
            "If the output also says Killed, or the exit code is 137, ask for more with mem= in the \
             job's -l. If the job finished, nothing is wrong.",
            None,
        )
    };
    notes.filter(|hit| !was_killed(hit)).map(read).collect()
}
