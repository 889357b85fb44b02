//! The tmpfs mounts that a process sees, and the files in them.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::process_files::ProcessFiles;
use super::question::{Question, Reply};
use crate::event::TmpfsFile;
use crate::format::{MIB, parse_size};
use crate::host::Procfs;
use crate::incident::masked;

const MAX_TABLE_BYTES: usize = 1 << 20;
const MAX_MOUNTS: usize = 32;
/// A workload can make any number of files, and of any depth.
const MAX_ENTRIES: usize = 4096;
const MAX_DEPTH: usize = 4;
const MAX_PATH_BYTES: usize = 256;
const FILES_KEPT: usize = 5;
const SMALLEST_FILE: u64 = MIB;

/// The writable tmpfs mounts of the process with this pid.
#[derive(Serialize, Deserialize)]
pub struct ListMounts(pub u32);

/// The largest files in those mounts that are of the process's own user. The kernel does not say which
/// cgroup pays for a file, and a mount such as the host's /dev/shm has everybody's.
#[derive(Serialize, Deserialize)]
pub struct FindLargestFiles(pub u32);

#[derive(Serialize, Deserialize)]
pub struct Mount {
    pub path: String,
    /// Left out for the default, half of the node's RAM.
    pub size_bytes: Option<u64>,
}

impl Question for ListMounts {
    type Answer = Vec<Mount>;

    fn answer(self, reply: &mut Reply<Self::Answer>) -> Option<()> {
        let mut mounts = mounts(self.0);
        for mount in &mut mounts {
            mount.path = masked(&mount.path);
        }
        reply.send(&mounts)
    }
}

impl Question for FindLargestFiles {
    type Answer = Vec<TmpfsFile>;

    fn answer(self, reply: &mut Reply<Self::Answer>) -> Option<()> {
        reply.send(&largest_files(self.0)?)
    }
}

fn mounts(pid: u32) -> Vec<Mount> {
    let bytes = ProcessFiles::of(pid)
        .read("mountinfo", MAX_TABLE_BYTES)
        .unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let mount = |line: &str| {
        let (mount, filesystem) = line.split_once(" - tmpfs ")?;
        let mut fields = mount.split(' ').skip(4);
        let (path, flags) = (fields.next()?, fields.next()?);
        let size = filesystem
            .split([' ', ','])
            .find_map(|option| option.strip_prefix("size="));
        (flags.starts_with("rw") && path.len() <= MAX_PATH_BYTES).then(|| Mount {
            path: path.replace(r"\040", " "),
            size_bytes: size.and_then(|size| parse_size(size).ok()),
        })
    };
    text.lines().filter_map(mount).take(MAX_MOUNTS).collect()
}

fn largest_files(pid: u32) -> Option<Vec<TmpfsFile>> {
    let mut search = Search {
        uid: Procfs::own().account(pid)?.uid,
        entries_left: MAX_ENTRIES,
        files: Vec::new(),
    };
    let mut devices = Vec::new();
    for mount in mounts(pid) {
        let mut names = mount.path.split('/').filter(|name| !name.is_empty());
        let root = OwnedFd::from(File::open(ProcessFiles::of(pid).root()).ok()?);
        let Some(folder) = names.try_fold(root, |folder, name| open_folder(&folder, name)) else {
            continue;
        };
        let is_tmpfs = rustix::fs::fstatfs(&folder)
            .is_ok_and(|filesystem| i128::from(filesystem.f_type) == i128::from(libc::TMPFS_MAGIC));
        let device = rustix::fs::fstat(&folder).ok()?.st_dev;
        if is_tmpfs && !devices.contains(&device) {
            devices.push(device);
            search.visit(&folder, mount.path.trim_end_matches('/'), MAX_DEPTH);
        }
    }
    Some(search.files)
}

/// Never through a link, which could lead out of the workload's filesystem.
fn open_folder(parent: impl AsFd, name: impl rustix::path::Arg) -> Option<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat(parent, name, flags, Mode::empty()).ok()
}

struct Search {
    uid: u32,
    entries_left: usize,
    /// Largest first.
    files: Vec<TmpfsFile>,
}

impl Search {
    fn visit(&mut self, folder: &OwnedFd, path: &str, depth: usize) -> Option<()> {
        let device = rustix::fs::fstat(folder).ok()?.st_dev;
        for entry in Dir::read_from(folder).ok()?.map_while(Result::ok) {
            self.entries_left = self.entries_left.checked_sub(1)?;
            let name = entry.file_name();
            let path = format!("{path}/{}", name.to_string_lossy());
            if name == c"." || name == c".." || path.len() > MAX_PATH_BYTES {
                continue;
            }
            // What is mounted here may be a file server's, which must not be asked.
            let flags =
                AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::STATX_DONT_SYNC;
            let status = rustix::fs::statat(folder, name, flags).ok();
            let Some(status) = status.filter(|status| status.st_dev == device) else {
                continue;
            };
            match FileType::from_raw_mode(status.st_mode) {
                FileType::Directory if depth > 0 => {
                    if let Some(inner) = open_folder(folder, name) {
                        self.visit(&inner, &path, depth - 1);
                    }
                }
                FileType::RegularFile if status.st_uid == self.uid => {
                    let blocks = u64::try_from(status.st_blocks).unwrap_or(0);
                    self.keep(&path, blocks.saturating_mul(512));
                }
                _ => {}
            }
        }
        Some(())
    }

    fn keep(&mut self, path: &str, bytes: u64) {
        if bytes >= SMALLEST_FILE {
            // A download is often named for its URL.
            let path = masked(path);
            let place = self.files.partition_point(|file| file.bytes >= bytes);
            self.files.insert(place, TmpfsFile { path, bytes });
            self.files.truncate(FILES_KEPT);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_real_files_count_with_masked_names_and_no_link_is_followed() {
        let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let write = |path: std::path::PathBuf, bytes| fs::write(path, vec![1; bytes]).unwrap();
        fs::create_dir(inside.path().join("cache")).unwrap();
        write(inside.path().join("cache/large"), 3 << 20);
        write(inside.path().join("dump?token=s3cret"), 2 << 20);
        write(inside.path().join("tiny"), 10);
        write(outside.path().join("secret"), 4 << 20);
        File::create(inside.path().join("sparse"))
            .unwrap()
            .set_len(1 << 30)
            .unwrap();
        std::os::unix::fs::symlink(outside.path(), inside.path().join("link")).unwrap();

        let mut search = Search {
            uid: rustix::process::getuid().as_raw(),
            entries_left: MAX_ENTRIES,
            files: Vec::new(),
        };
        let folder = open_folder(rustix::fs::CWD, inside.path()).unwrap();
        search.visit(&folder, "/dev/shm", MAX_DEPTH);
        let paths: Vec<_> = search.files.iter().map(|file| &file.path).collect();
        assert_eq!(paths, ["/dev/shm/cache/large", "/dev/shm/dump?token=***"]);
    }
}
