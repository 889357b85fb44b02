//! One way to stop, whoever asks: a signal, or a thread that can't go on.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use signal_hook::consts::{SIGINT, SIGTERM};

#[derive(Clone)]
pub struct Shutdown(Arc<UnixStream>);

impl Shutdown {
    /// Also returns a socket that becomes readable on a request, SIGTERM or SIGINT.
    pub fn listen() -> io::Result<(Self, UnixStream)> {
        let (requests, requester) = UnixStream::pair()?;
        for signal in [SIGTERM, SIGINT] {
            signal_hook::low_level::pipe::register(signal, requester.try_clone()?)?;
        }
        Ok((Self(Arc::new(requester)), requests))
    }

    pub fn request(&self) {
        // It fails only when nobody is left to stop.
        let _ = (&*self.0).write(&[0]);
    }
}

/// Requests a shutdown when it is dropped, so that the agent never lives on without a thread.
pub struct Vital(pub Shutdown);

impl Drop for Vital {
    fn drop(&mut self) {
        self.0.request();
    }
}
