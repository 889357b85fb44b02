//! The parts of /proc/PID that are the process's own memory and files. A read of any of them can
//! block for good, so this is only for use in `Question::answer`.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::host::Procfs;
use crate::incident::Environment;

pub struct ProcessFiles(PathBuf);

impl ProcessFiles {
    pub fn of(pid: u32) -> Self {
        Self::below(&Procfs::own(), pid)
    }

    pub fn below(procfs: &Procfs, pid: u32) -> Self {
        Self(procfs.folder_of(pid))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// The filesystem as the process sees it.
    pub fn root(&self) -> PathBuf {
        self.path("root")
    }

    /// Reads up to `max_bytes` of a file in /proc/PID.
    ///
    /// During a read of `cmdline` the kernel keeps the process's memory from being freed, and
    /// allocates a page. On a full node that allocation waits, so the OOM killer frees nothing by
    /// killing this process, and goes on to kill others. Reading our own `cmdline` first needs a page
    /// too, so the wait happens there, while we hold nobody's memory. The buffer is on the stack and
    /// already written to, so filling it takes no page either.
    pub fn read(&self, name: &str, max_bytes: usize) -> Option<Vec<u8>> {
        let own = File::open("/proc/self/cmdline").ok()?;
        let mut file = File::open(self.path(name)).ok()?.take(max_bytes as u64);
        let (mut bytes, mut chunk) = (Vec::new(), [0; 4096]);
        loop {
            own.read_at(&mut chunk, 0).ok()?;
            match file.read(&mut chunk).ok()? {
                0 => return Some(bytes),
                count => bytes.extend_from_slice(&chunk[..count]),
            }
        }
    }

    /// `None` if it is larger than `max_bytes`, so that a missing variable always means that it is not set.
    pub fn environment(&self, max_bytes: usize) -> Option<Environment> {
        let bytes = self.read("environ", max_bytes + 1)?;
        (1..=max_bytes)
            .contains(&bytes.len())
            .then(|| Environment::parse(&bytes))
    }

    /// The path of its standard output, if that is a file. The file itself is not touched.
    pub fn output_file(&self) -> Option<String> {
        let target = fs::read_link(self.path("fd/1")).ok()?;
        let path = target.into_os_string().into_string().ok()?;
        let is_device = path.starts_with("/dev/") && !path.starts_with("/dev/shm/");
        (path.starts_with('/') && !is_device && !path.ends_with(" (deleted)")).then_some(path)
    }
}
