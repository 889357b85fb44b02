//! The agent's side of one inspector process.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{self, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags};

use super::confine::COMM;
use super::wire::{self, Kind, MAX_ANSWER_BYTES};
use crate::incident::Process;

/// The hidden command that runs an inspector.
pub const INSPECT: &str = "inspect";
/// On a node that is short of memory, starting a process takes long.
const START_WAIT: Duration = Duration::from_secs(30);
/// How often a wait for an answer asks whether it should go on.
const POLL: Duration = Duration::from_millis(100);

/// Takes the JSON of some answers, and the handle that came with them.
pub type TakeAnswers = dyn FnMut(&[u8], Option<OwnedFd>) -> serde_json::Result<()> + Send;

pub struct Inspector {
    process: process::Child,
    socket: OwnedFd,
    buffer: Vec<u8>,
}

impl Inspector {
    /// Returns once it is confined. It ends when the thread that has started it does.
    pub fn start() -> Result<Self> {
        let (socket, its_socket) = wire::socket_pair()?;
        let process = Command::new("/proc/self/exe")
            .arg0(COMM.to_str()?)
            .arg(INSPECT)
            .env_clear()
            .stdin(its_socket)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Ctrl-C is for the agent, which still has events to finish.
            .process_group(0)
            .spawn()?;
        let mut inspector = Self {
            process,
            socket,
            buffer: wire::buffer(),
        };
        match inspector.wait_until_confined() {
            Ok(()) => Ok(inspector),
            Err(error) => {
                inspector.kill().wait()?;
                Err(error)
            }
        }
    }

    fn wait_until_confined(&mut self) -> Result<()> {
        ensure!(self.has_message_within(START_WAIT), "it took too long");
        let message = wire::receive(self.socket.as_fd(), &mut self.buffer).context("it exited")?;
        ensure!(
            message.body.is_empty(),
            "{}",
            String::from_utf8_lossy(message.body)
        );
        Ok(())
    }

    /// Between questions it sends nothing, so only its end makes the socket readable.
    pub fn has_died(&self) -> bool {
        self.has_message_within(Duration::ZERO)
    }

    /// After an error, the inspector must be killed.
    pub fn ask(
        &mut self,
        question: &[u8],
        handle: Option<Arc<OwnedFd>>,
        take_answers: &mut TakeAnswers,
        may_go_on: impl Fn() -> bool,
    ) -> Result<()> {
        // The last close of a file can block, as when it ends a container's filesystem. The handle
        // goes ahead in a message of its own, so that ours is closed before the inspector's can be.
        if let Some(handle) = handle {
            wire::send(self.socket.as_fd(), Kind::HANDLE, &[], Some(handle.as_fd()))?;
        }
        wire::send(self.socket.as_fd(), Kind::QUESTION, question, None)?;
        let mut bytes = 0;
        loop {
            if self.has_message_within(POLL) {
                let message =
                    wire::receive(self.socket.as_fd(), &mut self.buffer).context("it died")?;
                bytes += message.body.len();
                match message.kind {
                    Kind::END => return Ok(()),
                    Kind::ANSWERS if bytes <= MAX_ANSWER_BYTES => {
                        take_answers(message.body, message.handle)?;
                    }
                    _ => bail!("it sent what it must not"),
                }
            }
            // The agent itself may have been stopped meanwhile, with the answers waiting for it.
            ensure!(
                may_go_on() || self.has_message_within(Duration::ZERO),
                "it took too long"
            );
        }
    }

    /// The process may outlast this: in some calls to a FUSE server it takes no signal.
    pub fn kill(mut self) -> process::Child {
        // It fails only if the process has been waited for.
        let _ = self.process.kill();
        self.process
    }

    fn has_message_within(&self, wait: Duration) -> bool {
        let (mut watched, timeout) = (
            [PollFd::new(&self.socket, PollFlags::IN)],
            wait.try_into().ok(),
        );
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, timeout.as_ref())) != Ok(0)
    }
}

/// Starts an inspector, and ends it.
pub fn check() -> Result<()> {
    Inspector::start()?.kill().wait()?;
    Ok(())
}

/// Whether it is one of this agent's inspectors, whose deaths are no events.
pub fn is_own(process: &Process) -> bool {
    process.facts.comm.as_deref() == COMM.to_str().ok() && process.parent_pid == Some(process::id())
}
