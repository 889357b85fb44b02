//! Kills and signals as the probes see them.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use super::feed::{Feed, News};
use crate::event::{Loss, Step};
use crate::incident::LastWordsWanted;
use crate::platforms::Platforms;
use crate::sources::probes::assembly::{Assembler, Decoder, ExitDecoder};
use crate::sources::probes::{Attach, Obstacle, Probes};
use crate::{host, inspector};

pub struct ProbeFeed {
    probes: Probes,
    records: RecordReader,
}

/// Turns records into news. It knows neither the ring nor a clock, so recorded ones replay through it.
pub(super) struct RecordReader {
    assembler: Assembler,
    exits: ExitDecoder,
    platforms: Platforms,
}

impl RecordReader {
    pub fn new(decoder: Decoder, platforms: Platforms) -> Self {
        Self {
            assembler: Assembler::new(decoder),
            exits: ExitDecoder::new(decoder),
            platforms,
        }
    }

    pub fn push(&mut self, record: &[u8], now: Duration, tell: &mut dyn FnMut(News)) {
        if let Some(words) = self.exits.last_words(record) {
            return tell(News::LastWords(words));
        }
        if let Some(exited) = self.exits.decode(record) {
            if (exited.warning.iter().flat_map(|warning| &warning.victims)).any(inspector::is_own) {
                return;
            }
            let warning = exited
                .warning
                .map(|warning| News::Incident(Box::new(warning)));
            return exited
                .exit
                .map(News::ProcessExited)
                .into_iter()
                .chain(warning)
                .for_each(tell);
        }
        let ended = self.assembler.push(record, now);
        // No deadline has passed while records are waiting: the agent may have been frozen.
        self.pass_on(Duration::ZERO, tell);
        if let Some(cgroup) = ended {
            tell(News::CgroupEnded(cgroup));
        }
    }

    /// For when every record from before `now` has been pushed.
    pub fn pass_on(&mut self, now: Duration, tell: &mut dyn FnMut(News)) {
        while let Some(mut incident) = self.assembler.pop(now) {
            if incident.is_signal() && incident.victims.iter().all(inspector::is_own) {
                continue;
            }
            self.platforms.recognise_killer(&mut incident);
            tell(News::Incident(Box::new(incident)));
        }
    }

    pub fn complete_until(&self, now: Duration) -> Duration {
        self.assembler
            .unfinished_since()
            .map_or(now, |oldest| oldest.min(now))
    }
}

impl ProbeFeed {
    pub fn attach(how: Attach, platforms: Platforms) -> Result<Self, Obstacle> {
        let probes = Probes::attach(how)?;
        for (feature, state) in &probes.features {
            // The `start` event says that it runs by kprobe, and `doctor` what that leaves out.
            if let Err(obstacle) = state
                && *obstacle != Obstacle::NeedsFentry
            {
                log::warn!("going without {}: {obstacle}", feature.name);
            }
        }
        for (fact, obstacle) in &probes.unknown_facts {
            log::warn!("going without {fact}: {obstacle}");
        }
        let decoder = Decoder::new(host::page_bytes()).with_gaps(probes.gaps);
        Ok(Self {
            probes,
            records: RecordReader::new(decoder, platforms),
        })
    }
}

impl AsFd for ProbeFeed {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.probes.as_fd()
    }
}

impl Feed for ProbeFeed {
    fn step(&self) -> Step {
        self.probes.step.clone()
    }

    fn hooks(&self) -> Vec<String> {
        self.probes.hooks()
    }

    fn last_words(&self) -> Option<Arc<dyn LastWordsWanted>> {
        Some(self.probes.last_words.clone())
    }

    fn deadline(&self) -> Option<Duration> {
        self.records.assembler.deadline()
    }

    fn drain(&mut self, now: Duration, tell: &mut dyn FnMut(News)) {
        let records = &mut self.records;
        let mut push = |record: &[u8]| records.push(record, host::uptime(), tell);
        while self.probes.next(&mut push).is_some() {}
        records.pass_on(now, tell);
        let of_ring = self.probes.take_losses().into_iter();
        for (what, count) in of_ring.chain(records.assembler.take_losses()) {
            if let Some(loss) = Loss::of(what, count) {
                tell(News::Loss(loss));
            }
        }
    }

    fn complete_until(&self, now: Duration) -> Duration {
        self.records.complete_until(now)
    }
}
