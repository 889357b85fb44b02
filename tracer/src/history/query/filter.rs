//! Which events a question is about.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::{Body, Event, Level, Process, Situation, Workload};

/// An event must pass every filter that is given.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// From this time on: 2h, 7d, yesterday, 2026-03-14, "2026-03-14 09:30"
    pub since: Option<Timestamp>,
    /// Up to this time
    pub until: Option<Timestamp>,
    /// A pod: its name, NAMESPACE/NAME, or its UID
    pub pod: Option<String>,
    /// A Kubernetes namespace
    pub namespace: Option<String>,
    /// A container: its name, in a pod or outside of one, or its id
    pub container: Option<String>,
    /// A systemd unit; .service may be left out
    pub unit: Option<String>,
    /// A Slurm job: its id, 123_4, 123+1 or its SLUID, and perhaps .STEP
    pub job: Option<String>,
    /// The owner of a victim or a job: a name or a uid
    pub user: Option<String>,
    /// What `user` is on this machine.
    pub uid: Option<u32>,
    /// A Ray worker: its actor's class, name or id, its task, or its worker id, job id or pid
    pub actor: Option<String>,
    /// A machine
    pub node: Option<String>,
    /// A diagnosis
    pub cause: Option<String>,
}

impl Filter {
    pub fn has_subject(&self) -> bool {
        [
            &self.pod,
            &self.namespace,
            &self.container,
            &self.unit,
            &self.job,
            &self.user,
            &self.actor,
            &self.cause,
        ]
        .iter()
        .any(|filter| filter.is_some())
    }

    /// Either name may lack its domain.
    pub fn matches_node(&self, node: Option<&str>) -> bool {
        self.node.as_deref().is_none_or(|wanted| {
            let short = node.and_then(|name| name.split('.').next());
            passes(Some(wanted), [node, short]) || wanted.split('.').next() == node
        })
    }

    /// `None` when it takes a time to tell, and there is none.
    pub fn matches_time(&self, time: Option<Timestamp>) -> Option<bool> {
        if self.since.or(self.until).is_none() {
            return Some(true);
        }
        let time = time?;
        Some(
            self.since.is_none_or(|since| since <= time)
                && self.until.is_none_or(|until| time <= until),
        )
    }

    /// Signals are common, so they are only part of the answer about one pod, container, job or
    /// actor, or if they may have been for memory.
    pub fn matches_subject(&self, event: &Event) -> bool {
        let any_of = |victims: &[Process]| {
            victims
                .iter()
                .any(|victim| self.matches_owner(victim.workload.as_ref(), victim.uid))
        };
        match &event.body {
            Body::Kill(kill) => {
                self.matches_cause(Some(&kill.situation))
                    && (any_of(&kill.victims) || self.matches_owner(None, None))
            }
            Body::Warning(warning) => {
                let consumers = &warning.situation.top_consumers[..];
                // A node that runs out of memory concerns every job on it.
                let is_node = warning.situation.scope.level == Some(Level::Node);
                let largest = match consumers.get(..1) {
                    Some(first) if !is_node || self.job.is_none() => first,
                    _ => consumers,
                };
                self.matches_cause(Some(&warning.situation))
                    && (self.matches_owner(warning.workload.as_ref(), None)
                        || any_of(&warning.victims)
                        || any_of(largest))
            }
            Body::Signal(signal) => {
                let of_one = [&self.pod, &self.container, &self.job, &self.actor];
                let is_about_one = of_one.iter().any(|filter| filter.is_some());
                (is_about_one || signal.may_be_for_memory == Some(true))
                    && self.matches_cause(None)
                    && any_of(&signal.victims)
            }
            Body::Summary(summary) => {
                self.matches_cause(None) && self.matches_owner(summary.workload.as_ref(), None)
            }
            _ => false,
        }
    }

    /// Whether the kills that an event only counts could match, though it does not. They are of the same
    /// workload, but may be of its other pods or jobs.
    pub fn may_match_omitted_kills(&self, event: &Event) -> bool {
        let Body::Kill(kill) = &event.body else {
            return false;
        };
        let counting = kill
            .victims
            .first()
            .filter(|_| kill.situation.repeats_omitted.is_some());
        counting.is_some_and(|victim| {
            let workload = victim.workload.clone().unwrap_or_default();
            self.owners().matches_owner(Some(&workload), victim.uid)
                && (self.pod.is_none() || workload.kubernetes.is_some())
                && (self.job.is_none() || workload.slurm.is_some())
                && (self.unit.as_deref()).is_none_or(|unit| is_unit(unit, &workload))
                && self.container.as_deref().is_none_or(|wanted| {
                    is_container(wanted, &workload) || is_id(wanted) && workload.container.is_some()
                })
        })
    }

    /// The part of the filter that never splits a workload's events.
    pub fn owners(&self) -> Self {
        Self {
            namespace: self.namespace.clone(),
            user: self.user.clone(),
            uid: self.uid,
            ..Self::default()
        }
    }

    fn matches_cause(&self, situation: Option<&Situation>) -> bool {
        let cause = situation
            .and_then(|situation| situation.diagnosis.as_ref())
            .map(|diagnosis| diagnosis.cause.as_str());
        passes(self.cause.as_deref(), [cause])
    }

    pub fn matches_owner(&self, workload: Option<&Workload>, uid: Option<u32>) -> bool {
        if !self.has_subject() {
            return true;
        }
        let pod = workload.and_then(|workload| workload.kubernetes.as_ref());
        let job = workload.and_then(|workload| workload.slurm.as_ref());
        let ray = workload.and_then(|workload| workload.ray.as_ref());
        let namespace = pod.and_then(|pod| pod.namespace.as_deref());

        let is_pod = |wanted: &str| {
            let (within, name) = wanted.split_once('/').unzip();
            let names = [
                pod.and_then(|pod| pod.pod.as_deref()),
                pod.map(|pod| &*pod.pod_uid),
            ];
            passes(within.filter(|prefix| *prefix != "pod"), [namespace])
                && passes(name.or(Some(wanted)), names)
        };
        let is_job = |wanted: &str| {
            let (id, step) = wanted.split_once('.').unzip();
            let ids = job.map(|job| {
                let whole = job.array_job_id.or(job.het_job_id);
                let [own, whole] = [job.job_id, whole].map(|id| id.map(|id| id.to_string()));
                [own, whole, Some(job.typed_id()), job.sluid.clone()]
            });
            let ids = ids.unwrap_or_default();
            passes(id.or(Some(wanted)), ids.each_ref().map(Option::as_deref))
                && passes(step, [job.and_then(|job| job.step.as_deref())])
        };
        let is_user = |wanted: &str| {
            passes(Some(wanted), [job.and_then(|job| job.user.as_deref())])
                || self.uid.is_some() && [uid, job.and_then(|job| job.uid)].contains(&self.uid)
        };
        let ray_pid = ray.and_then(|ray| Some(ray.pid?.to_string()));
        let actors = ray.map(|ray| {
            [
                &ray.actor_class,
                &ray.actor_name,
                &ray.task,
                &ray.title,
                &ray.actor_id,
                &ray.worker_id,
                &ray.job_id,
                &ray_pid,
            ]
            .map(Option::as_deref)
        });

        passes(self.namespace.as_deref(), [namespace])
            && passes(self.actor.as_deref(), actors.unwrap_or_default())
            && self.pod.as_deref().is_none_or(is_pod)
            && (self.container.as_deref())
                .is_none_or(|wanted| workload.is_some_and(|it| is_container(wanted, it)))
            && (self.unit.as_deref())
                .is_none_or(|wanted| workload.is_some_and(|it| is_unit(wanted, it)))
            && self.job.as_deref().is_none_or(is_job)
            && self.user.as_deref().is_none_or(is_user)
    }
}

fn is_container(wanted: &str, workload: &Workload) -> bool {
    let (pod, container) = (workload.kubernetes.as_ref(), workload.container.as_ref());
    let id = container.map(|it| &*it.id);
    let names = [
        pod.and_then(|pod| pod.container.as_deref()),
        container.and_then(|it| it.name.as_deref()),
        id,
    ];
    passes(Some(wanted), names) || is_id(wanted) && id.is_some_and(|id| id.starts_with(wanted))
}

/// Docker and crictl print the first 12 or 13 digits.
fn is_id(text: &str) -> bool {
    text.len() >= 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_unit(wanted: &str, workload: &Workload) -> bool {
    let unit = workload.systemd.as_ref().map(|systemd| &*systemd.unit);
    let short = unit.and_then(|unit| unit.strip_suffix(".service"));
    passes(Some(wanted), [unit, short])
}

/// Whether nothing is wanted, or one of the `names` is.
fn passes<const N: usize>(wanted: Option<&str>, names: [Option<&str>; N]) -> bool {
    wanted.is_none_or(|wanted| {
        names
            .into_iter()
            .flatten()
            .any(|name| match wanted.strip_suffix('*') {
                Some(prefix) => name.starts_with(prefix),
                None => name == wanted,
            })
    })
}
