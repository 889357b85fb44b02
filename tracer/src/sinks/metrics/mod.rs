//! `--listen`: Prometheus metrics, and the answers to a supervisor's probes.

mod registry;
mod server;
mod state;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Instant;

use anyhow::{Context, Result};

use self::state::SharedState;
use crate::delivery::{Outgoing, Sink, Status, network};

pub struct Metrics(SharedState);

impl Metrics {
    pub fn listen(address: SocketAddr) -> Result<Self> {
        let listener =
            TcpListener::bind(address).with_context(|| format!("can't listen on {address}"))?;
        Ok(Self::serve(listener)?)
    }

    fn serve(listener: TcpListener) -> io::Result<Self> {
        let (state, runtime) = (SharedState::new(), network::runtime()?);
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        runtime.spawn(server::serve(listener, state.clone()));
        Ok(Self(state))
    }
}

impl Sink for Metrics {
    fn send(&mut self, outgoing: &Outgoing) {
        self.0.lock().registry.count(&outgoing.whole.event);
    }

    fn set_status(&mut self, status: Status) {
        let mut state = self.0.lock();
        (state.status, state.updated) = (status, Instant::now());
    }
}

#[cfg(test)]
mod tests;
