//! What Ray tells the driver, and writes to raylet's log.

mod errors;
mod monitor;

use crate::sources::messages::Reader;

pub fn readers() -> Vec<Reader> {
    let reader = |anchors, read| Reader { anchors, read };
    vec![
        reader(
            &["y on the node", "w on memory", "kill details"],
            monitor::reports,
        ),
        reader(&["illed"], monitor::summaries),
        reader(&["oryError"], errors::refusals),
        reader(&["store is full", "StoreFull"], errors::full_stores),
        reader(&["y exits with", "ashedError"], errors::dead_workers),
    ]
}
