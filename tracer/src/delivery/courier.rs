//! Delivers posts in their order, except that one which keeps failing lets later ones pass.

use std::collections::VecDeque;

use bytes::Bytes;
use tokio::time::{Instant, sleep, timeout_at};

use super::http::{Outcome, Poster};
use super::network::Backoff;

/// A post is given up when it has failed this often, and so many of those times were just after the
/// receiver had taken another. A receiver that fails for everything loses none until the queue is
/// full. Then old posts give way, since the receiver might take a new one.
const MAX_FAILURES: u32 = 5;
const MAX_FAILURES_ALONE: u32 = 2;

pub trait Post {
    fn body(&self) -> Bytes;

    /// Whether a later post has found no room in the queue.
    fn is_in_the_way(&self) -> bool;

    /// `answer` is `None` if the receiver will never take it.
    fn finish(self, answer: Option<Bytes>, poster: &mut Poster);
}

struct Attempt<P> {
    post: P,
    failures: u32,
    failures_alone: u32,
}

/// `next` gives the next new post, and must lose none if it is cancelled.
pub async fn deliver<P: Post, F: Future<Output = P>>(mut poster: Poster, next: impl Fn() -> F) {
    let (mut set_aside, mut backoff) = (VecDeque::<Attempt<P>>::new(), Backoff::default());
    let (mut retry_at, mut has_just_worked) = (Instant::now(), false);
    loop {
        let new = if set_aside.is_empty() {
            Some(next().await)
        } else if has_just_worked {
            None
        } else {
            timeout_at(retry_at, next()).await.ok()
        };
        let new = new.map(|post| Attempt {
            post,
            failures: 0,
            failures_alone: 0,
        });
        let is_retry = new.is_none();
        let Some(mut attempt) = new.or_else(|| set_aside.pop_front()) else {
            continue;
        };
        let outcome = post_when_there(&mut poster, &attempt.post.body(), &mut backoff).await;
        let is_alone = std::mem::replace(
            &mut has_just_worked,
            matches!(outcome, Outcome::Accepted(_)),
        );
        match outcome {
            Outcome::Accepted(answer) => {
                backoff = Backoff::default();
                attempt.post.finish(Some(answer), &mut poster);
            }
            Outcome::Refused => attempt.post.finish(None, &mut poster),
            Outcome::Failed | Outcome::Away(_) => {
                attempt.failures = attempt.failures.saturating_add(1);
                attempt.failures_alone += u32::from(is_retry && is_alone);
                if is_retry || set_aside.is_empty() {
                    retry_at = Instant::now() + backoff.next_wait();
                }
                let is_at_fault = attempt.failures >= MAX_FAILURES
                    && attempt.failures_alone >= MAX_FAILURES_ALONE
                    && is_alone;
                if is_at_fault || is_retry && attempt.post.is_in_the_way() {
                    attempt.post.finish(None, &mut poster);
                } else {
                    set_aside.push_back(attempt);
                }
            }
        }
    }
}

/// While the receiver is away, no other post would get through either.
async fn post_when_there(poster: &mut Poster, body: &Bytes, backoff: &mut Backoff) -> Outcome {
    loop {
        match poster.post(body.clone()).await {
            Outcome::Away(wait) => sleep(wait.max(backoff.next_wait())).await,
            outcome => return outcome,
        }
    }
}
