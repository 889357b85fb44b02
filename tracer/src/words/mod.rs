//! Sizes, durations and names as people read and type them.

mod duration;
mod fields;
mod names;
mod quantity;
mod size;

pub use self::duration::{parse_duration, span};
pub use self::fields::{field, leading_size};
pub use self::names::{Harmless, count, process_name, scope_name, shell_word, workload_name};
pub use self::quantity::parse_quantity;
pub use self::size::{GIB, MIB, Size, parse_size, whole};
