//! `--listen`: Prometheus metrics, and the answers to a supervisor's probes.

mod registry;
mod server;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hyper::StatusCode;

use self::registry::Registry;
use crate::agent::Sink;
use crate::cluster::Cluster;
use crate::event::{Event, Loss};
use crate::net;

/// The reporter comes by every second. After this long it is stuck.
const STUCK_AFTER: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub struct Metrics {
    state: Arc<Mutex<State>>,
    cluster: Option<Cluster>,
}

struct State {
    registry: Registry,
    heartbeat: Instant,
}

impl Metrics {
    pub fn listen(address: SocketAddr, cluster: Option<Cluster>) -> Result<Self> {
        let listener =
            TcpListener::bind(address).with_context(|| format!("can't listen on {address}"))?;
        Ok(Self::serve(listener, cluster)?)
    }

    fn serve(listener: TcpListener, cluster: Option<Cluster>) -> io::Result<Self> {
        let state = State {
            registry: Registry::default(),
            heartbeat: Instant::now(),
        };
        let metrics = Self {
            state: Arc::new(Mutex::new(state)),
            cluster,
        };
        let runtime = net::runtime()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        net::spawn("metrics", runtime, server::serve(listener, metrics.clone()))?;
        Ok(metrics)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Neither probe depends on the API server: kills are reported without it.
    fn answer(&self, path: &str) -> (StatusCode, String) {
        let is_watching = self.cluster.as_ref().map(Cluster::is_watching);
        let state = self.state();
        let (status, text) = match path {
            "/metrics" => return (StatusCode::OK, state.registry.render(is_watching)),
            "/healthz" | "/readyz" if state.heartbeat.elapsed() > STUCK_AFTER => {
                (StatusCode::SERVICE_UNAVAILABLE, "stuck")
            }
            "/readyz" if !state.registry.is_tracing() => {
                (StatusCode::SERVICE_UNAVAILABLE, "not tracing")
            }
            "/healthz" | "/readyz" => (StatusCode::OK, "ok"),
            _ => (StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz"),
        };
        (status, format!("{text}\n"))
    }
}

impl Sink for Metrics {
    fn send(&mut self, event: &Event) {
        self.state().registry.count(event);
    }

    fn take_loss(&mut self, _: bool) -> Option<Loss> {
        self.state().heartbeat = Instant::now();
        None
    }

    fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests;
