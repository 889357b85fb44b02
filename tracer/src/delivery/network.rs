//! What all that talks to a network shares. It runs on one thread, which is started only when a
//! flag needs it, so that nothing on the way of a kill ever waits for a peer.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;
use std::{future, io};

use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::host;

/// The one runtime. The first call starts it.
pub fn runtime() -> io::Result<Handle> {
    static RUNNING: Mutex<Option<Handle>> = Mutex::new(None);
    let mut running = RUNNING.lock();
    if let Some(handle) = &*running {
        return Ok(handle.clone());
    }
    // Only name lookups, and one read of the history, block.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(4)
        .build()?;
    let handle = runtime.handle().clone();
    host::spawn("network", move || runtime.block_on(future::pending::<()>()))?;
    Ok(running.insert(handle).clone())
}

/// A time between the two, at random.
pub fn spread(least: Duration, most: Duration) -> Duration {
    let random = RandomState::new().hash_one(0) as f64 / u64::MAX as f64;
    least + most.saturating_sub(least).mul_f64(random)
}

/// Waits that double, spread at random so that a fleet does not retry in step.
pub struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(Duration::from_secs(1))
    }
}

impl Backoff {
    pub const LONGEST: Duration = Duration::from_secs(30);

    pub fn next_wait(&mut self) -> Duration {
        let wait = spread(self.0 / 2, self.0);
        self.0 = (self.0 * 2).min(Self::LONGEST);
        wait
    }
}

#[cfg(test)]
pub mod tests {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::{SocketAddr, TcpListener};
    use std::sync::mpsc::{self, Receiver};
    use std::thread;

    use super::*;

    pub const PATIENCE: Duration = Duration::from_mins(1);

    /// A status with any headers, and a body.
    type Answer = (&'static str, Vec<u8>);
    /// The head and the body of each request that was answered.
    type Requests = Receiver<(String, Vec<u8>)>;

    /// A server with one answer for each request.
    pub fn serve<const N: usize>(answers: [Answer; N]) -> (SocketAddr, Requests) {
        let mut answers = answers.into_iter();
        serve_with(N, move |_| answers.next())
    }

    /// A server that takes so many requests, and answers each by its body or hangs up.
    pub fn serve_with(
        requests: usize,
        mut answer: impl FnMut(&str) -> Option<Answer> + Send + 'static,
    ) -> (SocketAddr, Requests) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, (sender, answered)) = (listener.local_addr().unwrap(), mpsc::channel());
        thread::spawn(move || {
            for stream in listener.incoming().take(requests) {
                let mut stream = BufReader::new(stream.unwrap());
                let mut head = String::new();
                while stream.read_line(&mut head).unwrap() > 2 {}
                let length = head
                    .lines()
                    .find_map(|line| line.strip_prefix("content-length: "));
                let mut body = vec![0; length.map_or(0, |digits| digits.parse().unwrap())];
                stream.read_exact(&mut body).unwrap();
                let Some((status, answer)) = answer(&String::from_utf8_lossy(&body)) else {
                    continue;
                };
                let start = format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n");
                stream
                    .get_mut()
                    .write_all(&[start.into(), answer].concat())
                    .unwrap();
                let _ = sender.send((head, body));
            }
        });
        (address, answered)
    }

    #[test]
    fn waits_double_up_to_a_bound() {
        let mut backoff = Backoff::default();
        for most in [1, 2, 4, 8, 16, 30, 30].map(Duration::from_secs) {
            assert!((most / 2..=most).contains(&backoff.next_wait()));
        }
    }
}
