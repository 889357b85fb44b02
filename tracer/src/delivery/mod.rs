//! What sinks are built from: the trait, the queue in front of each, and the network.

pub mod courier;
pub mod http;
pub mod network;
mod queue;
mod shutdown;
mod sink;
pub mod topics;

pub use self::queue::{Priority, Queue, Receipt};
pub use self::shutdown::Shutdown;
pub use self::sink::{Outgoing, Sink, Status, View};
pub use self::topics::Topics;

#[cfg(test)]
mod tests;
