//! What kubectl shows of a pod or a node that ran out of memory.

mod describe;
mod endings;
mod manifest;
mod node;
mod status;

use crate::sources::messages::Reader;

pub fn readers() -> Vec<Reader> {
    vec![
        Reader {
            anchors: &["ce: memory"],
            read: node::evictions,
        },
        Reader {
            anchors: &["illed", "e: 137", "  137", "e\": 137", "e\":137"],
            read: endings::in_statuses,
        },
        Reader {
            anchors: &["illed"],
            read: endings::in_lists,
        },
        Reader {
            anchors: &["OOM "],
            read: node::system_ooms,
        },
        Reader {
            anchors: &["KILL"],
            read: node::talos_kills,
        },
    ]
}
