//! What an agent that starts needs from its node's history.

use std::collections::HashMap;
use std::io;

use anyhow::Result;
use jiff::Timestamp;

use super::files::Files;
use super::read_events;
use crate::event::{Body, Event, KillerKind};
use crate::input::Input;

#[derive(Debug, Default)]
pub struct Recalled {
    /// The kernel's victims by tid. In a long boot one can come round again.
    pub victims: HashMap<u32, usize>,
    /// If some of this boot's kills were removed or only counted: from when the history has them all.
    pub whole_from: Option<Timestamp>,
}

/// Visits the node's events of the days since `since`, oldest file first.
pub fn read_since(files: &Files, since: Timestamp, mut visit: impl FnMut(&Event)) -> Result<()> {
    let slots = match files.list() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        slots => slots?,
    };
    // The clock may have been set since then.
    let first_day = super::files::day_of(since).yesterday()?;
    let oldest_first = slots.into_iter().rev();
    for (slot, _) in oldest_first.filter(|(slot, _)| slot.day >= first_day) {
        read_events(Input::open(&files.path(slot))?, |event, _| {
            visit(event);
            Ok(())
        })?;
    }
    Ok(())
}

/// Which of this boot's kills the history already has.
pub fn recall(files: &Files, boot_id: &str, booted: Timestamp) -> Result<Recalled> {
    let (mut recalled, mut has_begun) = (Recalled::default(), false);
    read_since(files, booted, |event| {
        if event.origin.boot_id.as_deref() != Some(boot_id) {
            return;
        }
        if !std::mem::replace(&mut has_begun, true) && !matches!(event.body, Body::Start(_)) {
            recalled.whole_from = event.origin.time;
        }
        if let Body::Kill(kill) = &event.body
            && kill.killer.kind == KillerKind::Kernel
        {
            // The kills that were only counted must not come back as new ones.
            if kill.situation.repeats_omitted.is_some() {
                recalled.whole_from = event.origin.time;
            }
            for tid in kill.victims.iter().filter_map(|victim| victim.tid) {
                *recalled.victims.entry(tid).or_default() += 1;
            }
        }
    })?;
    Ok(recalled)
}
