//! The flags of `trace` that make it listen, or contact anything.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;
use hyper::Uri;

use crate::agent::Agent;
use crate::cluster::{Cluster, Evictions, PodEvents};
use crate::output::metrics::Metrics;
use crate::output::otlp::{self, Otlp};

#[derive(clap::Args)]
#[command(next_help_heading = "Kubernetes and export")]
pub struct Network {
    /// Watch this node's pods on the API server, for owners, limits and evictions, and write Events
    #[arg(long, env = "OOMWHY_KUBERNETES", value_parser = clap::builder::FalseyValueParser::new())]
    kubernetes: bool,
    /// With --kubernetes, what becomes an Event. A pod's oomwhy/events annotation chooses for itself
    #[arg(
        long,
        env = "OOMWHY_POD_EVENTS",
        value_name = "WHICH",
        value_enum,
        default_value_t
    )]
    pod_events: PodEvents,
    /// Serve /metrics, /healthz and /readyz at IP:PORT, or at :PORT on every address
    #[arg(long, env = "OOMWHY_LISTEN", value_name = "ADDR", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// Send events as logs to this OTLP/HTTP receiver, such as http://collector:4318
    #[arg(long, env = "OOMWHY_OTLP_ENDPOINT", value_name = "URL", value_parser = otlp::parse_endpoint)]
    otlp_endpoint: Option<Uri>,
    /// Headers for the receiver, with commas between them
    #[arg(
        long,
        env = "OOMWHY_OTLP_HEADER",
        value_name = "NAME=VALUE",
        value_delimiter = ',',
        hide_env_values = true
    )]
    otlp_header: Vec<String>,
    /// The k8s.cluster.name of OTLP logs
    #[arg(long, env = "OOMWHY_CLUSTER_NAME", value_name = "NAME")]
    cluster_name: Option<String>,
}

impl Network {
    pub fn connect(&self, agent: &mut Agent, history: Option<PathBuf>) -> Result<()> {
        let mut cluster = None;
        if self.kubernetes {
            let inbox = agent.inbox.clone();
            let evictions = Evictions::new(history, move |kill| inbox.post(kill));
            let (watch, events) = Cluster::watch(&agent.host.node, self.pod_events, evictions)?;
            agent.names = watch.names();
            agent.sinks.push(Box::new(events));
            cluster = Some(watch);
        }
        if let Some(address) = self.listen {
            agent
                .sinks
                .push(Box::new(Metrics::listen(address, cluster)?));
        }
        if let Some(endpoint) = self.otlp_endpoint.clone() {
            // Not by clap, whose message would quote the secret.
            let headers = self.otlp_header.iter().map(|it| otlp::parse_header(it));
            let headers = headers
                .collect::<Result<_, _>>()
                .map_err(|error| anyhow::anyhow!("--otlp-header: {error}"))?;
            let otlp = Otlp::start(endpoint, headers, self.cluster_name.clone(), agent.policy)?;
            agent.sinks.push(Box::new(otlp));
        }
        Ok(())
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = match text.trim().split_once(':') {
        Some(("", port)) => port.parse().ok().map(|port| (any_address(), port).into()),
        Some(("localhost", port)) => port
            .parse()
            .ok()
            .map(|port| (Ipv4Addr::LOCALHOST, port).into()),
        _ => text.trim().parse().ok(),
    };
    address.ok_or("an address is IP:PORT or :PORT, such as 127.0.0.1:9464")
}

/// `::` takes IPv4 as well, where the kernel has IPv6 at all.
fn any_address() -> std::net::IpAddr {
    use rustix::net::{AddressFamily, SocketType, socket, sockopt};
    let is_v6_only =
        socket(AddressFamily::INET6, SocketType::STREAM, None).and_then(sockopt::ipv6_v6only);
    match is_v6_only {
        Ok(false) => Ipv6Addr::UNSPECIFIED.into(),
        _ => Ipv4Addr::UNSPECIFIED.into(),
    }
}
