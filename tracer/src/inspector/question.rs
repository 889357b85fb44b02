//! What the agent can ask an inspector, and how the inspector replies.

use std::any::type_name;
use std::marker::PhantomData;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::wire::{self, Kind, MAX_ANSWER_BYTES, MAX_MESSAGE_BYTES};
use crate::event::Lost;

/// A read of one workload's files or memory. Its `Handler` must be in the list in `commands/inspect`.
pub trait Question: Serialize + DeserializeOwned {
    /// A question can have any number of answers.
    type Answer: Serialize + DeserializeOwned + Send + 'static;

    /// An inspector that takes longer has hung, and is killed.
    const TIME_LIMIT: Duration = Duration::from_secs(5);
    /// A long question has a pool of inspectors apart, so that no kill's details wait for it, and is
    /// not cut short when others wait.
    const IS_LONG: bool = false;
    /// What a `loss` event counts a question as, if it goes unanswered.
    const LOSS: Lost = Lost::Details;

    /// Runs in the inspector. `None` only says that there is nothing more to find.
    fn answer(self, reply: &mut Reply<Self::Answer>) -> Option<()>;
}

/// Sends answers as they are found, so that those from before a hang are not lost with it.
pub struct Reply<'a, A> {
    socket: BorrowedFd<'a>,
    bytes_left: usize,
    /// The `O_PATH` handle that came with the question.
    pub handle: Option<OwnedFd>,
    answer: PhantomData<A>,
}

impl<A: Serialize> Reply<'_, A> {
    /// `None` if there is no room for it, or nobody to take it.
    pub fn send(&mut self, answer: &A) -> Option<()> {
        self.send_with_handle(answer, None)
    }

    pub fn send_with_handle(&mut self, answer: &A, handle: Option<BorrowedFd>) -> Option<()> {
        self.send_json(&serde_json::to_vec(answer).ok()?, handle)
    }

    /// Sends many small answers in a few messages.
    pub fn send_all(&mut self, answers: impl IntoIterator<Item = A>) -> Option<()> {
        let mut batch = Vec::new();
        for answer in answers {
            serde_json::to_writer(&mut batch, &answer).ok()?;
            batch.push(b'\n');
            if batch.len() >= MAX_MESSAGE_BYTES / 8 {
                self.send_json(&std::mem::take(&mut batch), None)?;
            }
        }
        self.send_json(&batch, None)
    }

    fn send_json(&mut self, json: &[u8], handle: Option<BorrowedFd>) -> Option<()> {
        let bytes_left = self.bytes_left.checked_sub(json.len());
        self.bytes_left = bytes_left.filter(|_| json.len() <= MAX_MESSAGE_BYTES)?;
        wire::send(self.socket, Kind::ANSWERS, json, handle).ok()
    }
}

/// Answers the questions of one type. Both processes run the same binary, so they agree on its name.
pub struct Handler {
    pub(super) name: &'static str,
    pub(super) answer: fn(&[u8], BorrowedFd, Option<OwnedFd>) -> serde_json::Result<()>,
}

impl Handler {
    pub fn of<Q: Question>() -> Self {
        Self {
            name: type_name::<Q>(),
            answer: |json, socket, handle| {
                serde_json::from_slice::<Q>(json)?.answer(&mut Reply {
                    socket,
                    bytes_left: MAX_ANSWER_BYTES,
                    handle,
                    answer: PhantomData,
                });
                Ok(())
            },
        }
    }
}

/// The body of the message that asks it.
pub(super) fn encode<Q: Question>(question: &Q) -> Option<Vec<u8>> {
    let mut body = format!("{}\n", type_name::<Q>()).into_bytes();
    serde_json::to_writer(&mut body, question).ok()?;
    (body.len() <= MAX_MESSAGE_BYTES).then_some(body)
}
