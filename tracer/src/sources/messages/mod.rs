//! What programs print when memory runs out, which is all that a user without root has.
//!
//! A `Reader` finds one form of `Message` in a `Text`. The platforms have readers of their own;
//! those here are for the programs that oomwhy knows only from their words.

mod dask;
mod gpu;
mod message;
mod outline;
mod runtimes;
mod schedulers;
mod shared_memory;
mod sigkill;
mod text;
mod verdict;
mod workflows;

pub use self::message::{Message, Reader};
pub use self::outline::{Field, Node, Outline, fields};
pub(crate) use self::text::pattern;
pub use self::text::{Hit, NEAR, Pattern, Text};
pub use self::verdict::weigh_sigkill;
pub use self::workflows::add_workflow_setting;

/// Where several tell of one death, the earliest in this list leads the answer.
pub fn readers() -> Vec<Reader> {
    [
        schedulers::READERS,
        dask::READERS,
        gpu::READERS,
        shared_memory::READERS,
        runtimes::READERS,
        sigkill::READERS,
    ]
    .concat()
}
