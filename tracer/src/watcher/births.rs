//! Tells of a new cgroup as it is made, in the folders where the next search would be too late.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::host::Cgroup;

pub struct Births {
    inotify: OwnedFd,
    /// By inotify's number for each.
    parents: HashMap<i32, Cgroup>,
}

pub enum FolderChange {
    Made(PathBuf),
    Removed(PathBuf),
    /// The kernel's queue overflowed.
    Unknown,
}

impl Births {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
            parents: HashMap::new(),
        })
    }

    /// Call this before the folder is listed, so that nothing is made between the two unseen.
    pub fn expect_in(&mut self, parent: &Cgroup) {
        let changes = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::ONLYDIR;
        match inotify::add_watch(&self.inotify, &parent.folder, changes) {
            Ok(number) => drop(self.parents.insert(number, parent.clone())),
            Err(error) => log::debug!("can't watch {}: {error}", parent.folder.display()),
        }
    }

    /// Returns early when there is a change to take.
    pub fn wait(&self, longest: Duration) {
        let mut watched = [PollFd::new(&self.inotify, PollFlags::IN)];
        // An interruption only starts the next round early.
        let _ = rustix::event::poll(&mut watched, longest.try_into().ok().as_ref());
    }

    pub fn take(&mut self) -> Vec<FolderChange> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let (mut reader, mut changes) =
            (inotify::Reader::new(&self.inotify, &mut buffer), Vec::new());
        while let Ok(event) = reader.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                changes.push(FolderChange::Unknown);
            }
            let Some((parent, name)) = self.parents.get(&event.wd()).zip(event.file_name()) else {
                continue;
            };
            let folder = parent.folder.join(OsStr::from_bytes(name.to_bytes()));
            if !event.events().contains(ReadFlags::DELETE) {
                changes.push(FolderChange::Made(folder));
                continue;
            }
            // cgroupfs does not end the watch on a folder that is removed.
            let is_gone = |_: &i32, it: &mut Cgroup| it.folder.starts_with(&folder) && !it.exists();
            for (number, _) in self.parents.extract_if(is_gone) {
                let _ = inotify::remove_watch(&self.inotify, number);
            }
            changes.push(FolderChange::Removed(folder));
        }
        changes
    }
}
