//! Which cluster is meant.

use std::path::PathBuf;

/// By default it is the one that kubectl would use, or in a pod that pod's own.
#[derive(Debug, Clone, Default)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}
