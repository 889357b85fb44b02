//! A verdict in words: what it rests on, and how to set the size.

use std::time::Duration;

use super::description::Description;
use super::evidence::DAY_MS;
use super::record::Record;
use super::rule::Verdict;
use super::troubles::Trouble;
use crate::diagnosis::{self, Finding, LimitOwner, Remedy, Strength};
use crate::event::{Advice, Level, Scope, Sizing};
use crate::format::{MIB, Size, count, span};
use crate::incident::{Pod, runtime_called};
use crate::platforms::Platforms;

/// Less page cache than this is not worth a sentence.
const NOTABLE_CACHE: u64 = 16 * MIB;

pub fn sizing(record: &Record, platforms: &Platforms) -> Sizing {
    let (verdict, description) = (Verdict::of(record), record.description());
    let with_basis = |mut advice: Advice| {
        advice.text = format!("{} {}", basis(record), advice.text);
        advice
    };
    let advice = advice(record, &description, platforms)
        .into_iter()
        .map(with_basis)
        .collect();
    Sizing {
        workload: description.workload,
        limit_bytes: record.limit,
        peak_working_set_bytes: record.peak,
        peak_cache_in_use_bytes: record.cache_in_use,
        kills: record.kills,
        observed_ms: record.watched.ms(),
        whole_runs: Some(record.whole_runs()),
        failed_runs: Some(record.failed_runs()).filter(|&runs| runs > 0),
        suggested_bytes: verdict.size(),
        freed_bytes: verdict.freed_bytes(record),
        advice,
    }
}

/// `It peaked at 210 MiB in 6 days, with no kill.`
pub fn basis(record: &Record) -> String {
    let runs = [
        (record.whole_runs(), "whole run"),
        (record.failed_runs(), "failed run"),
    ];
    let runs = runs.into_iter().filter(|&(runs, _)| runs > 0);
    let mut watched: Vec<_> = runs.map(|(runs, noun)| count(runs, noun)).collect();
    if record.watched.ms() > 0 || watched.is_empty() {
        watched.insert(0, span(Duration::from_millis(record.watched.ms())));
    }
    let watched = match &watched[..] {
        [time, whole, failed] => format!("{time}, {whole} and {failed}"),
        fewer => fewer.join(" and "),
    };
    let kills = match record.kills {
        0 if record.troubles.has(Trouble::EventsMissing) => "no kill on record".into(),
        0 => "no kill".into(),
        kills => count(kills, "kill"),
    };
    let first = match record.peak {
        Some(peak) => format!("It peaked at {} in {watched}, with {kills}.", Size(peak)),
        None => format!("It had {kills}, and its usage is not on record."),
    };
    let cache = (record.cache_in_use.filter(|&bytes| bytes >= NOTABLE_CACHE))
        .map(|bytes| format!("It also used {} of page cache.", Size(bytes)));
    let runtime = record.heaps.as_ref().and_then(|it| it.runtime.as_ref());
    let runtime = runtime.map(|runtime| {
        let name = runtime_called(runtime.as_str()).map_or("a runtime", |row| row.name);
        format!("It runs {name}, whose heap may shrink with the limit.")
    });
    let is_unproven = record.watched.ms() >= DAY_MS && !record.evidence.is_enough();
    let remarks = [
        (record.has_recovered(), "It has run well since."),
        (record.is_growing(), "It was still growing."),
        (record.is_only_sampled, "Samples may have missed a spike."),
        (
            is_unproven,
            "Too little is on record of its page cache, its runtime and how its runs ended.",
        ),
    ];
    let remarks = remarks
        .into_iter()
        .filter_map(|(holds, sentence)| holds.then_some(sentence));
    let sentences = [Some(&*first), cache.as_deref(), runtime.as_deref()]
        .into_iter()
        .flatten();
    let sentences = sentences.chain(
        record
            .troubles
            .sentences()
            .chain(remarks)
            .map(|sentence| -> &str { sentence }),
    );
    sentences.collect::<Vec<_>>().join(" ")
}

pub fn advice(record: &Record, description: &Description, platforms: &Platforms) -> Vec<Advice> {
    let (verdict, workload) = (Verdict::of(record), &description.workload);
    let of_kill = (record.worst_kill.as_ref()).and_then(|kill| kill.advice.as_ref());
    // Without a manifest, only the kill's own advice knows where the pod is defined.
    let lacks_manifest = workload.kubernetes.is_some() && description.manifest.is_none();
    if let (Verdict::Killed(size), Some(advice)) = (verdict, of_kill)
        && (size.is_none() || lacks_manifest && size == advice.suggested_bytes)
    {
        return vec![advice.clone()];
    }
    if let (Verdict::FullHeap(_), Some(advice)) = (verdict, record.for_full_heap()) {
        return vec![advice.clone()];
    }
    let scope = Scope {
        limit_bytes: record.limit,
        level: Some(match workload {
            _ if workload.slurm.is_some() => Level::SlurmJob,
            _ if workload.systemd.is_some() => Level::Unit,
            _ => Level::Container,
        }),
        ..Scope::default()
    };
    let pod = workload.kubernetes.as_ref();
    let pod = pod.and_then(|names| Pod::from_history(names, description.manifest.as_ref()));
    let owner = LimitOwner::new(&scope, Some(workload), pod.as_ref());
    let (kind, remedy, why) = candidate(record, verdict, workload.kubernetes.is_some());
    let is_smaller = matches!(verdict, Verdict::Lower(_) | Verdict::Set(_));
    let heap = record
        .heaps
        .as_ref()
        .zip(record.peak)
        .filter(|_| is_smaller);
    let finding = Finding::default()
        .propose(Strength::Read, kind, remedy, why)
        .along_with(
            heap.and_then(|(heaps, peak)| Some(heaps.fitting(peak)?.0))
                .unwrap_or_default(),
        );
    diagnosis::advise(&owner, &platforms.advisors(), finding)
}

/// The kind of the advice, its remedy, and its reasons.
fn candidate(record: &Record, verdict: Verdict, is_pod: bool) -> (&'static str, Remedy, String) {
    let set = |kind, size, why: &str| (kind, Remedy::SetSize(size), why.into());
    let say = |kind, text| (kind, Remedy::Described(verdict.size()), text);
    match verdict {
        Verdict::Killed(Some(size)) => set(
            "raise_limit",
            size,
            "A kill gives only a lower bound on its need; `oomwhy report` has the cause.",
        ),
        Verdict::Raise(size) => set("raise_limit", size, ""),
        Verdict::Lower(size) => set("lower_limit", size, ""),
        Verdict::Set(size) if is_pod => set("set_request", size, ""),
        // No command, since a limit on a service that never had one is a decision of its own.
        Verdict::Set(size) => say("set_limit", format!("It has no limit. It would have fitted in {}.", Size(size))),
        Verdict::Keep(size) => say("keep_limit", format!("Keep it at {}.", Size(size))),
        Verdict::NeedUnknown | Verdict::Killed(None) | Verdict::FullHeap(_) => {
            say("need_unknown", "Its need is unknown, so there is no size.".into())
        }
        Verdict::TooLittleData if record.failed_runs() > 0 => say(
            "too_little_data",
            "A run that fails may stop short of its peak, so there is no size. Once it is fixed, ask with --since.".into(),
        ),
        Verdict::TooLittleData => say(
            "too_little_data",
            "That is too little for a size, which takes a day, or three runs that end by themselves with exit code 0.".into(),
        ),
    }
}
