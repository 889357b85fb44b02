//! `oomwhy run`: runs one command and watches its memory, as closely as this process's privileges
//! allow.

mod cgroup;
mod exit_code;
mod observer;
mod printer;
mod process_group;
mod signals;
mod user;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags};

use self::cgroup::RunCgroup;
pub use self::cgroup::{CLEAN_UP, clean_up};
use self::observer::{Observer, Site};
use self::printer::Printer;
pub use self::process_group::{RECEIVE_SIGNALS, answer_for_signals};
use self::signals::Signals;
use self::user::SudoUser;
use crate::event::{Body, Event, Source, Step, Summary};
use crate::host::{self, Cgroup, Hierarchy, Host};
use crate::incident::{CmdlinePolicy, Incident, Process};
use crate::inspector;
use crate::pipeline::{Enricher, Feed, News, Pipeline, ProbeFeed};
use crate::platforms::Platforms;
use crate::render::Format;
use crate::sources::contents::{CommandWatch, ContentsReader, HeapWatches};
use crate::sources::probes::Attach;
use crate::sources::stacks::{Sampling, Stacks};
use crate::watcher::{Subject, Thresholds};

/// The command could not be started.
struct NotStarted(io::Error);

pub struct Run {
    /// The program, and its arguments.
    pub command: Vec<OsString>,
    pub output: Format,
    pub memory_max: Option<u64>,
    pub policy: CmdlinePolicy,
    pub attach: Attach,
    pub stacks: Sampling,
    pub reads_contents: bool,
}

impl Run {
    pub fn run(self) -> ExitCode {
        let mut words = self.command.iter();
        let program = words.next().cloned().unwrap_or_default();
        let mut command = Command::new(&program);
        command.args(words);
        match self.watch(command) {
            Ok(Ok(status)) => exit_code::pass_on(status),
            Ok(Err(NotStarted(error))) => {
                log::error!("can't run {}: {error}", program.display());
                exit_code::not_started(&error)
            }
            Err(error) => {
                log::error!("{error:#}");
                exit_code::OWN_FAILURE.into()
            }
        }
    }

    /// Prints each kill as it happens, and ends with a summary.
    fn watch(&self, mut command: Command) -> Result<Result<ExitStatus, NotStarted>> {
        let host = Host::new(None);
        let user = SudoUser::from_environment()?;
        let hierarchy = Hierarchy::find(&host.procfs);
        let home = hierarchy
            .as_ref()
            .and_then(|hierarchy| hierarchy.cgroup_of(&host.procfs, std::process::id()));
        let run_cgroup = self.make_cgroup(hierarchy.as_ref().zip(home.as_ref()))?;
        let platforms = Platforms::default();
        let mut enricher =
            Enricher::new(host.procfs.clone(), platforms.clone()).following_kernel_log();
        let mut feed = run_cgroup
            .as_ref()
            .and_then(|_| self.open_feed(platforms.clone()));
        let mut stacks = self.start_stacks(&host, run_cgroup.as_ref(), feed.as_ref())?;
        enricher.stacks.clone_from(&stacks);
        let (sender, warnings) = mpsc::channel();
        let contents = (self.reads_contents)
            .then(|| watch_contents(&host, &mut enricher, feed.as_ref(), sender));
        let heaps = enricher.heaps.clone();
        inspector::start();
        let samples = enricher.samples.clone();
        let printer = Printer::new(self.output, run_cgroup.as_ref().map(RunCgroup::name));
        let mut pipeline = Pipeline::new(
            host.clone(),
            enricher,
            self.policy,
            vec![Box::new(printer.clone())],
        );

        run_cgroup
            .iter()
            .try_for_each(|cgroup| cgroup.apply_to(&mut command))?;
        if let Some(user) = user {
            user.apply_to(&mut command);
        }
        let own = run_cgroup.as_ref().map(|made| made.cgroup.clone());
        let counted = own.clone().or(home);
        let kills_before = counted.as_ref().and_then(Cgroup::oom_kills);
        let mut signals = Signals::catch().context("can't handle signals")?;
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => return Ok(Err(NotStarted(error))),
        };

        let site = site(own.clone(), child.id(), counted, hierarchy);
        let mut observer = Observer::new(&host, samples, contents, site);
        let status = loop {
            observer.sample(child.id());
            if let Some((stacks, peak)) = stacks.as_mut().zip(observer.peak_working_set) {
                stacks.observe_usage(peak);
            }
            wait(&signals, feed.as_ref(), observer.next_sample)?;
            signals.pass_on(&child);
            let status = child.try_wait()?;
            let now = status.map_or_else(host::uptime, |_| Duration::MAX);
            if let Some(feed) = &mut feed {
                report_own_kills(feed, &mut pipeline, &printer, heaps.as_ref(), now);
            }
            if let Some((heaps, status)) = heaps.as_ref().zip(status) {
                heaps.end_command(status.into_raw(), host::uptime());
            }
            for warning in warnings.try_iter() {
                observer.drop_contents();
                pipeline.take(News::Incident(Box::new(warning)));
            }
            if let Some(status) = status {
                break status;
            }
        };

        let ended = host::uptime();
        let counted = observer.site.oom_kills_since(kills_before);
        let kills = match feed {
            // The kernel's count can have a victim twice, so it stands in only when the ring had no room.
            Some(_) if printer.victims() == 0 => counted.or(Some(0)),
            Some(_) => Some(printer.victims()),
            None => {
                if let Some(failure) = observer.inferred_failure(child.id(), status, counted, ended)
                {
                    pipeline.take(News::Incident(Box::new(failure)));
                }
                counted.and_then(|counted| own_kills(status, counted, own.is_some()))
            }
        };
        let mut summary = Summary {
            kills,
            peak_bytes: own.as_ref().and_then(Cgroup::peak),
            allocations: stacks.as_ref().and_then(Stacks::at_peak),
            exit_code: status.code(),
            exit_signal: status.signal(),
            ..observer.summary(ended, &platforms)
        };
        drop(run_cgroup);
        let source = complete(&mut summary, feed, own);
        let body = Body::Summary(Box::new(summary));
        printer.print(&Event::new(host.origin_at(ended), source, body));
        Ok(Ok(status))
    }

    fn make_cgroup(&self, home: Option<(&Hierarchy, &Cgroup)>) -> Result<Option<RunCgroup>> {
        let home = home.context("no memory cgroup of this process is mounted");
        match home.and_then(|(hierarchy, home)| RunCgroup::create(hierarchy, home, self.memory_max))
        {
            Ok(run_cgroup) => Ok(Some(run_cgroup)),
            Err(error) if self.memory_max.is_some() => anyhow::bail!(
                "--memory-max needs a cgroup of its own: {error:#}.\n\
                 Run it with sudo, or leave the flag out to measure under the present limit."
            ),
            Err(error) => {
                log::debug!("{error:#}");
                log::info!(
                    "without a cgroup of its own (sudo gives one), this only samples: it can miss a short peak \
                     of several processes, and can't tell a kill of the command's child from a kill of a neighbour"
                );
                Ok(None)
            }
        }
    }

    fn start_stacks(
        &self,
        host: &Host,
        run_cgroup: Option<&RunCgroup>,
        feed: Option<&ProbeFeed>,
    ) -> Result<Option<Stacks>> {
        let has_fentry = feed.is_some_and(|feed| feed.step() == Step::Fentry);
        let only = run_cgroup.map(|made| made.cgroup.id);
        ensure!(
            only.is_some() || self.stacks != Sampling::On,
            "--stacks on needs a cgroup of its own. Run it with sudo."
        );
        Stacks::start(self.stacks.auto_only_if(has_fentry), &host.procfs, only)
    }

    fn open_feed(&self, platforms: Platforms) -> Option<ProbeFeed> {
        let feed = ProbeFeed::attach(self.attach, platforms);
        feed.inspect_err(|obstacle| {
            log::info!("a child that is killed will be counted but not named: {obstacle}");
        })
        .ok()
    }
}

/// Only a failure is sent: a forecast is of no use to someone who waits for the command.
fn watch_contents(
    host: &Host,
    enricher: &mut Enricher,
    feed: Option<&ProbeFeed>,
    failures: mpsc::Sender<Incident>,
) -> CommandWatch {
    let reader = ContentsReader::for_descendants(host.procfs.clone());
    let post = Arc::new(move |incident| drop(failures.send(incident)));
    let probes = feed.and_then(Feed::last_words);
    let heaps = enricher.read_contents(reader.clone(), Thresholds::default(), post, probes);
    CommandWatch::new(reader, heaps)
}

/// Adds the best peak that there is once the command's `own` cgroup is gone, and returns the source.
fn complete(summary: &mut Summary, mut feed: Option<ProbeFeed>, own: Option<Cgroup>) -> Source {
    if let Some((feed, own)) = feed.as_mut().zip(own) {
        summary.peak_bytes = peak_at_removal(feed, &own).or(summary.peak_bytes);
    }
    if summary.peak_bytes.is_none() {
        summary.peak_process_rss_bytes = largest_child_rss();
    }
    feed.map_or(Source::Sampler, |_| Source::Ebpf)
}

/// `own` is the command's own cgroup if it has one, and `counted` the one that it runs in.
fn site(
    own: Option<Cgroup>,
    pid: u32,
    counted: Option<Cgroup>,
    hierarchy: Option<Hierarchy>,
) -> Site {
    Site {
        subject: own.map_or(Subject::Family(pid), Subject::Cgroup),
        limited: std::iter::successors(counted.clone(), Cgroup::parent)
            .find(|cgroup| cgroup.limits().max.is_some()),
        counted,
        hierarchy,
    }
}

/// The probes see the whole machine, and only what happened to the command goes on.
fn report_own_kills(
    feed: &mut ProbeFeed,
    pipeline: &mut Pipeline,
    printer: &Printer,
    heaps: Option<&HeapWatches>,
    now: Duration,
) {
    let is_own = |victim: &Process| printer.is_own(victim.facts.cgroup.as_deref());
    feed.drain(now, &mut |news| {
        if let (News::LastWords(words), Some(heaps)) = (&news, heaps) {
            heaps.end(words);
        }
        if matches!(&news, News::Incident(incident) if incident.victims.iter().any(is_own)) {
            pipeline.take(news);
        }
    });
    pipeline.report_decided(now);
}

/// Before Linux 5.19, cgroup v2 shows its high-water mark to nobody but a probe.
fn peak_at_removal(feed: &mut ProbeFeed, removed: &Cgroup) -> Option<u64> {
    let mut peak = None;
    feed.drain(Duration::MAX, &mut |news| match news {
        News::CgroupEnded(ended) if ended.id == removed.id => peak = Some(ended.peak_bytes),
        _ => {}
    });
    peak
}

/// Without probes there is only the cgroup's count, and in a shared cgroup that may be of others.
fn own_kills(status: ExitStatus, counted: u64, is_own: bool) -> Option<u64> {
    let command_was_killed = counted > 0 && status.signal() == Some(libc::SIGKILL);
    if is_own || counted == u64::from(command_was_killed) {
        return Some(counted);
    }
    let kills = crate::format::count(counted, "OOM kill");
    if command_was_killed {
        log::warn!("the kernel counted {kills} in this cgroup, and one was of the command itself");
        Some(1)
    } else if status.code() == Some(128 + libc::SIGKILL) {
        log::warn!(
            "the kernel counted {kills} in this cgroup, and exit code 137 says that a child of the command was among them"
        );
        Some(1)
    } else {
        log::warn!(
            "the kernel counted {kills} in this cgroup while the command ran; whether of its children or of a neighbour is unknown"
        );
        None
    }
}

fn wait(signals: &Signals, feed: Option<&ProbeFeed>, next_sample: Duration) -> io::Result<()> {
    let mut watched = vec![PollFd::new(signals, PollFlags::IN)];
    watched.extend(feed.map(|feed| PollFd::new(feed, PollFlags::IN)));
    let until = feed
        .and_then(Feed::deadline)
        .map_or(next_sample, |deadline| deadline.min(next_sample));
    let timeout = until.saturating_sub(host::uptime()).try_into().ok();
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, timeout.as_ref()))?;
    Ok(())
}

/// The kernel's high-water mark for the largest process that has been waited for.
fn largest_child_rss() -> Option<u64> {
    // SAFETY: zeros are a valid `rusage`, and the call only fills it in.
    let kib = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage.ru_maxrss
    };
    u64::try_from(kib)
        .ok()
        .filter(|&kib| kib > 0)?
        .checked_mul(1024)
}
