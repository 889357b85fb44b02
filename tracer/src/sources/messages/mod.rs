//! What programs print when memory runs out, which is all that a user without root has.
//!
//! A `MessageReader` finds one form of `Message` in a `Text`. Most forms are `rows` of data. One that
//! takes arithmetic has a file here, and the platforms have readers of their own.

mod gpu;
mod lsf;
mod message;
mod outline;
mod rows;
mod text;
mod verdict;
mod workflows;
mod yarn;

pub use self::message::{Message, MessageReader};
pub use self::outline::{Field, Node, Outline, fields};
pub(crate) use self::text::pattern;
pub use self::text::{Hit, NEAR, Pattern, Text};
pub use self::verdict::weigh_sigkill;
pub use self::workflows::add_workflow_setting;

/// Where several tell of one death, the earliest in this list leads the answer.
pub fn readers() -> Vec<MessageReader> {
    let with_arithmetic = [
        MessageReader::new(&["illed"], lsf::kills),
        MessageReader::new(&["y limit"], yarn::node_manager),
        MessageReader::new(&["y limit"], yarn::spark),
        MessageReader::new(&["of memory", "_OF_ME"], gpu::pytorch_or_driver),
        MessageReader::new(
            &["of memory", "OOM ", "_ALLOC_FAILED"],
            gpu::other_libraries,
        ),
    ];
    with_arithmetic.into_iter().chain(rows::readers()).collect()
}
