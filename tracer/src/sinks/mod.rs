//! Where events go. A platform's own ways of telling its users are in its folder.

pub mod history;
pub mod hook;
pub mod incident_log;
pub mod metrics;
pub mod otlp;
pub mod stdout;
pub mod webhook;
