//! The cgroup that `run` makes for its command. It changes no other, except to turn on the memory
//! controller in the root, and to make room inside that of an outer `run`.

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
pub const CLEAN_UP: &str = "clean-up-after-run";
/// Ends the name of the child that holds an outer command, beside the cgroups of inner ones.
const REST: &str = "rest";
const RETRY: Duration = Duration::from_millis(20);
const RETRIES: usize = 250;

pub struct RunCgroup {
    pub cgroup: Cgroup,
    /// Where the command would have run.
    home: PathBuf,
    /// Removes the cgroup if this process is killed.
    cleaner: Child,
}

impl RunCgroup {
    pub fn create(hierarchy: &Hierarchy, home: &Cgroup, limit: Option<u64>) -> Result<Self> {
        let (parent, inherited) = find_parent(hierarchy, home)?;
        rustix::fs::access(&parent.folder, rustix::fs::Access::WRITE_OK)
            .map_err(io::Error::from)
            .with_context(|| format!("can't make a cgroup in {}", parent.folder.display()))?;
        let home_folder = if parent == *home && is_of_run(home) && !home.is_v1 {
            rest_of(home)
        } else {
            home.folder.clone()
        };
        // The time tells it from that of a process with the same pid in another namespace.
        let name = format!(
            "{RUN_CGROUP_PREFIX}{}-{}",
            std::process::id(),
            crate::host::uptime().as_micros()
        );
        let folder = parent.folder.join(name);

        let mut cleaner = Command::new("/proc/self/exe");
        cleaner
            .arg0("oomwhy")
            .arg(CLEAN_UP)
            .arg(&folder)
            .process_group(0);
        cleaner
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut run_cgroup = Self {
            cleaner: cleaner
                .spawn()
                .context("can't start a process to clean up")?,
            cgroup: Cgroup {
                folder: folder.clone(),
                ..parent
            },
            home: home_folder,
        };
        fs::create_dir(&folder).with_context(|| format!("can't make {}", folder.display()))?;
        run_cgroup.cgroup =
            Cgroup::open(folder, home.is_v1).context("the new cgroup has vanished")?;
        if let Some(limit) = limit.into_iter().chain(inherited).min() {
            run_cgroup
                .write(home.file("memory.max", "memory.limit_in_bytes"), limit)
                .context("can't set the limit")?;
        }
        if let Some(limit) = limit {
            // Otherwise it would swap and crawl on. A kernel without swap accounting has no such file.
            let swap = if home.is_v1 { limit } else { 0 };
            let _ = run_cgroup.write(
                home.file("memory.swap.max", "memory.memsw.limit_in_bytes"),
                swap,
            );
        }
        Ok(run_cgroup)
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

    pub fn name(&self) -> String {
        let name = self.cgroup.folder.file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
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
                .is_some_and(|controllers| controllers.contains("memory"))
            || is_root && fs::write(cgroup.folder.join("cgroup.subtree_control"), "+memory").is_ok()
        {
            return Ok((cgroup, escaped));
        }
        escaped = escaped.into_iter().chain(cgroup.limits().max).min();
        if is_of_run(&cgroup) {
            make_room_in(&cgroup)
                .context("can't make room in the cgroup of the outer `oomwhy run`")?;
            return Ok((cgroup, escaped));
        }
    }
    anyhow::bail!("no cgroup above this process lets its children have memory limits")
}

/// Whether `run` made this cgroup for its command.
fn is_of_run(cgroup: &Cgroup) -> bool {
    let name = cgroup.folder.file_name().and_then(|name| name.to_str());
    let id = name.and_then(|name| name.strip_prefix(RUN_CGROUP_PREFIX));
    id.is_some_and(|id| id != REST)
}

fn rest_of(outer: &Cgroup) -> PathBuf {
    outer.folder.join(format!("{RUN_CGROUP_PREFIX}{REST}"))
}

/// Lets the cgroup of an outer `run` have children with limits, by moving its processes to a child.
fn make_room_in(outer: &Cgroup) -> io::Result<()> {
    let rest = rest_of(outer);
    fs::create_dir_all(&rest)?;
    // A process that forks meanwhile leaves a new one behind.
    for tries_left in (0..RETRIES).rev() {
        for pid in outer.pids() {
            let _ = fs::write(rest.join("cgroup.procs"), pid.to_string());
        }
        match fs::write(outer.folder.join("cgroup.subtree_control"), "+memory") {
            Ok(()) => break,
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy && tries_left > 0 => {
                thread::sleep(RETRY);
            }
            Err(error) => return Err(error),
        }
    }
    // A runtime sizes its heap by the limit of the very cgroup that it is in.
    let limit = outer.limits().max;
    limit.map_or(Ok(()), |limit| {
        fs::write(rest.join("memory.max"), limit.to_string())
    })
}

impl Drop for RunCgroup {
    /// What the command left running goes on, back where it would have been.
    fn drop(&mut self) {
        for _ in 0..RETRIES {
            self.cgroup.walk(&mut |cgroup| {
                for pid in cgroup.pids() {
                    let _ = fs::write(self.home.join("cgroup.procs"), pid.to_string());
                }
            });
            if remove(&self.cgroup.folder) {
                let _ = self.cleaner.wait();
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
        cgroup.walk(&mut |below| folders.push(below.folder.clone()));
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
        name.is_some_and(|name| name.starts_with(RUN_CGROUP_PREFIX)),
        "that is not a cgroup of `oomwhy run`"
    );
    io::stdin().read_to_end(&mut Vec::new())?;
    while !remove(folder) {
        thread::sleep(Duration::from_secs(1));
    }
    Ok(())
}
