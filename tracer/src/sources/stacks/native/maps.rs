//! The files that a process has mapped as code, and opening them safely.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags};

use crate::host::{find_in_root, open_handle};

const MAX_MAPS_BYTES: u64 = 16 << 20;
const MAX_MAPPINGS: usize = 1024;
const MAX_PATH_BYTES: usize = 512;

#[derive(Debug, PartialEq)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub inode: u64,
    pub path: String,
}

/// It blocks for as long as the process holds its own lock.
pub fn read(pid: u32) -> Option<Vec<Mapping>> {
    let file = File::open(format!("/proc/{pid}/maps")).ok()?;
    let lines = BufReader::new(file.take(MAX_MAPS_BYTES)).split(b'\n');
    let root = std::fs::read_link(format!("/proc/{pid}/root")).ok()?;
    let mappings = (lines.map_while(Result::ok)).filter_map(|line| parse(&line, &root));
    Some(mappings.take(MAX_MAPPINGS).collect())
}

/// `7f2c1a026000-7f2c1a17b000 r-xp 00026000 fe:00 1234    /usr/lib/libc.so.6`
///
/// The paths of a process that has called `chroot` start with its `root`, and are kept without it.
fn parse(line: &[u8], root: &Path) -> Option<Mapping> {
    let mut fields = str::from_utf8(line).ok()?.splitn(6, ' ');
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = fields.next()?.split_once('-')?;
    if !fields.next()?.contains('x') {
        return None;
    }
    let (offset, inode) = (hex(fields.next()?)?, fields.nth(1)?.parse().ok()?);
    let path = fields.next()?.trim_start().trim_end_matches(" (deleted)");
    if !path.starts_with('/') || path.len() > MAX_PATH_BYTES {
        return None;
    }
    let inside = Path::new(path)
        .strip_prefix(root)
        .ok()
        .and_then(Path::to_str);
    Some(Mapping {
        addresses: hex(start)?..hex(end)?,
        offset,
        inode,
        path: inside.map_or_else(|| path.into(), |inside| format!("/{inside}")),
    })
}

impl Mapping {
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Opens the mapped file, and nothing that has taken its place. /proc/PID/map_files would be
    /// simpler, but takes CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE.
    pub fn open(&self, pid: u32) -> Option<File> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let in_proc = |name| rustix::fs::open(format!("/proc/{pid}/{name}"), flags, Mode::empty());
        let by_path = find_in_root(format!("/proc/{pid}/root").as_ref(), &self.path);
        // The executable can be reached even after it was deleted.
        let file = by_path.and_then(|handle| self.reopen(&handle));
        file.or_else(|| self.reopen(&in_proc("exe").ok()?))
    }

    /// `handle` is from `O_PATH`, which does not open a FIFO or a device.
    fn reopen(&self, handle: &OwnedFd) -> Option<File> {
        let status = rustix::fs::fstat(handle).ok()?;
        // Overlay filesystems report another device, and can set an inode number's high bits.
        let is_same = (status.st_ino ^ self.inode).trailing_zeros() >= 32;
        if !is_same || FileType::from_raw_mode(status.st_mode) != FileType::RegularFile {
            return None;
        }
        open_handle(handle)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::MetadataExt;

    use super::*;

    fn mapping_of(path: &Path) -> Mapping {
        Mapping {
            addresses: 0..1,
            offset: 0,
            inode: fs::metadata(path).unwrap().ino(),
            path: path.to_str().unwrap().into(),
        }
    }

    #[test]
    fn only_code_in_files_is_kept() {
        let parse = |line: &[u8]| parse(line, Path::new("/"));
        let code = parse(b"1000-3000 r-xp 00026000 fe:00 12      /opt/a b.so (deleted)").unwrap();
        assert_eq!((code.addresses, code.offset), (0x1000..0x3000, 0x26000));
        assert_eq!((code.inode, &*code.path), (12, "/opt/a b.so"));
        assert_eq!(parse(b"1000-3000 rw-p 00000000 fe:00 12   /opt/a"), None);
        assert_eq!(parse(b"1000-3000 r-xp 00000000 00:00 0    [vdso]"), None);
    }

    #[test]
    fn a_path_is_the_one_that_its_process_sees() {
        let line = b"1000-3000 r-xp 00000000 fe:00 12   /jail/lib/a.so";
        let path = |root| parse(line, Path::new(root)).unwrap().path;
        assert_eq!([path("/jail"), path("/j")], ["/lib/a.so", "/jail/lib/a.so"]);
    }

    #[test]
    fn what_took_the_place_of_a_file_is_not_opened() {
        let (folder, pid) = (tempfile::tempdir().unwrap(), std::process::id());
        let [path, other, fifo] = ["lib.so", "other", "fifo"].map(|name| folder.path().join(name));
        fs::write(&path, "first").unwrap();
        let mapping = mapping_of(&path);
        assert!(mapping.open(pid).is_some());

        fs::write(&other, "second").unwrap();
        fs::rename(&other, &path).unwrap();
        assert!(mapping.open(pid).is_none());

        rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, Mode::RWXU).unwrap();
        assert!(mapping_of(&fifo).open(pid).is_none());
    }

    #[test]
    fn a_deleted_executable_is_opened() {
        let mapping = Mapping {
            path: "/no/such/file".into(),
            ..mapping_of(&std::env::current_exe().unwrap())
        };
        assert!(mapping.open(std::process::id()).is_some());
    }
}
