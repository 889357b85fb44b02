//! Processes that are alike hold over half of the limit, and none does alone.

use crate::diagnosis::worker_flag::fewer_workers;
use crate::diagnosis::{Case, Finding, Workers, sizing};
use crate::event::{Advice, Cause};
use crate::format::Size;

pub fn too_many(case: &Case) -> Option<Finding> {
    let workers = Workers::of(case)?;
    let Workers { name, each, .. } = workers;
    let clause = format!(
        ", with {} {name} processes of up to {} each",
        workers.members.len(),
        Size(each)
    );
    let mut finding = Finding::new(Cause::TooManyWorkers, clause);
    let held = workers.private.saturating_add(workers.shared);
    let mut text = format!(
        "Together they held {}, {}% of the limit",
        Size(held),
        case.percent(held)?.min(100)
    );
    if workers.shared >= each / 10 {
        text = format!(
            "{text}, counting once the {} that they share",
            Size(workers.shared)
        );
    }
    finding.observe("workers", text + ".");
    if workers.fit > 0 {
        finding.advice.push(fewer(case, &workers));
    }

    let full_size = each.saturating_mul(if workers.were_growing { 2 } else { 1 });
    let all = full_size
        .saturating_mul(workers.started)
        .saturating_add(workers.overhead);
    let wanted = all.saturating_add(all / 9).max(case.limit? / 4 * 5);
    let lead = format!("All {} at once need more.", workers.started);
    sizing::advise_limit(case, &mut finding, &lead, wanted, |_| None);
    Some(finding)
}

pub(super) fn fewer(case: &Case, workers: &Workers) -> Advice {
    let text = format!("Run at most {} of them at a time", workers.fit);
    let mut advice = if let Some(how) = case.ask(|advisor| advisor.fewer_workers(case, workers)) {
        Advice {
            settings: case
                .ask(|advisor| advisor.worker_settings(case, workers))
                .unwrap_or_default(),
            ..Advice::new("fewer_workers", format!("{text}: {how}."))
        }
    } else {
        let processes = workers.parent.iter().chain(&workers.members).copied();
        fewer_workers(text + ".", workers.fit, processes)
    };
    if workers.were_growing {
        advice.text += " They had not finished growing, so you may need fewer.";
    }
    advice
}
