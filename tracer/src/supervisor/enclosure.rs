//! The cgroup that `run` makes for its command. It changes no other, except to turn on the memory
//! controller in the root.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::host::{Cgroup, Hierarchy};
use crate::incident::RUN_CGROUP_PREFIX;

/// The hidden command that runs `clean_up`.
pub const JANITOR: &str = "clean-up-after-run";
const RETRY: Duration = Duration::from_millis(20);
const RETRIES: usize = 250;

pub struct Enclosure {
    pub cgroup: Cgroup,
    /// Where the command would have run.
    home: PathBuf,
    /// Removes the cgroup if this process is killed.
    janitor: Child,
}

impl Enclosure {
    pub fn create(hierarchy: &Hierarchy, home: &Cgroup, limit: Option<u64>) -> Result<Self> {
        let (parent, inherited) = find_parent(hierarchy, home)?;
        rustix::fs::access(&parent.folder, rustix::fs::Access::WRITE_OK)
            .map_err(io::Error::from)
            .with_context(|| format!("can't make a cgroup in {}", parent.folder.display()))?;
        // The time tells it from that of a process with the same pid in another namespace.
        let name = format!(
            "{RUN_CGROUP_PREFIX}{}-{}",
            std::process::id(),
            crate::host::uptime().as_micros()
        );
        let folder = parent.folder.join(name);

        let mut janitor = Command::new("/proc/self/exe");
        janitor
            .arg0("oomwhy")
            .arg(JANITOR)
            .arg(&folder)
            .process_group(0);
        janitor
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut enclosure = Self {
            janitor: janitor
                .spawn()
                .context("can't start a process to clean up")?,
            cgroup: Cgroup {
                folder: folder.clone(),
                ..parent
            },
            home: home.folder.clone(),
        };
        fs::create_dir(&folder).with_context(|| format!("can't make {}", folder.display()))?;
        enclosure.cgroup =
            Cgroup::open(folder, home.is_v1).context("the new cgroup has vanished")?;
        if let Some(limit) = limit.into_iter().chain(inherited).min() {
            enclosure
                .write(home.file("memory.max", "memory.limit_in_bytes"), limit)
                .context("can't set the limit")?;
        }
        if let Some(limit) = limit {
            // Otherwise it would swap and crawl on. A kernel without swap accounting has no such file.
            let swap = if home.is_v1 { limit } else { 0 };
            let _ = enclosure.write(
                home.file("memory.swap.max", "memory.memsw.limit_in_bytes"),
                swap,
            );
        }
        Ok(enclosure)
    }

    fn write(&self, file: &str, value: u64) -> io::Result<()> {
        fs::write(self.cgroup.folder.join(file), value.to_string())
    }

    /// Makes `command` start inside.
    pub fn apply_to(&self, command: &mut Command) -> io::Result<()> {
        let mut members = File::options()
            .write(true)
            .open(self.cgroup.folder.join("cgroup.procs"))?;
        // SAFETY: the closure makes one system call, and allocates nothing.
        unsafe { command.pre_exec(move || members.write_all(b"0")) };
        Ok(())
    }

    pub fn contains(&self, path: &str) -> bool {
        let name = self.cgroup.folder.file_name().unwrap_or_default();
        path.split('/').any(|it| name == it)
    }
}

/// The nearest cgroup that can have a child with a memory limit, and the lowest limit that the
/// command escapes by moving there. On v2, a cgroup with processes can't have such a child.
fn find_parent(hierarchy: &Hierarchy, home: &Cgroup) -> Result<(Cgroup, Option<u64>)> {
    let mut escaped = None;
    for cgroup in std::iter::successors(Some(home.clone()), Cgroup::parent) {
        let is_root = hierarchy.is_whole() && cgroup.id == hierarchy.top.id;
        if home.is_v1
            || cgroup
                .read("cgroup.subtree_control")
                .is_some_and(|it| it.contains("memory"))
            || is_root && fs::write(cgroup.folder.join("cgroup.subtree_control"), "+memory").is_ok()
        {
            return Ok((cgroup, escaped));
        }
        escaped = escaped.into_iter().chain(cgroup.limits().max).min();
    }
    anyhow::bail!("no cgroup above this process lets its children have memory limits")
}

impl Drop for Enclosure {
    /// What the command left running goes on, back where it would have been.
    fn drop(&mut self) {
        for _ in 0..RETRIES {
            self.cgroup.walk(&mut |cgroup| {
                for pid in cgroup.pids() {
                    let _ = fs::write(self.home.join("cgroup.procs"), pid.to_string());
                }
            });
            if remove(&self.cgroup.folder) {
                let _ = self.janitor.wait();
                return;
            }
            thread::sleep(RETRY);
        }
        log::warn!(
            "{} still has processes, and will be removed after them",
            self.cgroup.folder.display()
        );
    }
}

/// Whether the cgroup and all below it are gone. The kernel refuses while one has a process.
fn remove(folder: &Path) -> bool {
    let mut folders = Vec::new();
    if let Some(cgroup) = Cgroup::open(folder.into(), false) {
        cgroup.walk(&mut |it| folders.push(it.folder.clone()));
    }
    folders
        .iter()
        .rev()
        .all(|folder| fs::remove_dir(folder).is_ok() || !folder.exists())
}

/// Waits for the end of standard input, which is the end of `run`, and then for the cgroup to
/// empty.
pub fn clean_up(folder: &Path) -> Result<()> {
    let name = folder.file_name().and_then(|name| name.to_str());
    anyhow::ensure!(
        name.is_some_and(|it| it.starts_with(RUN_CGROUP_PREFIX)),
        "that is not a cgroup of `oomwhy run`"
    );
    io::stdin().read_to_end(&mut Vec::new())?;
    while !remove(folder) {
        thread::sleep(Duration::from_secs(1));
    }
    Ok(())
}
