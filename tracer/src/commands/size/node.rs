//! One node's part of `size --cluster`. A size rests on the order of a workload's runs across all
//! nodes, so a node only leaves out what can't count.

use anyhow::Result;

use super::aliases::Naming;
use super::gaps::{Gaps, Nodes};
use crate::cluster::{Picker, Reply};
use crate::event::{Body, Event};
use crate::history::Tally;
use crate::history::query::Filter;

struct Picking {
    filter: Filter,
    owners: Filter,
    gaps: Gaps,
}

pub fn answer(mut reply: Reply) -> Result<()> {
    let filter: Filter = reply.about()?;
    let mut picking = Picking {
        owners: filter.owners(),
        filter,
        gaps: Gaps::default(),
    };
    let is_whole = reply.send_history(picking.filter.since, &mut picking)?;
    reply.finish((picking.gaps.latest(), is_whole))
}

impl Picker for Picking {
    fn admits(&mut self, event: &Event) -> bool {
        if self.filter.matches_time(event.origin.time) != Some(true) {
            return false;
        }
        self.gaps.add(event, Nodes::default());
        match &event.body {
            Body::Usage(usage) => usage.workload.as_ref().is_some_and(|workload| {
                Naming::of(workload).is_nameless()
                    || self.owners.matches_owner(Some(workload), None)
            }),
            Body::Kill(_) | Body::Warning(_) | Body::Summary(_) | Body::Signal(_) => true,
            _ => false,
        }
    }

    fn end_input(&mut self, tally: Option<&Tally>, _: bool) {
        self.gaps.end_input(tally.is_some_and(|it| it.damaged == 0));
    }
}
