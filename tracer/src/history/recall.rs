//! Which of this boot's kills a node's history already has.

use std::collections::HashMap;
use std::io;

use jiff::Timestamp;

use super::files::Files;
use super::read_events;
use crate::event::{Body, KillerKind};
use crate::input::Input;

#[derive(Debug, Default)]
pub struct Recalled {
    /// The kernel's victims by tid. In a long boot one can come round again.
    pub victims: HashMap<u32, usize>,
    /// If some of this boot's kills were removed or only counted: from when the history has them all.
    pub whole_from: Option<Timestamp>,
}

pub fn recall(files: &Files, boot_id: &str, booted: Timestamp) -> anyhow::Result<Recalled> {
    let slots = match files.list() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        slots => slots?,
    };
    // The clock may have been set since the boot.
    let first_day = super::files::day_of(booted).yesterday()?;
    let (mut recalled, mut has_begun) = (Recalled::default(), false);
    for (slot, _) in slots
        .into_iter()
        .rev()
        .filter(|(slot, _)| slot.day >= first_day)
    {
        read_events(Input::open(&files.path(slot))?, |event, _| {
            if event.origin.boot_id.as_deref() != Some(boot_id) {
                return Ok(());
            }
            if !std::mem::replace(&mut has_begun, true) && !matches!(event.body, Body::Start(_)) {
                recalled.whole_from = event.origin.time;
            }
            if let Body::Kill(kill) = event.body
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
            Ok(())
        })?;
    }
    Ok(recalled)
}
