//! A verdict in words: what it rests on, and how to set the size.

use std::sync::Arc;
use std::time::Duration;

use super::evidence::DAY_MS;
use super::record::{Description, Record};
use super::rule::Verdict;
use super::troubles::Trouble;
use crate::diagnosis::Change;
use crate::event::{Advice, Level, ManagedRuntime, Sizing, Source};
use crate::format::{MIB, Size, count, span, spelled};
use crate::incident::{Incident, Kind, Pod};
use crate::platforms::Platforms;

/// Less page cache than this is not worth a sentence.
const NOTABLE_CACHE: u64 = 16 * MIB;

pub fn sizing(record: &Record, platforms: &Platforms) -> Sizing {
    let (verdict, description) = (Verdict::of(record), record.description());
    let mut advice = advice(record, &description, platforms);
    advice.text = format!("{} {}", basis(record), advice.text);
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
        advice: vec![advice],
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
    let runtime = record.runtime.as_deref().map(|runtime| {
        let name = match runtime {
            ManagedRuntime::Jvm => "a JVM",
            ManagedRuntime::Node => "Node",
            ManagedRuntime::Dotnet => ".NET",
            ManagedRuntime::Other(_) => "a runtime",
        };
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

pub fn advice(record: &Record, description: &Description, platforms: &Platforms) -> Advice {
    let verdict = Verdict::of(record);
    let set = |kind, size, remark: &str| {
        let change = change(record, description, platforms, size);
        Advice {
            command: change.command,
            fragment: change.fragment,
            ..Advice::new(kind, format!("Set {}.{remark}", change.phrase))
        }
    };
    let of_kill = record
        .worst_kill
        .as_ref()
        .and_then(|kill| kill.advice.as_ref());
    // Without a manifest, only the kill's own advice knows where the pod is defined.
    let lacks_manifest =
        description.workload.kubernetes.is_some() && description.manifest.is_none();
    let advice = match (verdict, of_kill) {
        (Verdict::Killed(size), Some(advice))
            if size.is_none() || lacks_manifest && size == advice.suggested_bytes =>
        {
            advice.clone()
        }
        (Verdict::Killed(Some(size)), _) => set(
            "raise_limit",
            size,
            " A kill gives only a lower bound on its need; `oomwhy report` has the cause.",
        ),
        (Verdict::Raise(size), _) => set("raise_limit", size, ""),
        (Verdict::Lower(size), _) => set("lower_limit", size, ""),
        (Verdict::Set(size), _) if description.workload.kubernetes.is_some() => {
            set("set_request", size, "")
        }
        // No command, since a limit on a service that never had one is a decision of its own.
        (Verdict::Set(size), _) => {
            let phrase = change(record, description, platforms, size).phrase;
            Advice::new(
                "set_limit",
                format!("It has no limit. It would have fitted in {phrase}."),
            )
        }
        (Verdict::Keep(size), _) => {
            Advice::new("keep_limit", format!("Keep it at {}.", Size(size)))
        }
        (Verdict::NeedUnknown | Verdict::Killed(None), _) => {
            Advice::new("need_unknown", "Its need is unknown, so there is no size.")
        }
        (Verdict::TooLittleData, _) if record.failed_runs() > 0 => Advice::new(
            "too_little_data",
            "A run that fails may stop short of its peak, so there is no size. Once it is fixed, ask with --since.",
        ),
        (Verdict::TooLittleData, _) => Advice::new(
            "too_little_data",
            "That is too little for a size, which takes a day, or three runs that end by themselves with exit code 0.",
        ),
    };
    Advice {
        suggested_bytes: verdict.size(),
        ..advice
    }
}

/// Asks the platforms, as a diagnosis does.
fn change(record: &Record, description: &Description, platforms: &Platforms, size: u64) -> Change {
    let workload = &description.workload;
    let mut incident = Incident::new(Kind::NearLimit, Source::Sampler);
    incident.scope.limit_bytes = record.limit;
    incident.scope.level = Some(match workload {
        _ if workload.slurm.is_some() => Level::SlurmJob,
        _ if workload.systemd.is_some() => Level::Unit,
        _ => Level::Container,
    });
    let pod = workload.kubernetes.as_ref();
    let pod = pod.and_then(|names| Pod::from_history(names, description.manifest.as_ref()));
    (incident.pod, incident.workload) = (pod.map(Arc::new), Some(workload.clone()));
    (platforms.set_size(&incident, size))
        .unwrap_or_else(|| Change::in_words(format!("a limit of {}", spelled(size, ""))))
}
