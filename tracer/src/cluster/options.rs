//! Whom `--cluster` asks.

use std::time::Duration;

use crate::platforms::kubernetes::access::Access;

#[derive(Debug)]
pub struct Cluster {
    pub access: Access,
    pub agent_namespace: Option<String>,
    /// How long a node may be silent.
    pub timeout: Duration,
}
