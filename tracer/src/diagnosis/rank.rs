//! The only place that chooses the cause, and that orders and drops evidence and advice.

use super::finding::{Candidate, Finding, Premise};
use super::remedy::Remedy;
use crate::event::{Cause, Evidence, Reason};

pub struct Ranking {
    pub cause: Cause,
    pub reason: Option<Reason>,
    pub opening: Option<String>,
    pub clause: Option<String>,
    pub evidence: Vec<Evidence>,
    /// The first is the one to try first.
    pub candidates: Vec<Candidate>,
}

pub fn rank(mut findings: Vec<Finding>) -> Ranking {
    let cause = keep_what_holds(&mut findings);
    let mut candidates = best_of_each_kind(&findings);
    let given: Vec<_> = candidates.iter().map(|(_, it)| it.kind).collect();
    findings.retain(|it| !matches!(it.premise, Premise::Beside(kind) if !given.contains(&kind)));
    candidates = best_of_each_kind(&findings);

    let mut evidence = Vec::<Evidence>::new();
    for finding in &findings {
        let is_new = |new: &&Evidence| evidence.iter().all(|known| known.kind != new.kind);
        let new: Vec<_> = finding.evidence.iter().filter(is_new).cloned().collect();
        evidence.extend(new);
    }
    // The platforms and the messages come last, and know best what happened.
    let last = |part: fn(&Finding) -> Option<String>| findings.iter().rev().find_map(part);
    Ranking {
        cause,
        reason: (candidates.first()).and_then(|&(index, _)| findings[index].reason.clone()),
        opening: last(|finding| finding.opening.clone()),
        clause: last(|finding| finding.clause.clone()),
        evidence,
        candidates: candidates.into_iter().map(|(_, it)| it).collect(),
    }
}

/// Returns the first cause that a finding names, and drops the findings that assumed another.
fn keep_what_holds(findings: &mut Vec<Finding>) -> Cause {
    let named = findings.iter().find_map(|finding| match &finding.premise {
        Premise::Names(cause) => Some(cause.clone()),
        _ => None,
    });
    let (cause, mut is_named) = (named.unwrap_or(Cause::Unknown), false);
    findings.retain(|finding| match finding.premise {
        Premise::Names(_) => !std::mem::replace(&mut is_named, true),
        Premise::If(causes) => causes.contains(&cause),
        Premise::Unless(causes) => !causes.contains(&cause),
        Premise::Always | Premise::Beside(_) => true,
    });
    cause
}

/// Each with the index of its finding, strongest first.
fn best_of_each_kind(findings: &[Finding]) -> Vec<(usize, Candidate)> {
    let is_ruled_out = |own: usize, kind| {
        let mut all = findings.iter().enumerate();
        all.any(|(index, other)| index != own && other.ruled_out.contains(&kind))
    };
    let mut all = Vec::new();
    for (index, finding) in findings.iter().enumerate() {
        let open = (finding.candidates.iter()).filter(|it| !is_ruled_out(index, it.kind));
        all.extend(open.map(|candidate| (index, candidate.clone())));
    }
    // Of two that are as strong, a setting is quicker to try than a search.
    all.sort_by_key(|(_, it)| (it.strength, !matches!(it.remedy, Remedy::Set(_))));

    let mut best = Vec::<(usize, Candidate)>::new();
    for (index, new) in all {
        let adds_a_size = |known: &Candidate| {
            let has_size = |it: &Candidate| it.remedy.bytes().is_some();
            known.strength == new.strength && has_size(&new) && !has_size(known)
        };
        match best.iter_mut().find(|(_, known)| known.kind == new.kind) {
            Some(known) if adds_a_size(&known.1) => *known = (index, new),
            Some(_) => {}
            None => best.push((index, new)),
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::Strength;

    fn advising(premise: Premise, strength: Strength, kind: &'static str) -> Finding {
        Finding::new(premise).advise(strength, kind, "")
    }

    fn kinds(findings: &[Finding]) -> Vec<&'static str> {
        let candidates = rank(findings.into()).candidates;
        candidates.iter().map(|it| it.kind).collect()
    }

    #[test]
    fn the_order_of_the_rules_does_not_choose_the_first_advice() {
        let mut findings = [
            advising(Premise::Always, Strength::Fallback, "raise_limit"),
            advising(Premise::Always, Strength::Usual, "direct_memory"),
            advising(Premise::Always, Strength::Read, "find_leak"),
            advising(Premise::Always, Strength::Aside, "find_leak"),
        ];
        for _ in 0..findings.len() {
            assert_eq!(
                kinds(&findings),
                ["find_leak", "direct_memory", "raise_limit"]
            );
            findings.rotate_left(1);
        }
    }

    #[test]
    fn advice_goes_with_the_cause_that_it_assumed() {
        let findings = [
            Premise::Names(Cause::Spike),
            Premise::Names(Cause::Startup),
            Premise::If(&[Cause::Startup]),
            Premise::Unless(&[Cause::Startup]),
            Premise::Beside("second"),
            Premise::Beside("fourth"),
        ];
        let names = ["first", "second", "third", "fourth", "fifth", "sixth"];
        let findings: Vec<_> = (findings.into_iter().zip(names))
            .map(|(premise, kind)| advising(premise, Strength::Usual, kind))
            .collect();
        assert_eq!(kinds(&findings), ["first", "fourth", "sixth"]);
    }

    #[test]
    fn a_rule_can_replace_the_advice_of_another() {
        let usual = advising(Premise::Always, Strength::Read, "free_shared_memory");
        let own = advising(Premise::Always, Strength::Usual, "shared_buffers");
        let findings = [usual, own.ruling_out(&["free_shared_memory"])];
        assert_eq!(kinds(&findings), ["shared_buffers"]);
    }
}
