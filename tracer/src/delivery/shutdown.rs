//! One way to stop, whoever asks: a signal, a sink that can't go on, or a thread that has panicked.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};
use std::{panic, thread};

use signal_hook::consts::{SIGINT, SIGTERM};

#[derive(Clone)]
pub struct Shutdown {
    requester: Arc<UnixStream>,
    failed_thread: Arc<OnceLock<String>>,
}

impl Shutdown {
    /// Also returns a socket that becomes readable on a request.
    pub fn new() -> io::Result<(Self, UnixStream)> {
        let (requests, requester) = UnixStream::pair()?;
        requester.set_nonblocking(true)?;
        let shutdown = Self {
            requester: Arc::new(requester),
            failed_thread: Arc::default(),
        };
        Ok((shutdown, requests))
    }

    pub fn request_on_signals(&self) -> io::Result<()> {
        for signal in [SIGTERM, SIGINT] {
            signal_hook::low_level::pipe::register(signal, self.requester.try_clone()?)?;
        }
        Ok(())
    }

    /// The agent must never live on without one of its threads or network tasks.
    pub fn request_on_panic(&self) {
        let (shutdown, print) = (self.clone(), panic::take_hook());
        panic::set_hook(Box::new(move |info| {
            let thread = thread::current();
            let name = thread.name().unwrap_or("unnamed");
            shutdown.failed_thread.get_or_init(|| name.into());
            shutdown.request();
            print(info);
        }));
    }

    pub fn request(&self) {
        // It fails only when there are requests already, or nobody is left to stop.
        let _ = (&*self.requester).write(&[0]);
    }

    /// The name of the first thread that has panicked.
    pub fn failed_thread(&self) -> Option<&str> {
        self.failed_thread.get().map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::delivery::network;

    #[test]
    fn a_panic_in_a_background_task_stops_the_agent() {
        let (shutdown, mut requests) = Shutdown::new().unwrap();
        shutdown.request_on_panic();
        network::runtime()
            .unwrap()
            .spawn(async { panic!("on purpose") });
        requests
            .set_read_timeout(Some(network::tests::PATIENCE))
            .unwrap();
        requests.read_exact(&mut [0]).unwrap();
        assert!(shutdown.failed_thread().is_some());
    }
}
