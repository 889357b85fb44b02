//! Says what a process's memory is. `docs/contents.md` has the method and its limits.
//!
//! A victim's memory is gone within milliseconds, so it has to be read before. A `watch` follows each
//! limit, and `pacing` says when a process is due. The `reader` then asks the inspector, and keeps the
//! latest of its `readings` for an incident. A JVM and Node also have `own_limits`.
//!
//! The rest runs in the inspector, to answer that `question`. It picks addresses in the `process`,
//! names what lies over each, and keeps a `tally`.

mod go;
mod growth;
mod heap;
mod hotspot;
mod native;
mod own_limits;
mod pacing;
mod process;
mod python;
mod question;
mod reader;
mod readings;
mod tally;
#[cfg(test)]
mod tests;
mod v8;
mod watch;

pub use self::own_limits::{HeapWarnings, HeapWatches};
pub use self::reader::{ContentsReader, can_read_others};
pub use self::watch::{CommandWatch, LimitWatches};
use crate::inspector::Handler;

pub fn inspector_handlers() -> impl Iterator<Item = Handler> {
    (own_limits::handlers().into_iter()).chain([Handler::of::<question::ReadContents>()])
}
