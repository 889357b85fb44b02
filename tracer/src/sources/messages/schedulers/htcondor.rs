//! The reason for which HTCondor holds a job, in its log or from `condor_q -hold`.

use crate::event::{KillerKind, Process};
use crate::format::{MIB, Size};
use crate::incident::Kind;
use crate::sources::messages::message::{Message, Reader};
use crate::sources::messages::text::{Hit, Text, pattern};

pub const READER: Reader = Reader {
    anchors: &["y limit", "-of-memory"],
    read: holds,
};

fn holds(text: Text) -> Vec<Message> {
    let holds = text.all(pattern!(
        r"(?:Error from (?:starter on )?\S*?@(?<node>[\w.-]+): )?(?:Docker job|Job) has "
        r"(?:encountered an out-of-memory event|gone over (?:cgroup )?memory limit of (?<limit>\d+) "
        r"(?:megabytes|M[Bb])(?:\. (?:Peak|Last measured) usage: (?<used>\d+))?)"
    ));
    holds.map(|hit| hold(&hit)).collect()
}

fn hold(hit: &Hit) -> Message {
    let id = job_id(hit);
    let job = id.map_or("the job".into(), |(job, part)| format!("job {job}.{part}"));
    let limit = hit.size_in("limit", MIB);
    let size = limit.map(|bytes| format!(" of {}", Size(bytes)));
    // The log repeats the reason in up to three events: the error, the eviction and the hold.
    let words = format!("{job} {limit:?} {:?}", hit.get("used"));
    Message::new(Kind::Kill(KillerKind::Htcondor), hit.at(), &words)
        .with_victim(Process::default())
        .on(hit.get("node"))
        .at_limit(limit, hit.size_in("used", MIB))
        .saying(format!(
            "HTCondor stopped {job} at its memory limit{}, and holds it.",
            size.unwrap_or_default()
        ))
        .raise(|size| {
            format!(
                "Set request_memory = {size}MB in the submit file. For the held job, set \
                 RequestMemory to {size} with condor_qedit, and then use condor_release."
            )
        })
}

/// From the heading of the log's event, which ends with a line of dots, or from `condor_q`'s row.
fn job_id(hit: &Hit) -> Option<(u64, u64)> {
    let event = (hit.before(1024)).last(pattern!(r"^\d{3} \((?<job>\d+)\.(?<part>\d+)|^\.\.\.$"));
    let row = || (hit.before(200)).last(pattern!(r"^\s*(?<job>\d+)\.(?<part>\d+)"));
    let id = event.filter(|event| event.has("job")).or_else(row)?;
    id.number("job").zip(id.number("part"))
}
