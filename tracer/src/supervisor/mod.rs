//! Runs one command and watches its memory, as closely as this process's privileges allow.

mod enclosure;
mod signals;
mod user;
mod witness;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags};

use self::enclosure::Enclosure;
pub use self::enclosure::{JANITOR, clean_up};
use self::signals::Signals;
use self::user::SudoUser;
use self::witness::{Site, Witness};
use crate::agent::{Explainer, Feed, News, ProbeFeed};
use crate::event::{Body, Event, Source, Summary};
use crate::host::{self, Cgroup, Hierarchy, Host};
use crate::incident::{CmdlinePolicy, Incident};
use crate::killers::RecentVictims;
use crate::probes::Attach;
use crate::sampler::Subject;

/// The command could not be started.
#[derive(Debug)]
pub struct NotStarted(pub io::Error);

pub struct Supervisor {
    pub memory_max: Option<u64>,
    pub policy: CmdlinePolicy,
    pub attach: Attach,
}

impl Supervisor {
    /// Tells of each kill as it happens, and ends with a summary.
    pub fn run(
        self,
        mut command: Command,
        tell: &mut dyn FnMut(&Event),
    ) -> Result<Result<ExitStatus, NotStarted>> {
        let host = Host::new(None);
        let user = SudoUser::from_environment()?;
        let hierarchy = Hierarchy::find(&host.procfs);
        let home = hierarchy
            .as_ref()
            .and_then(|it| it.cgroup_of(&host.procfs, std::process::id()));
        let enclosure = self.enclose(hierarchy.as_ref().zip(home.as_ref()))?;
        let explainer = Explainer::new(host.clone(), self.policy);
        let mut feed = enclosure.as_ref().and_then(|_| self.open_feed());

        enclosure
            .iter()
            .try_for_each(|it| it.apply_to(&mut command))?;
        if let Some(user) = user {
            user.apply_to(&mut command);
        }
        let own = enclosure.as_ref().map(|it| it.cgroup.clone());
        let counted = own.clone().or(home);
        let kills_before = counted.as_ref().and_then(Cgroup::oom_kills);
        let mut signals = Signals::catch().context("can't handle signals")?;
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => return Ok(Err(NotStarted(error))),
        };

        let site = Site {
            subject: own
                .clone()
                .map_or(Subject::Family(child.id()), Subject::Cgroup),
            limited: std::iter::successors(counted.clone(), Cgroup::parent)
                .find(|it| it.limits().max.is_some()),
            counted,
            hierarchy,
        };
        let mut witness = Witness::new(&host, explainer, site);
        let (mut victims, mut recent) = (0, RecentVictims::default());
        let status = loop {
            witness.sample(child.id());
            wait(&signals, feed.as_ref(), witness.next_sample)?;
            signals.pass_on(&child);
            let status = child.try_wait()?;
            let now = status.map_or_else(host::uptime, |_| Duration::MAX);
            if let Some((feed, enclosure)) = feed.as_mut().zip(enclosure.as_ref()) {
                feed.drain(now, &mut |news| {
                    if let News::Incident(mut kill) = news
                        && kill.is_kill()
                    {
                        recent.sift(&mut kill);
                        victims += tell_of_own(&mut kill, enclosure, &mut witness.explainer, tell);
                    }
                });
            }
            if let Some(status) = status {
                break status;
            }
        };

        let ended = host::uptime();
        let counted = witness
            .site
            .oom_kills()
            .zip(kills_before)
            .map(|(now, before)| now.saturating_sub(before));
        let kills = match feed {
            // The kernel's count can have a victim twice, so it stands in only when the ring had no room.
            Some(_) if victims == 0 => counted.or(Some(0)),
            Some(_) => Some(victims),
            None => infer_kills(status, counted, own.is_some(), || {
                tell(&witness.inferred_kill(child.id(), ended));
            }),
        };
        let mut summary = Summary {
            kills,
            peak_bytes: own.as_ref().and_then(Cgroup::peak),
            exit_code: status.code(),
            exit_signal: status.signal(),
            ..witness.summary(ended)
        };
        drop(enclosure);
        // Before Linux 5.19, cgroup v2 shows its high-water mark to nobody but a probe.
        if let Some((feed, own)) = feed.as_mut().zip(own) {
            feed.drain(Duration::MAX, &mut |news| match news {
                News::CgroupEnded(end) if end.id == own.id => {
                    summary.peak_bytes = Some(end.peak_bytes);
                }
                _ => {}
            });
        }
        summary.peak_process_rss_bytes = summary
            .peak_bytes
            .is_none()
            .then(largest_child_rss)
            .flatten();
        let source = if feed.is_some() {
            Source::Ebpf
        } else {
            Source::Sampler
        };
        tell(&Event::new(
            host.origin_at(ended),
            source,
            Body::Summary(Box::new(summary)),
        ));
        Ok(Ok(status))
    }

    fn enclose(&self, home: Option<(&Hierarchy, &Cgroup)>) -> Result<Option<Enclosure>> {
        let home = home.context("no memory cgroup of this process is mounted");
        match home.and_then(|(hierarchy, home)| Enclosure::create(hierarchy, home, self.memory_max))
        {
            Ok(enclosure) => Ok(Some(enclosure)),
            Err(error) if self.memory_max.is_some() => anyhow::bail!(
                "--memory-max needs a cgroup of its own: {error:#}.\n\
                 Run it with sudo, or leave the flag out to measure under the present limit."
            ),
            Err(error) => {
                log::debug!("{error:#}");
                log::info!(
                    "without a cgroup of its own (sudo gives one), this only samples: it can miss a short peak \
                     of several processes, and can't name a child that is killed"
                );
                Ok(None)
            }
        }
    }

    fn open_feed(&self) -> Option<ProbeFeed> {
        let feed = ProbeFeed::attach(self.attach);
        feed.inspect_err(|obstacle| {
            log::info!("a child that is killed will be counted but not named: {obstacle}");
        })
        .ok()
    }
}

/// Tells of a kill if it was the command's, and says how many of its processes died.
fn tell_of_own(
    incident: &mut Incident,
    enclosure: &Enclosure,
    explainer: &mut Explainer,
    tell: &mut dyn FnMut(&Event),
) -> u64 {
    let cgroups = incident
        .victims
        .iter()
        .filter_map(|it| it.facts.cgroup.as_ref());
    let own = cgroups.filter(|path| enclosure.contains(path)).count();
    if own > 0 {
        tell(&explainer.explain(incident));
    }
    own as u64
}

/// Without probes there is only the cgroup's count, and in a shared cgroup that may be of others.
fn infer_kills(
    status: ExitStatus,
    counted: Option<u64>,
    is_own: bool,
    tell_of_command: impl FnOnce(),
) -> Option<u64> {
    let counted = counted?;
    let command_was_killed = counted > 0 && status.signal() == Some(libc::SIGKILL);
    if command_was_killed {
        tell_of_command();
    }
    let unnamed = counted - u64::from(command_was_killed);
    if unnamed > 0 && !is_own {
        let kills = crate::words::count(unnamed, "OOM kill");
        log::warn!(
            "the kernel counted {kills} in this cgroup while the command ran, of its children or of others"
        );
        return None;
    }
    Some(counted)
}

fn wait(signals: &Signals, feed: Option<&ProbeFeed>, next_sample: Duration) -> io::Result<()> {
    let mut watched = vec![PollFd::new(signals, PollFlags::IN)];
    watched.extend(feed.map(|feed| PollFd::new(feed, PollFlags::IN)));
    let timeout = next_sample.saturating_sub(host::uptime()).try_into().ok();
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
        .filter(|&it| it > 0)?
        .checked_mul(1024)
}
