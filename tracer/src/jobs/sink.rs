//! What a job's owner is told: notes beside the job, and a history of their own.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::courier::Courier;
use super::errand::{Address, Parcel};
use crate::agent::Sink;
use crate::diagnosis;
use crate::event::{Body, Event, Level, Loss, Lost, Workload};
use crate::history::{PersonalHistory, file_name};
use crate::incident::{CmdlinePolicy, Incident, Job, Kind, Process};
use crate::output::{Text, json_line};

/// The most kills, warnings or signals that one job's owner is told of by one node.
const MAX_NOTES: u32 = 5;
const MAX_EVENTS: u32 = 100;
const MAX_STEPS: u32 = 1000;
const MAX_JOBS: usize = 4096;

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Notes {
    /// Write none
    #[default]
    #[value(alias = "false", alias = "0")]
    Off,
    /// In a file beside the job's output, or else in its submit folder
    #[value(alias = "true", alias = "1")]
    Beside,
    /// There, and also at the end of the output itself
    Append,
}

/// The jobs whose owners hear of an incident: its victims', or else that of the limit. When the
/// whole node is short, every job that is among its consumers.
pub(super) fn audience(incident: &Incident) -> Vec<Arc<Job>> {
    let processes = match incident.scope.level {
        Some(Level::Node) if incident.victims.is_empty() => &incident.consumers,
        _ => &incident.victims,
    };
    let of_limit = incident.job.iter().filter(|_| processes.is_empty());
    let mut jobs: Vec<_> = processes
        .iter()
        .flat_map(|it| &it.job)
        .chain(of_limit)
        .collect();
    jobs.sort_by_key(|it| &it.cgroup);
    jobs.dedup_by_key(|it| &it.cgroup);
    jobs.into_iter().cloned().collect()
}

/// The incident as the owner of `job` may know it. A tenant is a user.
pub(super) fn owners_view(incident: &Incident, job: &Job, policy: CmdlinePolicy) -> Event {
    let is_own = |it: &Process| {
        it.job
            .as_ref()
            .is_some_and(|it| it.facts.uid == job.facts.uid)
    };
    let mut view = incident.as_seen_by(is_own);
    // So that a question about the job finds a warning about its node.
    view.workload.get_or_insert_with(|| Workload {
        slurm: Some(job.facts.clone()),
        ..Workload::default()
    });
    if !view.is_signal() {
        diagnosis::diagnose(&mut view);
    }
    view.publish(policy)
}

/// Keeps a job that is killed in a loop, or runs endless steps, from filling its owner's quota.
#[derive(Default)]
struct Ration(HashMap<String, [u32; 4]>);

/// Counted apart, so that none crowds out another.
#[derive(Clone, Copy)]
enum Topic {
    Kill,
    Signal,
    Warning,
    Step,
}

impl Topic {
    fn of(incident: &Incident) -> Self {
        match incident.kind {
            Kind::Signal { .. } => Self::Signal,
            _ if incident.is_kill() => Self::Kill,
            _ => Self::Warning,
        }
    }
}

fn is_end_of_job(summary: &Event) -> bool {
    matches!(&summary.body, Body::Summary(it) if it.scope.level == Some(Level::SlurmJob))
}

impl Ration {
    fn allows(&mut self, job: &Job, topic: Topic, most: u32) -> bool {
        if self.0.len() >= MAX_JOBS {
            self.0.clear();
        }
        let told = &mut self.0.entry(job.cgroup.clone()).or_default()[topic as usize];
        *told = told.saturating_add(1);
        *told <= most
    }

    /// A job that is requeued starts anew.
    fn forget_if_over(&mut self, summary: &Event, job: &Job) {
        if is_end_of_job(summary) {
            self.0.remove(&job.cgroup);
        }
    }
}

pub struct JobNotes {
    courier: Courier,
    appends: bool,
    node: String,
    policy: CmdlinePolicy,
    text: Text,
    ration: Ration,
}

impl JobNotes {
    pub fn start(notes: Notes, node: &str, policy: CmdlinePolicy) -> io::Result<Self> {
        Ok(Self {
            courier: Courier::start(Lost::JobNotes)?,
            appends: notes == Notes::Append,
            node: file_name(node),
            policy,
            text: Text {
                color: false,
                width: 100,
                zone: TimeZone::system(),
                with_date_and_node: true,
            },
            ration: Ration::default(),
        })
    }

    fn addresses(&self, job: &Job) -> impl Iterator<Item = Address> {
        let beside = job.output.as_ref().map(|path| format!("{path}.oomwhy"));
        let id = job.facts.typed_id();
        let in_folder = (job.submit_folder.as_ref())
            .map(|folder| format!("{folder}/slurm-{id}.{}.oomwhy", self.node));
        let output = job.output.clone().filter(|_| self.appends);
        [Address::Note(beside.into_iter().chain(in_folder).collect())]
            .into_iter()
            .chain(output.map(Address::Output))
    }
}

impl Sink for JobNotes {
    fn send(&mut self, _: &Event) {}

    fn overhear(&mut self, incident: &Incident) {
        let is_trouble = matches!(incident.kind, Kind::Stalled(_) | Kind::StuckVictim { .. });
        if !incident.is_kill() && !is_trouble {
            return;
        }
        for job in audience(incident) {
            if let Some(owner) = &job.owner
                && self.ration.allows(&job, Topic::of(incident), MAX_NOTES)
            {
                let note = self.text.render(&owners_view(incident, &job, self.policy));
                for address in self.addresses(&job) {
                    let text = format!("--- oomwhy ---\n{note}");
                    self.courier.send(owner, Parcel { address, text });
                }
            }
        }
    }

    fn overhear_summary(&mut self, summary: &Event, job: &Job) {
        self.ration.forget_if_over(summary, job);
    }

    fn take_loss(&mut self, is_last_chance: bool) -> Option<Loss> {
        self.courier.take_loss(is_last_chance)
    }

    fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct JobHistory {
    courier: Courier,
    history: PersonalHistory,
    policy: CmdlinePolicy,
    ration: Ration,
}

impl JobHistory {
    pub fn start(history: PersonalHistory, policy: CmdlinePolicy) -> io::Result<Self> {
        Ok(Self {
            courier: Courier::start(Lost::JobHistory)?,
            history,
            policy,
            ration: Ration::default(),
        })
    }

    fn record(&self, job: &Job, event: impl FnOnce() -> Event) {
        if let Some(owner) = &job.owner {
            let parcel = Parcel {
                address: Address::History(self.history.clone()),
                text: json_line(&event()),
            };
            self.courier.send(owner, parcel);
        }
    }
}

impl Sink for JobHistory {
    fn send(&mut self, _: &Event) {}

    fn overhear(&mut self, incident: &Incident) {
        for job in audience(incident) {
            if self.ration.allows(&job, Topic::of(incident), MAX_EVENTS) {
                self.record(&job, || owners_view(incident, &job, self.policy));
            }
        }
    }

    fn overhear_summary(&mut self, summary: &Event, job: &Job) {
        self.ration.forget_if_over(summary, job);
        if is_end_of_job(summary) || self.ration.allows(job, Topic::Step, MAX_STEPS) {
            self.record(job, || summary.clone());
        }
    }

    fn take_loss(&mut self, is_last_chance: bool) -> Option<Loss> {
        self.courier.take_loss(is_last_chance)
    }

    fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_run_out_and_leave_room_for_kills() {
        let (mut ration, job) = (Ration::default(), Job::default());
        let topics = [Topic::Step, Topic::Step, Topic::Kill];
        assert_eq!(
            topics.map(|it| ration.allows(&job, it, 1)),
            [true, false, true]
        );
    }
}
