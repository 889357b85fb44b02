//! The files that `report` and `size` read.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::batch::{Ending, Sink};
use super::files::leave_out_before;
use super::queue::read_files;
use super::reader::{Reader, Tally, find_files};
use crate::event::Event;
use crate::format::count;
use crate::input::{self, Input, carry_on};

/// Where the systemd unit and the chart keep the history.
pub const DEFAULT_FOLDER: &str = "/var/lib/oomwhy";

/// The agent's folder, if the environment names one.
pub fn named_folder() -> Option<PathBuf> {
    folder_in("OOMWHY_HISTORY")
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    let value = std::env::var_os(variable).filter(|value| !value.is_empty());
    value.map(PathBuf::from)
}

/// What a command does with the events that it reads.
pub trait Consumer {
    fn take(&mut self, event: &Event, text: &str) -> Result<()>;

    /// There is no `tally` if the input could not be read to its end. `is_live` says that an agent
    /// still has it open.
    fn end_input(&mut self, tally: Option<&Tally>, is_live: bool);
}

/// Ends one input, tells what was wrong with it, and returns whether it could be read.
pub fn conclude(
    path: &Path,
    tally: Result<Tally>,
    is_live: bool,
    consumer: &mut impl Consumer,
) -> Result<bool> {
    consumer.end_input(tally.as_ref().ok(), is_live);
    carry_on(path, tally.and_then(|tally| tally.check(path)))
}

pub struct Inputs {
    files: Vec<PathBuf>,
    /// Whether every folder could be listed.
    pub is_whole: bool,
    is_default: bool,
}

impl Inputs {
    /// With no path, a pipe or else the usual folder is read. Files that end before `since` are not.
    pub fn list(mut paths: Vec<PathBuf>, since: Option<Timestamp>) -> Result<Self> {
        let is_default = paths.is_empty();
        if paths.is_empty() && input::is_piped() {
            paths.push("-".into());
        } else if paths.is_empty() {
            let own =
                folder_in("OOMWHY_JOB_HISTORY").filter(|_| !rustix::process::geteuid().is_root());
            let folder = own.or_else(named_folder).unwrap_or(DEFAULT_FOLDER.into());
            ensure!(
                folder.try_exists().unwrap_or(true),
                "there is no history in {0}, so oomwhy was not watching.\n\
             `oomwhy trace --history {0}` keeps one, and `oomwhy explain` reads the kernel's log.",
                folder.display()
            );
            paths.push(folder);
        }
        let mut is_whole = true;
        let mut unreadable = |folder: &Path, error| {
            log::error!("can't read {}: {error}", input::name(folder));
            is_whole = false;
        };
        let files = paths.into_iter().flat_map(|path| {
            if path.is_dir() {
                find_files(&path, &mut unreadable)
            } else {
                vec![path]
            }
        });
        let mut files = files.collect();
        leave_out_before(&mut files, since);
        Ok(Self {
            files,
            is_whole,
            is_default,
        })
    }

    /// Returns whether everything could be read.
    pub fn read(&self, consumer: &mut impl Consumer) -> Result<bool> {
        let is_whole = self.is_whole;
        let mut progress = Progress { consumer, is_whole };
        read_files(&self.files, |path| self.open(path), &mut progress)?;
        Ok(progress.is_whole)
    }

    fn open(&self, path: &Path) -> Result<Input> {
        let input = Input::open(path)?;
        if input.is_empty && self.is_default && path == "-" {
            log::warn!(
                "standard input is empty; to read a history instead, name its folder, such as {DEFAULT_FOLDER}"
            );
        }
        Ok(input)
    }
}

struct Progress<'a, C> {
    consumer: &'a mut C,
    is_whole: bool,
}

impl<C: Consumer> Sink for Progress<'_, C> {
    fn take(&mut self, event: &Event, text: &str) -> Result<()> {
        self.consumer.take(event, text)
    }

    fn end(&mut self, ending: Ending, reader: Reader) -> Result<()> {
        let tally = ending.outcome.map(|()| reader.finish());
        self.is_whole &= conclude(ending.path, tally, ending.is_live, self.consumer)?;
        Ok(())
    }
}

impl Tally {
    /// Tells of damage, and refuses an input that is no history at all.
    fn check(&self, path: &Path) -> Result<()> {
        if let Some(damage) = &self.first_damage {
            let (events, name) = (count(self.damaged, "damaged event"), input::name(path));
            log::warn!("skipped {events} in {name}; the first is on {damage}");
        }
        // A history file that a crash left with half a line is no mistake of the user's.
        let is_history = path
            .extension()
            .is_some_and(|extension| extension == "jsonl")
            && self.stray == 1;
        ensure!(
            self.events + self.damaged > 0 || self.stray == 0 || is_history,
            "it holds no events. report and size read what `-o json` prints; for a kernel log, use explain"
        );
        Ok(())
    }
}
