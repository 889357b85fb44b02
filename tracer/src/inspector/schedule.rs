//! Whose question an inspector takes next, and whose is refused. All times are uptimes.
//!
//! A workload has one inspector at a time, and a quarter of its time in the long run. So a workload
//! whose files are slow or hang costs itself its answers, and no other workload any.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use crate::incident::QuotaKey;

/// While one waits for a workload's files, the other serves all other workloads.
pub const INSPECTORS: usize = 2;
const MAX_WAITING: usize = 1024;
const MAX_WAITING_PER_SHARE: usize = 128;
/// Each second of an inspector's time is paid off in this many.
const PAYOFF: u32 = 4;
const MAX_DEBT: Duration = Duration::from_secs(30);
/// After its first failure a workload is not read for this long, and twice as long after each more.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(10);
/// The agent checks on a question many times a second. In a longer gap than this it was itself stopped.
const LONGEST_GAP: Duration = Duration::from_secs(1);

pub struct Schedule<T> {
    waiting: VecDeque<(QuotaKey, T)>,
    accounts: HashMap<QuotaKey, Account>,
}

#[derive(Default)]
struct Account {
    /// When the time that it has used will be paid off.
    in_debt_until: Duration,
    busy_since: Option<Duration>,
    last_checked: Duration,
    /// The length and the end of the pause after its latest failure.
    pause: Option<(Duration, Duration)>,
}

impl Account {
    fn is_barred(&self, now: Duration) -> bool {
        self.in_debt_until > now + MAX_DEBT || self.pause.is_some_and(|(_, end)| now < end)
    }

    fn is_settled(&self, now: Duration) -> bool {
        self.in_debt_until <= now
            && self.busy_since.is_none()
            && self.pause.is_none_or(|(_, end)| end + LONGEST_PAUSE <= now)
    }
}

impl<T> Default for Schedule<T> {
    fn default() -> Self {
        Self {
            waiting: VecDeque::new(),
            accounts: HashMap::new(),
        }
    }
}

impl<T> Schedule<T> {
    pub fn admits(&self, share: QuotaKey, now: Duration) -> bool {
        let own = self.waiting.iter().filter(|(other, _)| *other == share);
        self.waiting.len() < MAX_WAITING
            && own.count() < MAX_WAITING_PER_SHARE
            && !self
                .accounts
                .get(&share)
                .is_some_and(|account| account.is_barred(now))
    }

    /// When the workload's earlier question began, if a new one would have to wait for it. A question
    /// that a free inspector has yet to pick up counts as begun now.
    pub fn behind_since(&self, share: QuotaKey, now: Duration) -> Option<Duration> {
        self.busy_since(share).or_else(|| {
            let busy = self
                .accounts
                .values()
                .filter_map(|account| account.busy_since);
            let has_question = self.waiting.iter().any(|(other, _)| *other == share);
            (has_question && busy.count() < INSPECTORS).then_some(now)
        })
    }

    fn busy_since(&self, share: QuotaKey) -> Option<Duration> {
        self.accounts.get(&share)?.busy_since
    }

    pub fn add(&mut self, share: QuotaKey, question: T) {
        self.waiting.push_back((share, question));
    }

    pub fn take_all(&mut self) -> VecDeque<(QuotaKey, T)> {
        std::mem::take(&mut self.waiting)
    }

    pub fn has_next(&self) -> bool {
        self.next_index().is_some()
    }

    /// The oldest question of the workload that has had the least time lately.
    fn next_index(&self) -> Option<usize> {
        let shares = self.waiting.iter().map(|(share, _)| *share).enumerate();
        let free = shares.filter(|&(_, share)| self.busy_since(share).is_none());
        let debt = |share| {
            self.accounts
                .get(&share)
                .map(|account| account.in_debt_until)
        };
        free.min_by_key(|&(_, share)| debt(share))
            .map(|(index, _)| index)
    }

    /// The workload is busy until `finish`.
    pub fn begin_next(&mut self, now: Duration) -> Option<(QuotaKey, T)> {
        let (share, question) = self.waiting.remove(self.next_index()?)?;
        let account = self.accounts.entry(share).or_default();
        (account.busy_since, account.last_checked) = (Some(now), now);
        Some((share, question))
    }

    /// How long the workload's question has taken so far, less the time in which the agent stood still.
    pub fn check(&mut self, share: QuotaKey, now: Duration) -> Duration {
        let account = self.accounts.entry(share).or_default();
        let gap = now.saturating_sub(std::mem::replace(&mut account.last_checked, now));
        account.busy_since = (account.busy_since).map(|it| it + gap.saturating_sub(LONGEST_GAP));
        now.saturating_sub(account.busy_since.unwrap_or(now))
    }

    /// Returns the workload's waiting questions, if it may ask none for now.
    pub fn finish(&mut self, share: QuotaKey, has_failed: bool, now: Duration) -> Vec<T> {
        self.check(share, now);
        self.accounts.retain(|_, account| !account.is_settled(now));
        let account = self.accounts.entry(share).or_default();
        let began = account.busy_since.take().unwrap_or(now);
        if share != QuotaKey::AGENT {
            account.in_debt_until =
                account.in_debt_until.max(began) + now.saturating_sub(began) * PAYOFF;
        }
        if has_failed {
            let length =
                (account.pause).map_or(FIRST_PAUSE, |(last, _)| LONGEST_PAUSE.min(2 * last));
            account.pause = Some((length, now + length));
        }
        if !account.is_barred(now) {
            return Vec::new();
        }
        let (own, others): (VecDeque<_>, _) = self
            .waiting
            .drain(..)
            .partition(|(other, _)| *other == share);
        self.waiting = others;
        own.into_iter().map(|(_, question)| question).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    /// The seconds at which a workload that always has a question is read, if each read takes one.
    fn reads(seconds: u64, has_failed: bool) -> Vec<u64> {
        let (mut schedule, share) = (Schedule::default(), QuotaKey::of(&"pod"));
        let is_read = |&second: &u64| {
            schedule.admits(share, at(second)) && {
                schedule.add(share, ());
                schedule.begin_next(at(second));
                schedule
                    .finish(share, has_failed, at(second + 1))
                    .is_empty()
            }
        };
        (0..seconds).filter(is_read).collect()
    }

    #[test]
    fn a_workload_gets_a_quarter_of_the_time_in_the_long_run() {
        assert!((250..260).contains(&reads(1000, false).len()));
    }

    #[test]
    fn each_failure_doubles_the_pause() {
        assert_eq!(reads(60, true), [0, 3, 8, 17, 34]);
    }

    #[test]
    fn a_workload_does_not_pay_for_a_stop_of_the_agent() {
        let (mut schedule, share) = (Schedule::default(), QuotaKey::of(&"pod"));
        schedule.add(share, "in flight");
        schedule.add(share, "waiting");
        schedule.begin_next(at(0));
        let taken = [1, 2, 60].map(|second| schedule.check(share, at(second)));
        assert_eq!(taken, [1, 2, 3].map(at));
        assert_eq!(schedule.finish(share, false, at(120)), [""; 0]);
        assert!(schedule.admits(share, at(120)));
    }

    #[test]
    fn a_question_is_behind_one_that_is_about_to_begin() {
        let mut schedule = Schedule::default();
        let [pod, first, second] = [0, 1, 2].map(|n| QuotaKey::of(&n));
        schedule.add(pod, "functions");
        schedule.add(pod, "lines");
        assert_eq!(schedule.behind_since(pod, at(1)), Some(at(1)));
        assert_eq!(schedule.behind_since(first, at(1)), None);
        schedule.begin_next(at(1));
        assert_eq!(schedule.behind_since(pod, at(2)), Some(at(1)));
        schedule.finish(pod, false, at(2));
        assert_eq!(schedule.behind_since(pod, at(2)), Some(at(2)));

        // With every inspector taken, the wait is not the workload's own doing.
        for other in [first, second] {
            schedule.add(other, "hangs");
            schedule.begin_next(at(2));
        }
        assert_eq!(schedule.behind_since(pod, at(2)), None);
    }

    #[test]
    fn a_busy_workload_is_passed_and_loses_only_its_own_questions() {
        let (mut schedule, [stuck, healthy]) =
            (Schedule::default(), [1, 2].map(|n| QuotaKey::of(&n)));
        while schedule.admits(stuck, at(0)) {
            schedule.add(stuck, "stuck");
        }
        assert!(schedule.admits(healthy, at(0)));
        schedule.add(healthy, "first");
        schedule.add(healthy, "second");
        let begun = [(); 3].map(|()| schedule.begin_next(at(0)).map(|(_, question)| question));
        assert_eq!(begun, [Some("stuck"), Some("first"), None]);
        assert_eq!(schedule.finish(healthy, false, at(0)), [""; 0]);
        assert_eq!(
            [stuck, healthy].map(|share| schedule.busy_since(share)),
            [Some(at(0)), None]
        );
        assert_eq!(
            schedule.finish(stuck, true, at(5)),
            ["stuck"; MAX_WAITING_PER_SHARE - 1]
        );
        assert_eq!(schedule.begin_next(at(5)), Some((healthy, "second")));
    }
}
