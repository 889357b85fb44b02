//! What to say of a SIGKILL that no message about memory has explained.

use super::message::Message;
use super::text::{Text, pattern};

pub fn weigh_sigkill(text: Text, mut message: Message) -> Message {
    if let Some(reason) = other_reason(text.near(message.at)) {
        return message.not_for_memory(reason);
    }
    if message.finding.opening.is_none() {
        message = message.saying(
            "It got a SIGKILL, and this text does not say from whom. It may have been for memory: \
             the OOM killer is the usual sender, but a timeout or a person can send one too.",
        );
    }
    if message.check.is_some() {
        return message;
    }
    let (text, command) = what_settles_it(&message);
    message.check(text, command)
}

fn other_reason(near: Text) -> Option<&'static str> {
    let reasons = [
        (
            pattern!(r"DUE TO TIME LIMIT|State: TIMEOUT|TERM_RUNLIMIT|job killed: walltime"),
            "the job reached its time limit",
        ),
        (
            pattern!("DUE TO PREEMPTION|TERM_PREEMPT"),
            "the job was preempted",
        ),
        (
            pattern!(r"State: CANCELLED|TERM_OWNER"),
            "the job was cancelled",
        ),
    ];
    let reason = reasons.into_iter().find(|(words, _)| near.has(words));
    reason.map(|(_, reason)| reason)
}

fn what_settles_it(message: &Message) -> (String, String) {
    let workload = message.workload().cloned().unwrap_or_default();
    if let Some(job) = workload.slurm {
        let command = format!(
            "sacct -j {} -o JobID,State,ExitCode,ReqMem,MaxRSS",
            job.typed_id()
        );
        return (
            "A step whose state is OUT_OF_MEMORY settles it.".into(),
            command,
        );
    }
    let machine = match &message.incident.origin.node {
        Some(node) => format!("{node}, or its host if that is a container"),
        None if workload.kubernetes.is_some() => "the pod's node".into(),
        None => "the machine that ran it, or its host if that is a container".into(),
    };
    let pid = message.victim().and_then(|victim| victim.pid);
    let pid = pid.map(|pid| {
        format!(" Look for pid {pid}, or for the time: a container has pids of its own.")
    });
    let text = format!(
        "The kernel's log settles it. Run this on {machine}.{}",
        pid.unwrap_or_default()
    );
    (text, "sudo dmesg -T | oomwhy explain".into())
}
