//! One way to stop, whoever asks: a signal, or a thread that can't go on.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use signal_hook::consts::{SIGINT, SIGTERM};

#[derive(Clone)]
pub struct Shutdown {
    requester: Arc<UnixStream>,
    has_failed: Arc<AtomicBool>,
}

impl Shutdown {
    /// Also returns a socket that becomes readable on a request, SIGTERM or SIGINT.
    pub fn listen() -> io::Result<(Self, UnixStream)> {
        let (requests, requester) = UnixStream::pair()?;
        for signal in [SIGTERM, SIGINT] {
            signal_hook::low_level::pipe::register(signal, requester.try_clone()?)?;
        }
        Ok((
            Self {
                requester: Arc::new(requester),
                has_failed: Arc::default(),
            },
            requests,
        ))
    }

    pub fn request(&self) {
        // It fails only when nobody is left to stop.
        let _ = (&*self.requester).write(&[0]);
    }

    /// Whether a vital thread has panicked.
    pub fn has_failed(&self) -> bool {
        self.has_failed.load(SeqCst)
    }
}

/// Requests a shutdown when it is dropped, so that the agent never lives on without a thread.
pub struct Vital(pub Shutdown);

impl Drop for Vital {
    fn drop(&mut self) {
        self.0.has_failed.fetch_or(std::thread::panicking(), SeqCst);
        self.0.request();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_panic_is_a_failure() {
        let requester = UnixStream::pair().unwrap().0.into();
        let shutdown = Shutdown {
            requester,
            has_failed: Arc::default(),
        };
        drop(Vital(shutdown.clone()));
        assert!(!shutdown.has_failed());
        let vital = Vital(shutdown.clone());
        let thread = std::thread::spawn(move || {
            let _vital = vital;
            panic!("on purpose");
        });
        assert!(thread.join().is_err() && shutdown.has_failed());
    }
}
