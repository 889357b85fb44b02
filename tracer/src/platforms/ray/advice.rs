//! Ray's actors and tasks. It admits them by what they declare, and never looks at what they use.

use std::collections::BTreeMap;

use crate::diagnosis::{Advisor, Case, Finding, Workers, named};
use crate::event::{Cause, KillerKind, Ray, Setting, Workload};
use crate::format::{MIB, Size, process_name};
use crate::incident::{Kind, Process, RayNode};

const GROUPS_NAMED: usize = 4;

pub struct RayAdvisor;

impl Advisor for RayAdvisor {
    fn fewer_workers(&self, _: &Case, workers: &Workers) -> Option<String> {
        fewer_workers(workers)
    }

    fn worker_settings(&self, _: &Case, workers: &Workers) -> Option<Vec<Setting>> {
        Some(annotations(workers)?.into_iter().take(1).collect())
    }

    fn add_notes(&self, case: &Case, finding: &mut Finding) {
        add_notes(case, finding);
    }
}

/// With any one of these, Ray admits only the workers that fit. `None` if they are not Ray's.
fn annotations(workers: &Workers) -> Option<Vec<Setting>> {
    let members = || workers.members.iter();
    if !members().all(|member| runs_user_code(member)) {
        return None;
    }
    let node = members().find_map(|member| member.ray_node.as_deref());
    let admits_few_enough =
        |total: u64, each: u64| each > 0 && (1..=workers.fit).contains(&(total / each));
    let cpus = node.and_then(|node| node.cpus).and_then(|total| {
        let each = total / (workers.fit + 1) + 1;
        admits_few_enough(total, each).then(|| Setting::new("num_cpus", each))
    });
    let memory = node.and_then(|node| node.memory_bytes).and_then(|total| {
        let each = total.checked_div(workers.fit)? / MIB * MIB;
        admits_few_enough(total, each).then(|| Setting::new("memory", each))
    });
    Some(memory.into_iter().chain(cpus).collect())
}

fn fewer_workers(workers: &Workers) -> Option<String> {
    let in_python = |Setting { name, value }| match value.parse::<u64>() {
        Ok(bytes) if name == "memory" => format!("memory={}*2**20", bytes / MIB),
        _ => format!("{name}={value}"),
    };
    let choices: Vec<_> = annotations(workers)?.into_iter().map(in_python).collect();
    let how = if choices.is_empty() {
        "memory=, or a higher num_cpus,".into()
    } else {
        choices.join(" or ")
    };
    Some(format!(
        "declare {how} in its @ray.remote, which Ray schedules by and does not enforce"
    ))
}

fn add_notes(case: &Case, finding: &mut Finding) -> Option<()> {
    let incident = case.incident;
    let mut involved = incident.victims.first().into_iter().chain(case.suspect());
    let subject = involved.find(|process| process.ray().is_some())?;
    let workload = subject.facts.workload.as_ref()?;
    what_dies_with_it(case, finding);
    // No shortage lies behind these.
    if matches!(incident.kind, Kind::ForcedKill | Kind::StuckVictim { .. }) {
        return None;
    }

    by_class(case, finding);
    innocent_victim(case, finding);
    let node = subject.ray_node.as_deref();
    match finding.cause {
        Cause::SharedMemory => object_store(node, finding),
        Cause::NodeExhausted => crowded_node(case, finding),
        _ => too_large_alone(case, workload, finding),
    }
    if workload.slurm.is_some() {
        under_slurm(case, node, finding);
    }
    if workload.kubernetes.is_some() {
        finding.advise(
            "ray_autoscaler",
            "Ray's autoscaler follows declared resources, not usage, so it adds no pod for this.",
        );
    }
    Some(())
}

fn runs_user_code(process: &Process) -> bool {
    process.ray().is_some_and(|ray| ray.component.is_none())
}

fn what_dies_with_it(case: &Case, finding: &mut Finding) {
    let components =
        (case.incident.victims.iter()).filter_map(|victim| victim.ray()?.component.as_deref());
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
    if let Some((_, text)) = components.filter_map(consequence).min() {
        finding.observe("ray_component", text);
    }
}

fn by_class(case: &Case, finding: &mut Finding) {
    let mut groups = BTreeMap::<&str, (u64, u64)>::new();
    for process in &case.incident.consumers {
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
    let shared = case.memory().and_then(|memory| memory.shmem_bytes);
    if let Some(bytes) = shared.filter(|&bytes| case.percent(bytes) >= Some(1) && !parts.is_empty())
    {
        parts.push(format!(
            "the object store and other shared memory {}, counted once",
            Size(bytes)
        ));
    }
    if !parts.is_empty() {
        finding.observe("ray_consumers", format!("In Ray: {}.", parts.join("; ")));
    }
}

fn innocent_victim(case: &Case, finding: &mut Finding) -> Option<()> {
    if case.incident.kind != Kind::Kill(KillerKind::Ray) {
        return None;
    }
    let (victims, suspect) = (&case.incident.victims, case.suspect()?);
    let (own, most) = (
        victims.first()?.facts.footprint()?,
        suspect.facts.footprint()?,
    );
    let was_spared = victims
        .iter()
        .all(|victim| victim.facts.pid != suspect.facts.pid);
    (was_spared && (own < most / 2 || case.grower().is_some())).then(|| {
        let text = format!(
            "Ray prefers to kill what is idle, retriable or new. The victim held {}, and was not the cause: {} held {}.",
            Size(own),
            named(suspect),
            Size(most)
        );
        finding.observe("bystander", text);
    })
}

fn object_store(node: Option<&RayNode>, finding: &mut Finding) {
    let size = node.and_then(|node| node.object_store_bytes);
    let size = size.map(|bytes| format!(", and may grow to {}", Size(bytes)));
    let text = format!(
        "Ray's object store is shared memory{}. Killing a worker does not shrink it: hold fewer \
         ObjectRefs, or lower --object-store-memory so that it spills to disk sooner.",
        size.unwrap_or_default()
    );
    finding.advise_first("object_store", text);
}

/// A Ray node with no limit of its own fills the machine, and fewer workers are still the remedy.
fn crowded_node(case: &Case, finding: &mut Finding) {
    if let Some(workers) = Workers::of(case).filter(|workers| workers.fit > 0)
        && let Some(how) = fewer_workers(&workers)
    {
        let text = format!(
            "Run at most {} of {} at a time: {how}.",
            workers.fit, workers.name
        );
        finding.advise_first("fewer_workers", text);
    }
}

fn too_large_alone(case: &Case, workload: &Workload, finding: &mut Finding) {
    let is_too_large = |process: &&Process| {
        runs_user_code(process)
            && process
                .facts
                .footprint()
                .is_some_and(|bytes| case.is_over_half(bytes))
    };
    let place = if workload.kubernetes.is_some() {
        "worker pod"
    } else {
        "Ray node"
    };
    if let Some(largest) = case.largest().filter(is_too_large) {
        let text = format!(
            "{} alone held over half of the limit. num_cpus and memory= only decide what Ray starts \
             beside it, and enforce nothing: it needs a larger {place}, or to use less.",
            process_name(&largest.facts)
        );
        finding.advise("ray_annotations", text);
    }
}

fn under_slurm(case: &Case, node: Option<&RayNode>, finding: &mut Finding) {
    let assumed = node.and_then(|node| node.memory_bytes?.checked_add(node.object_store_bytes?));
    let assumed = match assumed.zip(case.limit) {
        Some((assumed, limit)) if assumed <= limit => return,
        Some((assumed, _)) => format!(", and counts on {} here", Size(assumed)),
        None => String::new(),
    };
    let text = format!(
        "Under Slurm, Ray sizes itself from the whole node unless told{assumed}. Give `ray start` \
         the job's share with --num-cpus, --memory and --object-store-memory."
    );
    finding.advise("ray_under_slurm", text);
}
