//! Delivers to users' files, through children that run as the users. Nothing waits for a child, and
//! one user's hung filesystem holds up nobody else.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};

use super::errand::{ERRAND, Errand, Parcel};
use crate::event::{Loss, Lost};
use crate::incident::Account;
use crate::net;

const MAX_IN_CHANNEL: usize = 512;
/// What may wait for one user, and for all.
const MAX_BYTES: (usize, usize) = (256 << 10, 2 << 20);
/// Their complaints must fit in a pipe, which is only read at the end.
const MAX_PARCELS_A_TRIP: usize = 64;
const MAX_TRIPS: usize = 16;
const DEADLINE: Duration = Duration::from_secs(30);
const POLL: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(1));
const QUIET_AFTER_WARNING: Duration = Duration::from_mins(1);

pub struct Courier {
    what: Lost,
    sender: SyncSender<(Account, Parcel)>,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    owed: AtomicU64,
    lost: AtomicU64,
}

impl Courier {
    pub fn start(what: Lost) -> io::Result<Self> {
        let (sender, receiver) = mpsc::sync_channel(MAX_IN_CHANNEL);
        let counts = Arc::<Counts>::default();
        let depot = Depot {
            what: what.clone(),
            counts: Arc::clone(&counts),
            waiting: VecDeque::new(),
            trips: Vec::new(),
            warned: None,
        };
        thread::Builder::new()
            .name("courier".into())
            .spawn(move || depot.run(&receiver))?;
        Ok(Self {
            what,
            sender,
            counts,
        })
    }

    pub fn send(&self, account: &Account, parcel: Parcel) {
        self.counts.owed.fetch_add(1, Relaxed);
        if self.sender.try_send((account.clone(), parcel)).is_err() {
            self.counts.settle(1, 1);
        }
    }

    pub fn take_loss(&self, is_last_chance: bool) -> Option<Loss> {
        let owed = is_last_chance.then(|| net::flush(|| self.counts.owed.load(Relaxed)));
        let count = owed.unwrap_or(0) + self.counts.lost.swap(0, Relaxed);
        (count > 0).then(|| Loss {
            what: self.what.clone(),
            count,
        })
    }
}

impl Counts {
    fn settle(&self, parcels: usize, lost: usize) {
        self.lost.fetch_add(lost as u64, Relaxed);
        self.owed.fetch_sub(parcels as u64, Relaxed);
    }
}

struct Depot {
    what: Lost,
    counts: Arc<Counts>,
    waiting: VecDeque<(Account, Parcel)>,
    /// At most one for each user, so that a file has one writer.
    trips: Vec<Trip>,
    warned: Option<Instant>,
}

struct Trip {
    uid: u32,
    child: Child,
    started: Instant,
    /// 0 once it has been given up, and only has yet to exit.
    parcels: usize,
}

impl Depot {
    fn run(mut self, receiver: &Receiver<(Account, Parcel)>) {
        loop {
            let youngest = self.trips.iter().map(|it| it.started.elapsed()).min();
            let wait = youngest.map_or(Duration::MAX, |age| (age / 4).clamp(POLL.0, POLL.1));
            match receiver.recv_timeout(wait) {
                Ok((account, parcel)) => self.accept(account, parcel),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            for mut trip in std::mem::take(&mut self.trips) {
                if !self.is_over(&mut trip) {
                    self.trips.push(trip);
                }
            }
            while let Some(errand) = self.next_errand() {
                let (uid, parcels) = (errand.account.uid, errand.parcels.len());
                match spawn(&errand) {
                    Ok(child) => self.trips.push(Trip {
                        uid,
                        child,
                        started: Instant::now(),
                        parcels,
                    }),
                    Err(error) => self.settle(uid, parcels, parcels, &error.to_string()),
                }
            }
        }
    }

    fn accept(&mut self, account: Account, parcel: Parcel) {
        let (mut own, mut all) = (0, 0);
        for (other, parcel) in &self.waiting {
            all += parcel.text.len();
            own += parcel.text.len() * usize::from(other.uid == account.uid);
        }
        if own < MAX_BYTES.0 && all < MAX_BYTES.1 {
            self.waiting.push_back((account, parcel));
        } else {
            self.settle(account.uid, 1, 1, "too much is waiting");
        }
    }

    fn next_errand(&mut self) -> Option<Errand> {
        let is_free = |it: &&Account| self.trips.iter().all(|trip| trip.uid != it.uid);
        let account = self.waiting.iter().map(|it| &it.0).find(is_free);
        let account = account.filter(|_| self.trips.len() < MAX_TRIPS)?.clone();
        let mut parcels = Vec::new();
        for (other, parcel) in std::mem::take(&mut self.waiting) {
            if other == account && parcels.len() < MAX_PARCELS_A_TRIP {
                parcels.push(parcel);
            } else {
                self.waiting.push_back((other, parcel));
            }
        }
        Some(Errand { account, parcels })
    }

    fn is_over(&mut self, trip: &mut Trip) -> bool {
        let Some(status) = trip.child.try_wait().transpose() else {
            if trip.parcels > 0 && trip.started.elapsed() >= DEADLINE {
                // One that no signal can end keeps its place, so that they don't pile up.
                let _ = trip.child.kill();
                let parcels = std::mem::take(&mut trip.parcels);
                self.settle(trip.uid, parcels, parcels, "the filesystem does not answer");
            }
            return false;
        };
        let complaints = read_all(trip.child.stdout.take()) + &read_all(trip.child.stderr.take());
        let lost = if status.is_ok_and(|it| it.success()) {
            complaints.lines().count().min(trip.parcels)
        } else {
            trip.parcels
        };
        let reason = complaints.lines().next().unwrap_or("the writer was killed");
        self.settle(trip.uid, trip.parcels, lost, reason);
        true
    }

    fn settle(&mut self, uid: u32, parcels: usize, lost: usize, reason: &str) {
        self.counts.settle(parcels, lost);
        if lost > 0
            && self
                .warned
                .is_none_or(|it| it.elapsed() >= QUIET_AFTER_WARNING)
        {
            self.warned = Some(Instant::now());
            let what = self.what.as_str().replace('_', " ");
            log::warn!("can't write the {what} of uid {uid}: {reason}");
        }
    }
}

fn spawn(errand: &Errand) -> io::Result<Child> {
    // Unlike a pipe, this is never full.
    let mut input = File::from(memfd_create(ERRAND, MemfdFlags::CLOEXEC)?);
    input.write_all(&serde_json::to_vec(errand)?)?;
    input.rewind()?;
    Command::new("/proc/self/exe")
        .arg(ERRAND)
        .env_clear()
        .current_dir("/")
        .stdin(input)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
}

fn read_all(pipe: Option<impl Read>) -> String {
    pipe.and_then(|it| io::read_to_string(it).ok())
        .unwrap_or_default()
}
