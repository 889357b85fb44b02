//! Records from the real probes, replayed through the pipeline with no kernel and no real clock.
//!
//! `recorded.hex` has one record a line, as `Probes::next` passed them on, in a guest with Linux
//! 6.12. It has to be printed again when a record's layout changes. In the guest, `worker` reached
//! the 16 MiB limit of Slurm job 4217, `kill` sent SIGKILL to `sleeper` in the same job, and the
//! job's cgroups were removed.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use oomwhy_common::Tag;

use super::clock::Clock;
use super::probe_feed::RecordReader;
use super::{Enricher, Inbox, News, Pipeline};
use crate::delivery::{Outgoing, Sink};
use crate::event::{self, Body, Event, KillerKind, Level, Lost, Origin, Source, Start, Step};
use crate::format::MIB;
use crate::host::Procfs;
use crate::incident::{CmdlinePolicy, CommandLine, Incident, Kind, Process};
use crate::platforms::Platforms;
use crate::sources::probes::assembly::Decoder;

/// Long after the recording, as for an agent that was frozen meanwhile.
const NOW: Duration = Duration::from_hours(1);

struct StoppedClock;

impl Clock for StoppedClock {
    fn uptime(&self) -> Duration {
        NOW
    }

    fn origin_at(&self, uptime: Duration) -> Origin {
        Origin {
            time: jiff::Timestamp::UNIX_EPOCH.checked_add(uptime).ok(),
            ..Origin::default()
        }
    }
}

#[derive(Clone, Default)]
struct Collected(Arc<Mutex<Vec<Event>>>);

impl Sink for Collected {
    fn send(&mut self, outgoing: &Outgoing) {
        self.0.lock().unwrap().push(outgoing.whole.event.clone());
    }
}

impl Collected {
    fn take(&self) -> Vec<Body> {
        let events = std::mem::take(&mut *self.0.lock().unwrap());
        events.into_iter().map(|event| event.body).collect()
    }
}

fn pipeline() -> (Pipeline, Collected) {
    let enricher = Enricher::new(Procfs::at("/nonexistent"), Platforms::default());
    let sink = Collected::default();
    let pipeline = Pipeline::new(
        StoppedClock,
        enricher,
        CmdlinePolicy::Masked,
        vec![Box::new(sink.clone())],
    );
    (pipeline, sink)
}

fn recorded() -> impl Iterator<Item = Vec<u8>> {
    include_str!("recorded.hex").lines().map(|line| {
        let byte_at = |index| u8::from_str_radix(&line[index..index + 2], 16).unwrap();
        (0..line.len()).step_by(2).map(byte_at).collect()
    })
}

/// What a feed that is drained at `now` would pass on.
fn drain(reader: &mut RecordReader, pipeline: &mut Pipeline, now: Duration) {
    reader.pass_on(now, &mut |news| pipeline.take(news));
    pipeline.take(News::CompleteUntil(reader.complete_until(now)));
}

fn replay(records: impl Iterator<Item = Vec<u8>>, pipeline: &mut Pipeline) -> RecordReader {
    let mut reader = RecordReader::new(Decoder::new(4096), Platforms::default());
    for record in records {
        reader.push(&record, NOW, &mut |news| pipeline.take(news));
    }
    drain(&mut reader, pipeline, NOW);
    reader
}

#[test]
fn a_recorded_job_gives_its_kill_its_signal_and_its_summaries() {
    let (mut pipeline, sink) = pipeline();
    replay(recorded(), &mut pipeline);
    let events = sink.take();
    let [
        Body::Kill(kill),
        Body::Signal(signal),
        Body::Summary(step),
        Body::Summary(job),
    ] = &events[..]
    else {
        panic!("{events:#?}")
    };
    let (victim, scope) = (&kill.victims[0], &kill.situation.scope);
    assert_eq!(victim.comm.as_deref(), Some("worker"));
    assert_eq!(
        victim.cmdline.as_ref().unwrap().iter().last(),
        Some("--password=***")
    );
    assert_eq!(
        (&scope.level, scope.limit_bytes),
        (&Some(Level::SlurmJob), Some(16 * MIB))
    );
    let advice = &kill.situation.diagnosis.as_ref().unwrap().advice;
    assert!(
        advice.iter().any(|advice| advice.text.contains("--mem=")),
        "{advice:#?}"
    );
    assert_eq!(
        signal.sender.as_ref().unwrap().comm.as_deref(),
        Some("kill")
    );
    assert_eq!(signal.victims[0].comm.as_deref(), Some("sleeper"));
    assert_eq!((step.kills, job.kills), (Some(1), Some(1)));
}

#[test]
fn a_summary_waits_for_a_kill_whose_victim_is_slow_to_die() {
    let (mut pipeline, sink) = pipeline();
    let is_death = |record: &Vec<u8>| record.starts_with(bytemuck::bytes_of(&Tag::ARGUMENTS));
    let mut reader = replay(recorded().filter(|record| !is_death(record)), &mut pipeline);
    assert!(matches!(sink.take()[..], [Body::Signal(_)]));
    drain(&mut reader, &mut pipeline, NOW + Duration::from_secs(1));
    let events = sink.take();
    let [Body::Kill(_), Body::Summary(_), Body::Summary(job)] = &events[..] else {
        panic!("{events:#?}")
    };
    assert_eq!(job.kills, Some(1));
}

#[test]
fn a_backlog_gives_up_details_before_kills_and_counts_both() {
    const KILLS: u32 = 3000;
    let inbox = Inbox::new(Platforms::default());
    for pid in 0..KILLS {
        let mut kill = Incident::new(Kind::Kill(KillerKind::Kernel), Source::Ebpf);
        let facts = event::Process {
            pid: Some(pid),
            ..event::Process::default()
        };
        kill.victims = vec![Process {
            command_line: CommandLine::parse(&b"a\0".repeat(1900), false),
            ..facts.into()
        }];
        inbox.post(News::Incident(Box::new(kill)));
    }
    inbox.close();
    let (pipeline, sink) = pipeline();
    let start = Start {
        version: "0".into(),
        kernel: "6".into(),
        step: Step::Fentry,
        hooks: Vec::new(),
    };
    pipeline.run(start, &inbox).unwrap();
    let events = sink.take();
    let reported = events
        .iter()
        .filter(|body| matches!(body, Body::Kill(_)))
        .count() as u64;
    let lost = |what| {
        events.iter().find_map(|body| match body {
            Body::Loss(loss) if loss.what == what => Some(loss.count),
            _ => None,
        })
    };
    assert!(
        reported > 1500 && lost(Lost::Details) > Some(0),
        "{reported} kills"
    );
    assert_eq!(reported + lost(Lost::Kills).unwrap(), u64::from(KILLS));
    assert!(matches!(events.last(), Some(Body::Stop(stop)) if stop.kills == reported));
}
