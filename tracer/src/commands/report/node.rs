//! One node's part of `report --cluster`.

use anyhow::Result;
use jiff::Timestamp;

use crate::cluster::{Picker, Reply};
use crate::event::Event;
use crate::history::Tally;
use crate::history::query::Selection;

struct Picking {
    selection: Selection,
    /// When the caller asked, by its own clock.
    now: Timestamp,
}

pub fn answer(mut reply: Reply) -> Result<()> {
    let (filter, now) = reply.about()?;
    let selection = Selection::new(filter);
    let mut picking = Picking { selection, now };
    let is_whole = reply.send_history(picking.selection.filter.since, &mut picking)?;
    reply.finish((picking.selection.background, is_whole))
}

impl Picker for Picking {
    fn admits(&mut self, event: &Event) -> bool {
        self.selection.admits(event)
    }

    fn end_input(&mut self, tally: Option<&Tally>, is_live: bool) {
        self.selection.end_input(tally, is_live.then_some(self.now));
    }
}
