//! What a process has mapped, and finding those files safely.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::in_root::find_in_root;
use super::process_files::ProcessFiles;

const MAX_MAPS_BYTES: u64 = 16 << 20;
const MAX_MAPPINGS: usize = 1024;
const MAX_PATH_BYTES: usize = 512;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub device: (u32, u32),
    pub inode: u64,
    pub path: String,
}

/// One line of /proc/PID/maps. Its path is empty, or such as `[heap]`, where no file is mapped.
pub struct MapsLine {
    pub mapping: Mapping,
    /// Such as `rw-p`.
    pub permissions: [u8; 4],
}

/// In the order of their addresses.
pub fn read_maps(pid: u32) -> Option<impl Iterator<Item = MapsLine>> {
    let file = File::open(ProcessFiles::of(pid).path("maps")).ok()?;
    let lines = BufReader::new(file.take(MAX_MAPS_BYTES)).split(b'\n');
    let root = std::fs::read_link(ProcessFiles::of(pid).root()).ok()?;
    Some((lines.map_while(Result::ok)).filter_map(move |line| parse(&line, &root)))
}

/// The files that it has mapped as code.
pub fn read_mappings(pid: u32) -> Option<Vec<Mapping>> {
    let code = read_maps(pid)?.filter(MapsLine::is_code_in_file);
    Some(code.map(|line| line.mapping).take(MAX_MAPPINGS).collect())
}

/// `7f2c1a026000-7f2c1a17b000 r-xp 00026000 fe:00 1234    /usr/lib/libc.so.6`
///
/// The paths of a process that has called `chroot` start with its `root`, and are kept without it.
fn parse(line: &[u8], root: &Path) -> Option<MapsLine> {
    let mut fields = str::from_utf8(line).ok()?.splitn(6, ' ');
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = fields.next()?.split_once('-')?;
    let permissions = fields.next()?.as_bytes().try_into().ok()?;
    let (offset, (major, minor)) = (hex(fields.next()?)?, fields.next()?.split_once(':')?);
    let inode = fields.next()?.parse().ok()?;
    let path = fields.next()?.trim_start().trim_end_matches(" (deleted)");
    if path.len() > MAX_PATH_BYTES {
        return None;
    }
    let inside = Path::new(path)
        .strip_prefix(root)
        .ok()
        .and_then(Path::to_str);
    let mapping = Mapping {
        addresses: hex(start)?..hex(end)?,
        offset,
        device: (hex(major)?.try_into().ok()?, hex(minor)?.try_into().ok()?),
        inode,
        path: inside.map_or_else(|| path.into(), |inside| format!("/{inside}")),
    };
    Some(MapsLine {
        mapping,
        permissions,
    })
}

impl MapsLine {
    pub fn is_file(&self) -> bool {
        self.mapping.path.starts_with('/')
    }

    pub fn is_code_in_file(&self) -> bool {
        self.is_file() && self.permissions.contains(&b'x')
    }
}

impl Mapping {
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_of_same_file(&self, other: &Self) -> bool {
        (self.device, self.inode, &self.path) == (other.device, other.inode, &other.path)
    }

    /// An `O_PATH` handle on the mapped file, and on nothing that has taken its place.
    /// /proc/PID/map_files would be simpler, but takes CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE.
    pub fn find(&self, pid: u32) -> Option<OwnedFd> {
        let (files, flags) = (ProcessFiles::of(pid), OFlags::PATH | OFlags::CLOEXEC);
        // The executable can be reached even after it was deleted.
        let executable = || rustix::fs::open(files.path("exe"), flags, Mode::empty()).ok();
        let by_path = find_in_root(&files.root(), &self.path).filter(|handle| self.is(handle));
        by_path.or_else(|| executable().filter(|handle| self.is(handle)))
    }

    fn is(&self, handle: &OwnedFd) -> bool {
        rustix::fs::fstat(handle).is_ok_and(|status| {
            // Overlay filesystems report another device, and can set an inode number's high bits.
            (status.st_ino ^ self.inode).trailing_zeros() >= 32
                && FileType::from_raw_mode(status.st_mode) == FileType::RegularFile
        })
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
            device: (0, 0),
            inode: fs::metadata(path).unwrap().ino(),
            path: path.to_str().unwrap().into(),
        }
    }

    #[test]
    fn only_code_in_files_is_kept() {
        let parse = |line: &[u8]| {
            let code = parse(line, Path::new("/")).filter(MapsLine::is_code_in_file);
            code.map(|line| line.mapping)
        };
        let code = parse(b"1000-3000 r-xp 00026000 fe:00 12      /opt/a b.so (deleted)").unwrap();
        assert_eq!((code.addresses, code.offset), (0x1000..0x3000, 0x26000));
        assert_eq!((code.inode, &*code.path), (12, "/opt/a b.so"));
        assert_eq!(parse(b"1000-3000 rw-p 00000000 fe:00 12   /opt/a"), None);
        assert_eq!(parse(b"1000-3000 r-xp 00000000 00:00 0    [vdso]"), None);
    }

    #[test]
    fn a_path_is_the_one_that_its_process_sees() {
        let line = b"1000-3000 r-xp 00000000 fe:00 12   /jail/lib/a.so";
        let path = |root| parse(line, Path::new(root)).unwrap().mapping.path;
        assert_eq!([path("/jail"), path("/j")], ["/lib/a.so", "/jail/lib/a.so"]);
    }

    #[test]
    fn what_took_the_place_of_a_file_is_not_opened() {
        let (folder, pid) = (tempfile::tempdir().unwrap(), std::process::id());
        let [path, other, fifo] = ["lib.so", "other", "fifo"].map(|name| folder.path().join(name));
        fs::write(&path, "first").unwrap();
        let mapping = mapping_of(&path);
        assert!(mapping.find(pid).is_some());

        fs::write(&other, "second").unwrap();
        fs::rename(&other, &path).unwrap();
        assert!(mapping.find(pid).is_none());

        rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, Mode::RWXU).unwrap();
        assert!(mapping_of(&fifo).find(pid).is_none());
    }

    #[test]
    fn a_deleted_executable_is_opened() {
        let mapping = Mapping {
            path: "/no/such/file".into(),
            ..mapping_of(&std::env::current_exe().unwrap())
        };
        assert!(mapping.find(std::process::id()).is_some());
    }
}
