//! What systemd says of a unit that ran out of memory, and what systemd-oomd and earlyoom log.

mod killers;
mod units;

use crate::sources::messages::Reader;

pub fn readers() -> Vec<Reader> {
    let reader = |anchors, read| Reader { anchors, read };
    vec![
        reader(&["illed", "killing due"], killers::oomd),
        reader(&["M to process", "KILL"], killers::earlyoom),
        reader(&["illed"], units::killed_by_oomd),
        reader(&["illed"], units::killed_by_kernel),
        reader(&["oom-kill"], units::statuses),
        reader(&["oom-kill"], units::results),
        reader(&["KILL"], units::sigkills),
    ]
}
