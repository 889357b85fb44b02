//! The one sentence: what happened to which limit, and then why.

use super::{Case, Finding};
use crate::event::{KillerKind, Level};
use crate::incident::{Kind, Stall};
use crate::words::{Size, scope_name, span};

pub fn sentence(case: &Case, finding: &Finding) -> String {
    let scope = &case.incident.scope;
    let owner = super::terms::owner(case).unwrap_or_else(|| scope_name(scope));
    let is_plural = matches!(case.level(), Some(Level::AllPods | Level::Numa));
    let (is, its) = if is_plural {
        ("are", "their")
    } else {
        ("is", "its")
    };
    let is_hardware = matches!(case.level(), Some(Level::Node | Level::Numa));
    let limit = match (case.limit, is_hardware) {
        (Some(bytes), true) => format!("{its} {}", Size(bytes)),
        (Some(bytes), false) => format!("{its} {} limit", Size(bytes)),
        (None, true) => format!("{its} memory"),
        (None, false) => format!("{its} limit"),
    };
    let working_set = case
        .incident
        .timeline
        .last()
        .and_then(|it| it.working_set_bytes);
    let fullness = working_set
        .and_then(|it| case.percent(it))
        .map_or("close to".into(), |it| format!("at {it}% of"));

    let what = match &case.incident.kind {
        Kind::Kill(KillerKind::Ray) if let Some(threshold) = case.incident.threshold_bytes => {
            let owner = if scope.constraint.is_some() {
                owner
            } else {
                "Ray's node"
            };
            let share = case.percent(threshold.saturating_add(threshold / 200));
            let share = share.map_or(Size(threshold).to_string(), |it| format!("{it}%"));
            format!("{owner} passed Ray's threshold, {share} of {limit}")
        }
        Kind::Kill(KillerKind::SystemdOomd) if scope.constraint.is_none() => {
            "systemd-oomd killed it for memory pressure or swap use; its journal says which".into()
        }
        Kind::Kill(KillerKind::SystemdOomd) => {
            format!("{owner} was under memory pressure at {limit}")
        }
        Kind::Kill(KillerKind::Earlyoom) => {
            format!("{owner} had less of {limit} available than earlyoom allows")
        }
        Kind::Kill(KillerKind::Ray) => "Ray's monitor found its node short of memory".into(),
        Kind::Signal { .. } => "it got a signal".into(),
        Kind::Kill(KillerKind::Kernel) if scope.constraint.is_none() => {
            "the kernel killed it for lack of memory, at a limit that is unknown".into()
        }
        Kind::Kill(KillerKind::Kernel) if is_hardware => format!("{owner} used up {limit}"),
        Kind::Kill(KillerKind::Kernel) => format!("{owner} reached {limit}"),
        Kind::Kill(_) => format!("{owner} came close to {limit}"),
        Kind::ForcedKill => "an operator asked the kernel to kill a process, with sysrq-f".into(),
        Kind::NearLimit => format!("{owner} {is} {fullness} {limit}"),
        Kind::Forecast { time_to_limit } => format!(
            "{owner} will reach {limit} in about {}",
            span(*time_to_limit)
        ),
        Kind::Stalled(Stall::Thrashing) => format!("{owner} {is} thrashing at {limit}"),
        Kind::Stalled(Stall::Frozen) => format!("{owner} {is} frozen at {limit}"),
        Kind::Stalled(Stall::Throttled) => {
            let high = scope
                .high_bytes
                .map(|it| format!(" of {}", Size(it)))
                .unwrap_or_default();
            format!("{owner} {is} throttled above {its} memory.high{high}")
        }
        Kind::Stalled(Stall::Idle { since_kill }) => format!(
            "it was killed {} ago, and the rest of {owner} is idle on this node",
            span(*since_kill)
        ),
        Kind::StuckVictim { since_kill } => {
            format!("it was killed {} ago and has not exited", span(*since_kill))
        }
    };
    let mut sentence = format!("{what}{}.", finding.clause);
    let starts_with_a_name = sentence.starts_with("systemd");
    if let Some(first) = sentence.get_mut(..1).filter(|_| !starts_with_a_name) {
        first.make_ascii_uppercase();
    }
    sentence
}
