//! The flags that turn a command to a whole Kubernetes cluster.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::cluster::Cluster;
use crate::format::parse_duration;
use crate::platforms::kubernetes::access::Access;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(next_help_heading = "Kubernetes (each of these implies --cluster)")]
pub struct Target {
    /// Ask the whole cluster of your kubeconfig, in place of this machine
    #[arg(long)]
    cluster: bool,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Agents {
    #[command(flatten)]
    target: Target,
    /// Where the agents run [default: oomwhy, or else the one namespace that has any]
    #[arg(long, value_name = "NAME")]
    agent_namespace: Option<String>,
    /// How long a node may be silent [default: 15s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

impl Target {
    /// As a plugin of kubectl, a command that `has_no_input` means the cluster too.
    pub fn access(self, has_no_input: bool) -> Option<Access> {
        let is_named = self.context.is_some() || self.kubeconfig.is_some();
        (self.cluster || is_named || has_no_input && is_plugin()).then_some(Access {
            kubeconfig: self.kubeconfig,
            context: self.context,
        })
    }
}

impl Agents {
    /// The flags, which exclude a path.
    pub const IDS: [&str; 5] = [
        "cluster",
        "context",
        "kubeconfig",
        "agent_namespace",
        "timeout",
    ];

    pub fn cluster(mut self, has_no_input: bool) -> Option<Cluster> {
        self.target.cluster |= self.agent_namespace.is_some() || self.timeout.is_some();
        Some(Cluster {
            access: self.target.access(has_no_input)?,
            agent_namespace: self.agent_namespace,
            timeout: self.timeout.unwrap_or(DEFAULT_TIMEOUT),
        })
    }
}

fn is_plugin() -> bool {
    let program = env::args_os().next().unwrap_or_default();
    Path::new(&program).ends_with("kubectl-oomwhy")
}

/// kubectl takes `NO_PROXY=a,b,`, and the Kubernetes client refuses its empty entry.
///
/// # Safety
///
/// No other thread may be running.
pub unsafe fn drop_empty_proxy_exceptions() {
    for name in ["NO_PROXY", "no_proxy"] {
        if let Ok(list) = env::var(name) {
            let entries: Vec<_> = list.split(',').filter(|it| !it.trim().is_empty()).collect();
            // SAFETY: the caller has no other thread that could read the environment.
            unsafe { env::set_var(name, entries.join(",")) };
        }
    }
}
