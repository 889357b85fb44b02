//! Keeps the inspectors running, each under a thread that passes it the questions of the schedule.

use std::os::fd::OwnedFd;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;
use std::{process, thread};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::child::{Inspector, TakeAnswers};
use super::pending::Pending;
use super::question::{Question, encode};
use super::schedule::{INSPECTORS, Schedule};
use crate::host;
use crate::incident::QuotaKey;

/// When all inspectors are busy and a question waits, each has this long before it is killed.
const TIME_LIMIT_WHEN_BUSY: Duration = Duration::from_secs(1);
/// With this many that have not died of their SIGKILL, no more are started.
const MAX_LEFT_BEHIND: usize = 16;
const RESTART_WAIT: Duration = Duration::from_secs(1);

static POOL: LazyLock<Arc<Pool>> = LazyLock::new(Pool::start);
/// It starts with its first question, which on many machines never comes.
static POOL_FOR_LONG_QUESTIONS: LazyLock<Arc<Pool>> = LazyLock::new(Pool::start);

fn pool_for<Q: Question>() -> &'static Pool {
    if Q::IS_LONG {
        &POOL_FOR_LONG_QUESTIONS
    } else {
        &POOL
    }
}

#[derive(Default)]
pub(super) struct Pool {
    state: Mutex<PoolState>,
    has_question: Condvar,
}

#[derive(Default)]
struct PoolState {
    schedule: Schedule<Job>,
    idle: usize,
    /// How many of the threads have failed to start an inspector.
    missing: usize,
    /// The inspectors that were killed and have not exited, each with the workload that it was reading.
    left_behind: Vec<(QuotaKey, process::Child)>,
}

impl PoolState {
    /// One workload never has two inspectors left behind.
    fn admits(&self, share: QuotaKey, now: Duration) -> bool {
        self.missing < INSPECTORS
            && self.left_behind.iter().all(|(other, _)| *other != share)
            && self.schedule.admits(share, now)
    }
}

struct Job {
    question: Vec<u8>,
    handle: Option<Arc<OwnedFd>>,
    time_limit: Duration,
    is_long: bool,
    take_answers: Box<TakeAnswers>,
    pending: Pending,
}

/// A job that is dropped anywhere short of its last answer is counted, and its asker is woken.
impl Drop for Job {
    fn drop(&mut self) {
        self.pending.give_up();
    }
}

/// Starts the inspectors ahead of the first question. By the time of a kill, memory may be too short.
pub fn start() {
    LazyLock::force(&POOL);
}

/// Whether a question on behalf of this workload would be taken now.
pub fn admits(share: QuotaKey) -> bool {
    POOL.lock().admits(share, host::uptime())
}

/// Asks on behalf of a workload, and does not wait. `take` gets each answer, on another thread and
/// however late it comes, and must not block.
pub fn ask<Q: Question>(
    share: QuotaKey,
    question: &Q,
    mut take: impl FnMut(Q::Answer) + Send + 'static,
) -> Pending {
    ask_with_handle(share, question, None, move |answer, _| take(answer))
}

/// The same for a question or an answer that comes with an `O_PATH` handle.
pub fn ask_with_handle<Q: Question>(
    share: QuotaKey,
    question: &Q,
    handle: Option<Arc<OwnedFd>>,
    take: impl FnMut(Q::Answer, Option<OwnedFd>) + Send + 'static,
) -> Pending {
    pool_for::<Q>().ask(share, question, handle, take)
}

/// The answers that come within `wait`. The questions that are still open then count as lost.
pub fn gather<Q: Question>(
    wait: Duration,
    questions: impl IntoIterator<Item = (QuotaKey, Q)>,
) -> Vec<Q::Answer> {
    pool_for::<Q>().gather(wait, questions)
}

impl Pool {
    pub(super) fn start() -> Arc<Self> {
        let pool = Arc::new(Self::default());
        for _ in 0..INSPECTORS {
            let pool = pool.clone();
            if let Err(error) = host::spawn("inspector", move || pool.keep_one_running()) {
                log::warn!("can't start a thread for an inspector: {error}");
            }
        }
        pool
    }

    fn lock(&self) -> MutexGuard<'_, PoolState> {
        let mut state = self.state.lock();
        (state.left_behind).retain_mut(|(_, child)| matches!(child.try_wait(), Ok(None)));
        state
    }

    pub(super) fn ask<Q: Question>(
        &self,
        share: QuotaKey,
        question: &Q,
        handle: Option<Arc<OwnedFd>>,
        mut take: impl FnMut(Q::Answer, Option<OwnedFd>) + Send + 'static,
    ) -> Pending {
        let mut pending = Pending::new(Q::LOSS);
        let Some(question) = encode(question) else {
            pending.give_up();
            return pending;
        };
        let job = Job {
            question,
            handle,
            time_limit: Q::TIME_LIMIT,
            is_long: Q::IS_LONG,
            take_answers: Box::new(move |json, mut handle| {
                let mut answers = serde_json::Deserializer::from_slice(json).into_iter();
                answers.try_for_each(|answer| answer.map(|answer| take(answer, handle.take())))
            }),
            pending: pending.clone(),
        };
        let (mut state, now) = (self.lock(), host::uptime());
        if state.admits(share, now) {
            pending.behind_since = state.schedule.behind_since(share, now);
            state.schedule.add(share, job);
            self.has_question.notify_one();
        }
        pending
    }

    pub(super) fn gather<Q: Question>(
        &self,
        wait: Duration,
        questions: impl IntoIterator<Item = (QuotaKey, Q)>,
    ) -> Vec<Q::Answer> {
        let (deadline, (sender, answers)) = (host::uptime() + wait, mpsc::channel());
        let ask = |(share, question)| {
            let sender = sender.clone();
            self.ask(share, &question, None, move |answer, _| {
                drop(sender.send(answer));
            })
        };
        for pending in questions.into_iter().map(ask).collect::<Vec<_>>() {
            pending.wait_until(deadline);
            pending.give_up();
        }
        answers.try_iter().collect()
    }

    fn keep_one_running(&self) -> ! {
        let mut has_warned = false;
        loop {
            let started = if self.lock().left_behind.len() < MAX_LEFT_BEHIND {
                Inspector::start()
            } else {
                Err(anyhow::anyhow!(
                    "{MAX_LEFT_BEHIND} earlier ones are stuck in workloads' files"
                ))
            };
            match started {
                Ok(inspector) => self.work_with(inspector),
                Err(error) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        log::warn!(
                            "can't start an inspector, so events may lack details: {error:#}"
                        );
                    }
                    self.do_without();
                }
            }
        }
    }

    /// With no inspector at all, a question would hold its file and its asker for nothing.
    fn do_without(&self) {
        let mut state = self.lock();
        state.missing += 1;
        let refused = (state.missing == INSPECTORS).then(|| state.schedule.take_all());
        drop(state);
        drop(refused);
        thread::sleep(RESTART_WAIT);
        self.lock().missing -= 1;
    }

    /// Returns when the inspector has hung or died.
    fn work_with(&self, mut inspector: Inspector) {
        while let Some((share, mut job)) = self.next_job(&inspector) {
            let may_go_on = || {
                let mut state = self.lock();
                let taken = state.schedule.check(share, host::uptime());
                let is_needed = !job.is_long && state.idle == 0 && state.schedule.has_next();
                taken < job.time_limit && (taken < TIME_LIMIT_WHEN_BUSY || !is_needed)
            };
            let outcome = if job.pending.is_open() {
                inspector.ask(
                    &job.question,
                    job.handle.take(),
                    &mut *job.take_answers,
                    may_go_on,
                )
            } else {
                Ok(())
            };
            // They are dropped once the lock is free, since a job may hold a file.
            let _refused = (self.lock().schedule).finish(share, outcome.is_err(), host::uptime());
            if let Err(error) = outcome {
                log::debug!("an inspector is replaced, since {error:#}");
                self.lock().left_behind.push((share, inspector.kill()));
                return;
            }
            job.pending.note_answered();
        }
        // It died between questions, so no workload is to blame, and nothing keeps it from exiting.
        let _ = inspector.kill().wait();
    }

    /// `None` if the inspector has died meanwhile.
    fn next_job(&self, inspector: &Inspector) -> Option<(QuotaKey, Job)> {
        let mut state = self.lock();
        state.idle += 1;
        (self.has_question).wait_while(&mut state, |state| !state.schedule.has_next());
        state.idle -= 1;
        let job = (!inspector.has_died()).then(|| state.schedule.begin_next(host::uptime()));
        if state.schedule.has_next() {
            self.has_question.notify_one();
        }
        job?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inspector::tests::Misbehave;

    #[test]
    fn with_no_inspector_no_question_keeps_its_file() {
        let (pool, share) = (Pool::default(), QuotaKey::of(&"pod"));
        let handle = Arc::new(OwnedFd::from(tempfile::tempfile().unwrap()));
        let pending = pool.ask(share, &Misbehave::Not, Some(handle.clone()), |_, _| {});
        pool.lock().missing = INSPECTORS - 1;
        pool.do_without();
        assert!(!pending.is_open() && Arc::strong_count(&handle) == 1);
        pool.lock().missing = INSPECTORS;
        assert!(!pool.ask(share, &Misbehave::Not, None, |_, _| {}).is_open());
    }
}
