//! What the routes answer from.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::StatusCode;
use parking_lot::{Mutex, MutexGuard};

use super::registry::Registry;
use crate::delivery::Status;

/// The pipeline gives its status every second. After this long it is stuck.
const STUCK_AFTER: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub struct SharedState(Arc<Mutex<MetricsState>>);

pub struct MetricsState {
    pub registry: Registry,
    pub status: Status,
    pub updated: Instant,
}

impl SharedState {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(MetricsState {
            registry: Registry::default(),
            status: Status::default(),
            updated: Instant::now(),
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, MetricsState> {
        self.0.lock()
    }

    /// Neither probe depends on the API server: kills are reported without it.
    pub fn answer(&self, path: &str) -> (StatusCode, String) {
        let state = self.lock();
        let (status, text) = match path {
            "/metrics" => {
                return (
                    StatusCode::OK,
                    state.registry.render(state.status.is_watching_api),
                );
            }
            "/healthz" | "/readyz" if state.updated.elapsed() > STUCK_AFTER => {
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
