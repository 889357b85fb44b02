//! Each user's own copy of their jobs' events, in a sticky folder that all users and nodes share:
//! `uid-1000/2026-03-14/node1.jsonl`. Only a process with the user's ids writes there, so root
//! needs no access, and the mode of the user's folder keeps everyone else out.

use std::fs::{self, DirBuilder, DirEntry};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::civil::Date;
use rustix::fs::Access;
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

use super::files::{day_of, file_name};

const STICKY: u32 = 0o1000;
const PREFIX: &str = "uid-";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PersonalHistory {
    pub shared_folder: PathBuf,
    pub node: String,
    pub max_age: Duration,
}

impl PersonalHistory {
    /// Makes the folders above this user's file for `now`, and returns its path.
    pub fn prepare(&self, now: Timestamp) -> Result<PathBuf> {
        let own = own_folder(&self.shared_folder, now)
            .with_context(|| self.shared_folder.display().to_string())?;
        let today = own.join(day_of(now).to_string());
        // Of all the nodes, the one that starts a day removes the old ones.
        if create(&today).is_ok() {
            let oldest = now.checked_sub(self.max_age).map_or(Date::MIN, day_of);
            for entry in fs::read_dir(&own)?.flatten() {
                let day = entry.file_name().to_string_lossy().parse::<Date>();
                if day.is_ok_and(|day| day < oldest) {
                    // Tomorrow brings another try.
                    let _ = fs::remove_dir_all(entry.path());
                }
            }
        }
        Ok(today.join(format!("{}.jsonl", file_name(&self.node))))
    }
}

fn create(folder: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(folder)
}

/// Anyone can take the name `uid-1000` first. Then it is `uid-1000.` and a number.
fn own_folder(shared: &Path, now: Timestamp) -> io::Result<PathBuf> {
    let uid = geteuid().as_raw();
    let is_own = |path: &PathBuf| {
        fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == uid)
    };
    let usual = shared.join(format!("{PREFIX}{uid}"));
    match create(&usual) {
        Ok(()) => return Ok(usual),
        Err(_) if is_own(&usual) => return Ok(usual),
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        Err(_) => {}
    }
    let entries = fs::read_dir(shared)?.flatten();
    let named = entries.filter(|entry| uid_in_name(entry) == Some(uid));
    named.map(|entry| entry.path()).find(is_own).map_or_else(
        || {
            let spare = shared.join(format!("{PREFIX}{uid}.{}", now.subsec_nanosecond()));
            create(&spare).map(|()| spare)
        },
        Ok,
    )
}

fn uid_in_name(entry: &DirEntry) -> Option<u32> {
    let name = entry.file_name();
    let rest = name.to_str()?.strip_prefix(PREFIX)?;
    rest.split('.').next()?.parse().ok()
}

/// Whether anyone may have put anything in this folder.
pub fn is_shared(folder: &Path) -> bool {
    fs::metadata(folder).is_ok_and(|metadata| metadata.mode() & STICKY != 0)
}

/// In a shared folder, a reader believes only what is their own or root's. Other users' folders
/// are told by name, so that thousands of them cost one listing.
pub fn is_for_this_user(entry: &DirEntry) -> bool {
    let uid = geteuid().as_raw();
    let is_readable = || rustix::fs::access(entry.path(), Access::READ_OK).is_ok();
    uid_in_name(entry).is_none_or(|named| named == uid)
        && (entry.metadata())
            .is_ok_and(|file| file.uid() == uid || file.uid() == 0 && is_readable())
}
