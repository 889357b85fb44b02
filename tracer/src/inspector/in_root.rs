//! Finds a path as a process with another root would, so that no link leads out of that root.
//!
//! `openat2` does this in one call. But kernels before 5.6 lack it, and systemd turns it off for a
//! unit with `RestrictSUIDSGID`.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags};

/// As in the kernel.
const MAX_LINKS: usize = 40;
/// Each folder on the way takes a descriptor.
const MAX_DEPTH: usize = 64;
const MAX_NAMES: usize = 512;

/// An `O_PATH` handle, so a FIFO or a device is not opened. It can block on the file's disk.
pub fn find_in_root(root: &Path, path: &str) -> Option<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let root = rustix::fs::open(root, flags | OFlags::DIRECTORY, Mode::empty()).ok()?;
    // `..` goes back along these, since a folder's real parent changes when it is moved.
    let mut trail = Vec::new();
    let (mut ahead, mut links) = (last_first(path.as_bytes()), 0);
    while let Some(name) = ahead.pop() {
        if trail.len() >= MAX_DEPTH || ahead.len() >= MAX_NAMES || links > MAX_LINKS {
            return None;
        }
        if name == b".." {
            trail.pop();
            continue;
        }
        let folder = trail.last().unwrap_or(&root);
        let next =
            rustix::fs::openat(folder, name, flags | OFlags::NOFOLLOW, Mode::empty()).ok()?;
        if FileType::from_raw_mode(rustix::fs::fstat(&next).ok()?.st_mode) != FileType::Symlink {
            trail.push(next);
            continue;
        }
        // One of /proc's magic links is read as text too, and so stays inside.
        let target = rustix::fs::readlinkat(&next, "", Vec::new()).ok()?;
        if target.as_bytes().starts_with(b"/") {
            trail.clear();
        }
        ahead.extend(last_first(target.as_bytes()));
        links += 1;
    }
    trail.pop().or(Some(root))
}

/// Opens what an `O_PATH` handle stands for, if that is a plain file of this user's.
pub fn open_plain_file(handle: OwnedFd, owner: u32) -> Option<File> {
    let handle = File::from(handle);
    let about = handle.metadata().ok()?;
    if !about.is_file() || about.uid() != owner {
        return None;
    }
    open_handle(&handle)
}

/// Opens what an `O_PATH` handle stands for. The caller has checked that it is a plain file.
pub fn open_handle(handle: &impl AsRawFd) -> Option<File> {
    // A lease on the file must not make this wait.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let itself = format!("/proc/self/fd/{}", handle.as_raw_fd());
    Some(rustix::fs::open(itself, flags, Mode::empty()).ok()?.into())
}

fn last_first(path: &[u8]) -> Vec<Vec<u8>> {
    let names = path.rsplit(|&byte| byte == b'/');
    let names = names.filter(|name| !matches!(name, [] | [b'.']));
    names.map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn every_link_is_followed_inside_the_root() {
        let outer = tempfile::tempdir().unwrap();
        let (root, secret) = (outer.path().join("root"), outer.path().join("secret"));
        fs::create_dir_all(root.join("a/b")).unwrap();
        fs::write(root.join("secret"), "inside").unwrap();
        fs::write(&secret, "outside").unwrap();
        for (link, target) in [
            ("a/b/absolute", "/secret"),
            ("a/b/climbing", "../../../secret"),
            ("a/hosts", secret.to_str().unwrap()),
            ("deep", "a/b"),
            ("circle", "circle"),
        ] {
            symlink(target, root.join(link)).unwrap();
        }
        rustix::fs::mkfifoat(rustix::fs::CWD, root.join("fifo"), Mode::RWXU).unwrap();
        let owner = fs::metadata(&secret).unwrap().uid();
        let read = |path, owner| {
            let file = open_plain_file(find_in_root(&root, path)?, owner)?;
            std::io::read_to_string(file).ok()
        };

        for path in [
            "/../secret",
            "deep/absolute",
            "/deep/./climbing",
            "deep/../../secret",
        ] {
            assert_eq!(read(path, owner).as_deref(), Some("inside"), "{path}");
        }
        for path in ["a/hosts", "deep/../secret", "circle", "fifo", "a", "/"] {
            assert_eq!(read(path, owner), None, "{path}");
        }
        assert_eq!(read("secret", owner + 1), None);
    }
}
