//! What happened before the agent started: the kills in its history, and those of this boot that no
//! agent saw, from the kernel's log.

use std::collections::HashSet;
use std::io;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use jiff::Timestamp;

use super::earlier_kills::{KillsByWorkload, REMEMBERED_FOR};
use crate::event::Body;
use crate::history::{self, Files, Recalled};
use crate::host::{self, Host};
use crate::incident::Incident;
use crate::sources::kernel_log::Follower;

/// This node's history.
pub struct Past {
    pub files: Files,
    pub max_age: Duration,
}

pub struct Recovery {
    /// With the uptime at which the log had been read.
    missed: Receiver<(Vec<Incident>, Duration)>,
    received: Option<(Vec<Incident>, Duration)>,
    /// The victims that this agent has reported meanwhile.
    live: HashSet<u32>,
}

impl Recovery {
    /// Call this after the probes are attached, or a kill in between would be missed by both.
    pub fn start(past: Past, host: Host, earlier: KillsByWorkload) -> io::Result<Self> {
        let ((sender, missed), started) = (mpsc::channel(), Timestamp::now());
        host::spawn("recovery", move || {
            if let Err(error) = recall_kills(&past, started, &earlier) {
                log::warn!("a diagnosis won't know of the kills in the history: {error:#}");
            }
            let kills = missed_kills(&past, &host).unwrap_or_else(|error| {
                log::warn!("kills from before this start can't be recovered: {error:#}");
                Vec::new()
            });
            host::release_free_memory();
            sender.send((kills, host::uptime()))
        })?;
        Ok(Self {
            missed,
            received: None,
            live: HashSet::new(),
        })
    }

    pub fn note_live(&mut self, kill: &Incident) {
        // Enough for any start, and a bound for when the history's disk hangs.
        const MAX_VICTIMS: usize = 1 << 16;
        let room = MAX_VICTIMS.saturating_sub(self.live.len());
        self.live.extend(tids(kill).take(room));
    }

    /// `None` until the history has been read, and every kill that the feed shares with the log has
    /// been reported, which those before `complete_until` have.
    pub fn take(&mut self, complete_until: Duration) -> Option<Vec<Incident>> {
        self.received = self.received.take().or_else(|| self.missed.try_recv().ok());
        let (mut kills, _) = self.received.take_if(|(_, read)| *read <= complete_until)?;
        kills.retain(|kill| !tids(kill).any(|tid| self.live.contains(&tid)));
        Some(kills)
    }
}

fn tids(kill: &Incident) -> impl Iterator<Item = u32> {
    kill.victims.iter().filter_map(|victim| victim.facts.tid)
}

/// Kills after `started` are this agent's own, and are counted already.
fn recall_kills(past: &Past, started: Timestamp, earlier: &KillsByWorkload) -> anyhow::Result<()> {
    let since = started.checked_sub(REMEMBERED_FOR)?;
    history::read_since(&past.files, since, |event| {
        let time = event
            .origin
            .time
            .filter(|time| (since..started).contains(time));
        if let (Body::Kill(kill), Some(time)) = (&event.body, time) {
            earlier.recall(time, kill);
        }
    })
}

fn missed_kills(past: &Past, host: &Host) -> anyhow::Result<Vec<Incident>> {
    // Without the right to read the log, there is nothing to complain of at every start.
    let Ok(mut log) = Follower::since_cleared() else {
        return Ok(Vec::new());
    };
    let mut kills = log.reports();
    let boot = host.origin_at(Duration::ZERO);
    let (Some(boot_id), Some(booted), false) = (boot.boot_id, boot.time, kills.is_empty()) else {
        return Ok(Vec::new());
    };
    let recalled = history::recall(&past.files, &boot_id, booted)?;
    // What retention has removed must not come back.
    let oldest = Timestamp::now()
        .checked_sub(past.max_age)
        .ok()
        .max(recalled.whole_from);
    kills.retain(|kill| {
        kill.uptime
            .is_some_and(|uptime| host.origin_at(uptime).time >= oldest)
    });
    Ok(unrecorded(kills, recalled))
}

fn unrecorded(mut kills: Vec<Incident>, mut recalled: Recalled) -> Vec<Incident> {
    kills.retain_mut(|kill| {
        let mut is_recorded = false;
        for tid in tids(kill) {
            if let Some(count @ 1..) = recalled.victims.get_mut(&tid) {
                *count -= 1;
                is_recorded = true;
            }
        }
        kill.is_recovered = true;
        !is_recorded
    });
    kills
}
