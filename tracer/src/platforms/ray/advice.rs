//! Ray's actors and tasks. It admits them by what they declare, and never looks at what they use.

use std::collections::BTreeMap;

use crate::diagnosis::{
    Advisor, Change, Facts, Finding, LimitOwner, Premise, Remedy, Strength, named,
};
use crate::event::{Cause, KillerKind, Ray, Setting};
use crate::format::{MIB, Size, process_name};
use crate::incident::{Kind, Process};

const GROUPS_NAMED: usize = 4;

pub const ADVISOR: Advisor = Advisor {
    rules: &[
        what_dies_with_it,
        by_class,
        innocent_victim,
        object_store,
        too_large_alone,
        under_slurm,
        autoscaler,
    ],
    change,
};

/// With any one of the annotations, Ray admits only the workers that fit.
fn change(_: &LimitOwner, remedy: &Remedy) -> Option<Change> {
    let &Remedy::FewerWorkers {
        fit: Some(fit),
        ref members,
        ..
    } = remedy
    else {
        return None;
    };
    if members.is_empty() || !members.iter().all(runs_user_code) {
        return None;
    }
    let node = members.iter().find_map(|member| member.ray_node.as_deref());
    let admits_few_enough = |total: u64, each: u64| each > 0 && (1..=fit).contains(&(total / each));
    let cpus = node.and_then(|node| node.cpus).and_then(|total| {
        let each = total / (fit + 1) + 1;
        admits_few_enough(total, each)
            .then(|| (Setting::new("num_cpus", each), format!("num_cpus={each}")))
    });
    let memory = node.and_then(|node| node.memory_bytes).and_then(|total| {
        let each = total.checked_div(fit)? / MIB * MIB;
        let in_python = format!("memory={}*2**20", each / MIB);
        admits_few_enough(total, each).then(|| (Setting::new("memory", each), in_python))
    });
    let (settings, choices): (Vec<_>, Vec<_>) = memory.into_iter().chain(cpus).unzip();
    let how = if choices.is_empty() {
        "memory=, or a higher num_cpus,".into()
    } else {
        choices.join(" or ")
    };
    Some(Change {
        settings: settings.into_iter().take(1).collect(),
        ..Change::in_words(format!(
            "declare {how} in its @ray.remote, which Ray schedules by and does not enforce"
        ))
    })
}

/// The victim or the suspect, if it is Ray's and a shortage of memory lies behind the incident.
fn subject<'a>(facts: &Facts<'a>) -> Option<&'a Process> {
    let is_shortage = !matches!(
        facts.incident.kind,
        Kind::ForcedKill | Kind::StuckVictim { .. }
    );
    let mut involved = facts
        .incident
        .victims
        .first()
        .into_iter()
        .chain(facts.suspect());
    involved.find(|process| is_shortage && process.ray().is_some())
}

fn runs_user_code(process: &Process) -> bool {
    process.ray().is_some_and(|ray| ray.component.is_none())
}

fn what_dies_with_it(facts: &Facts) -> Option<Finding> {
    let components =
        (facts.incident.victims.iter()).filter_map(|victim| victim.ray()?.component.as_deref());
    let consequence = |component: &str| match component {
        "gcs_server" => Some((
            0,
            "gcs_server died: the whole Ray cluster ends with it, unless it has GCS fault tolerance.",
        )),
        "raylet" => Some((
            1,
            "raylet died: every task and actor on this Ray node goes with it, and so do the objects in its store.",
        )),
        _ if component.starts_with("DashboardA") || component.starts_with("RuntimeEnv") => Some((
            2,
            "One of raylet's agents died: raylet ends with it, and so does every task and actor on this Ray node.",
        )),
        "IDLE" => Some((
            3,
            "An idle worker died: no task fails, but the objects that it owned are lost.",
        )),
        _ => None,
    };
    let (_, text) = components.filter_map(consequence).min()?;
    Some(Finding::default().observe("ray_component", text))
}

fn by_class(facts: &Facts) -> Option<Finding> {
    subject(facts)?;
    let mut groups = BTreeMap::<&str, (u64, u64)>::new();
    for process in &facts.incident.consumers {
        let name = match process.ray().map(|ray: &Ray| ray.component.as_deref()) {
            None => continue,
            Some(None) => process_name(&process.facts),
            Some(Some("IDLE")) => "idle workers",
            Some(Some(_)) => "Ray's own processes",
        };
        let (bytes, count) = groups.entry(name).or_default();
        *bytes = bytes.saturating_add(process.facts.footprint().unwrap_or(0));
        *count += 1;
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, (bytes, _))| std::cmp::Reverse(*bytes));
    let mut parts: Vec<_> = (groups.into_iter().take(GROUPS_NAMED))
        .map(|(name, (bytes, count))| match count {
            1 => format!("{name} {}", Size(bytes)),
            _ => format!("{name} {} in {count}", Size(bytes)),
        })
        .collect();
    let shared = facts.memory().and_then(|memory| memory.shmem_bytes);
    if let Some(bytes) =
        shared.filter(|&bytes| facts.percent(bytes) >= Some(1) && !parts.is_empty())
    {
        parts.push(format!(
            "the object store and other shared memory {}, counted once",
            Size(bytes)
        ));
    }
    let text = format!("In Ray: {}.", parts.join("; "));
    (!parts.is_empty()).then(|| Finding::default().observe("ray_consumers", text))
}

fn innocent_victim(facts: &Facts) -> Option<Finding> {
    if facts.incident.kind != Kind::Kill(KillerKind::Ray) {
        return None;
    }
    let (victims, suspect) = (&facts.incident.victims, facts.suspect()?);
    let (own, most) = (
        victims.first()?.facts.footprint()?,
        suspect.facts.footprint()?,
    );
    let was_spared = victims
        .iter()
        .all(|victim| victim.facts.pid != suspect.facts.pid);
    (was_spared && (own < most / 2 || facts.grower().is_some())).then(|| {
        let text = format!(
            "Ray prefers to kill what is idle, retriable or new. The victim held {}, and was not the cause: {} held {}.",
            Size(own),
            named(suspect),
            Size(most)
        );
        Finding::default().observe("bystander", text)
    })
}

fn object_store(facts: &Facts) -> Option<Finding> {
    let node = subject(facts)?.ray_node.as_deref();
    let size = node.and_then(|node| node.object_store_bytes);
    let size = size.map(|bytes| format!(", and may grow to {}", Size(bytes)));
    let text = format!(
        "Ray's object store is shared memory{}. Killing a worker does not shrink it: hold fewer \
         ObjectRefs, or lower --object-store-memory so that it spills to disk sooner.",
        size.unwrap_or_default()
    );
    let finding = Finding::new(Premise::If(&[Cause::SharedMemory]));
    Some(finding.advise(Strength::Inferred, "object_store", text))
}

fn too_large_alone(facts: &Facts) -> Option<Finding> {
    let is_in_pod = subject(facts)?
        .facts
        .workload
        .as_ref()?
        .kubernetes
        .is_some();
    let largest = facts.largest().filter(|process| runs_user_code(process))?;
    let text = format!(
        "{} alone held over half of the limit. num_cpus and memory= only decide what Ray starts \
         beside it, and enforce nothing: it needs a larger {}, or to use less.",
        process_name(&largest.facts),
        if is_in_pod { "worker pod" } else { "Ray node" }
    );
    let finding = Finding::new(Premise::Unless(&[
        Cause::SharedMemory,
        Cause::NodeExhausted,
    ]));
    (facts.is_over_half(largest.facts.footprint()?))
        .then(|| finding.advise(Strength::Aside, "ray_annotations", text))
}

fn under_slurm(facts: &Facts) -> Option<Finding> {
    let subject = subject(facts)?;
    subject.facts.workload.as_ref()?.slurm.as_ref()?;
    let node = subject.ray_node.as_deref();
    let assumed = node.and_then(|node| node.memory_bytes?.checked_add(node.object_store_bytes?));
    let assumed = match assumed.zip(facts.limit) {
        Some((assumed, limit)) if assumed <= limit => return None,
        Some((assumed, _)) => format!(", and counts on {} here", Size(assumed)),
        None => String::new(),
    };
    let text = format!(
        "Under Slurm, Ray sizes itself from the whole node unless told{assumed}. Give `ray start` \
         the job's share with --num-cpus, --memory and --object-store-memory."
    );
    Some(Finding::default().advise(Strength::Aside, "ray_under_slurm", text))
}

fn autoscaler(facts: &Facts) -> Option<Finding> {
    subject(facts)?
        .facts
        .workload
        .as_ref()?
        .kubernetes
        .as_ref()?;
    let text =
        "Ray's autoscaler follows declared resources, not usage, so it adds no pod for this.";
    Some(Finding::default().advise(Strength::Aside, "ray_autoscaler", text))
}
