//! systemd-oomd and earlyoom, which kill before the kernel would.

use crate::event::{Constraint, KillerKind, Level, Process};
use crate::format::{MIB, Size};
use crate::incident::Kind;
use crate::sources::messages::{Hit, Message, Text, pattern};

pub fn oomd(text: Text) -> Vec<Message> {
    let kills = text.all(pattern!(
        r"(?:Killed|Marked) (?<cgroup>/\S+) (?:for killing )?due to "
        r"(?:memory pressure for (?<watched>\S+) being (?<pressure>[\d.]+%) > (?<allowed>[\d.]+%)"
        r"(?: for > (?<time>\w+))?|(?:memory|swap) used [^\n]*being more than (?<full>[\d.]+%))"
    ));
    kills.filter_map(|hit| oomd_kill(&hit)).collect()
}

fn oomd_kill(hit: &Hit) -> Option<Message> {
    let reason = if let Some(share) = hit.get("full") {
        format!("over {share} of the machine's memory and swap were in use")
    } else {
        let time = hit.get("time").map(|time| format!(" for over {time}"));
        format!(
            "the memory pressure of {} was {}, above {}{}",
            hit.get("watched")?.rsplit('/').next()?,
            hit.get("pressure")?,
            hit.get("allowed")?,
            time.unwrap_or_default()
        )
    };
    let victim = Process {
        cgroup: hit.get("cgroup").map(Into::into),
        ..Process::default()
    };
    let message = Message::kill(KillerKind::SystemdOomd, hit, victim).saying(format!(
        "systemd-oomd killed all of its processes because {reason}. The kernel killed nothing, so \
         its log shows nothing."
    ));
    Some(with_oomd_advice(message))
}

pub fn with_oomd_advice(message: Message) -> Message {
    message
        .advise(
            "relieve_pressure",
            "Run less at once, or give it more memory or swap. Pressure is the share of time spent \
             waiting for memory, so it can be high below any limit. A large job in a scope of its \
             own (systemd-run --user --scope) dies alone.",
        )
        .check(
            "See what it watches. ManagedOOMMemoryPressureLimit= and ManagedOOMSwap= of those \
             units decide when it kills.",
            "oomctl".to_owned(),
        )
}

pub fn earlyoom(text: Text) -> Vec<Message> {
    let signals = text.all(pattern!(
        r#"sending SIG(?:TERM|KILL) to process (?<pid>\d+) (?:uid (?<uid>\d+) )?"(?<name>[^\n]*?)": "#
        r"(?:badness|oom_score) -?\d+, (?:oom_score_adj (?<adj>-?\d+), )?VmRSS (?<rss>\d+) MiB"
    ));
    let is_real = |hit: &Hit| !hit.after(512).has(pattern!("dryrun, not actually sending"));
    let mut signals: Vec<_> = signals.filter(is_real).collect();
    // It repeats its signal until the process has gone.
    signals.dedup_by(|later, first| later.get("pid") == first.get("pid"));
    signals.iter().map(earlyoom_kill).collect()
}

fn earlyoom_kill(hit: &Hit) -> Message {
    let victim = Process {
        pid: hit.number("pid"),
        uid: hit.number("uid"),
        comm: hit.get("name").map(Into::into),
        rss_bytes: hit.size_in("rss", MIB),
        oom_score_adj: hit.number("adj"),
        ..Process::default()
    };
    let report = hit.before(1024).last(pattern!(
        r"mem avail:\s*(?<available>\d+) of (?<total>\d+) MiB"
    ));
    let size = |group| report.as_ref()?.size_in(group, MIB);
    let (available, total) = (size("available"), size("total"));
    let left = (available.zip(total)).map_or("little memory".into(), |(available, total)| {
        format!("only {} of {}", Size(available), Size(total))
    });
    let mut message = Message::new(Kind::Kill(KillerKind::Earlyoom), hit.at(), hit.line())
        .with_victim(victim.clone())
        .saying(format!(
            "earlyoom ended it because the machine had {left} available. The kernel killed \
             nothing, so its log shows nothing."
        ))
        .check(
            "earlyoom's -m and -s decide when it acts, and --avoid spares a program.",
            None,
        );
    let incident = &mut message.incident;
    incident.scope.constraint = Some(Constraint::Global);
    incident.scope.level = Some(Level::Node);
    incident.scope.limit_bytes = total;
    // It is sure to be the largest only if it held over half.
    if total
        .zip(victim.rss_bytes)
        .is_some_and(|(total, own)| own > total / 2)
    {
        incident.consumers.push(victim.into());
    }
    message
}
