//! An executable or a library, kept open so that it can be read after its process is dead.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use gimli::Reader;

use super::elf::Elf;
use super::in_memory::{is_deleted, is_in_memory, release};
use super::reader::Source;

const MAX_HEADER_READS: u32 = 100_000;
/// The agent may have only 1,024 descriptors, and needs some of them to report a kill.
const MAX_OPEN: usize = 512;
const MAX_OPEN_FOR_A_CGROUP: usize = 48;

#[derive(Debug)]
pub struct Binary {
    /// As its process sees it.
    pub path: String,
    pub build_id: Option<String>,
    pub(super) elf: Elf,
    file: File,
    is_in_memory: bool,
    /// A thread is looking up names in it, and may be stuck.
    is_in_use: AtomicBool,
}

impl Binary {
    pub fn new(file: File, path: String) -> Option<Self> {
        let source = Source::new(&file, MAX_HEADER_READS);
        let elf = Elf::parse(&source)?;
        Some(Self {
            path,
            build_id: elf.build_id(&source),
            elf,
            is_in_memory: is_in_memory(&file),
            file,
            is_in_use: AtomicBool::new(false),
        })
    }

    /// The first words of one of its sections.
    pub fn words<const N: usize>(&self, section: &str) -> Option<[u64; N]> {
        let (source, mut words) = (self.source(MAX_HEADER_READS), [0; N]);
        let mut section = self.elf.section(&source, section)?;
        for word in &mut words {
            *word = section.read_u64().ok()?;
        }
        Some(words)
    }

    pub(super) fn source(&self, max_reads: u32) -> Source<'_> {
        Source::new(&self.file, max_reads)
    }

    /// Does nothing while earlier work is unfinished, so a file that hangs holds one thread only.
    pub(super) fn unless_in_use<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        if self.is_in_use.swap(true, Relaxed) {
            return None;
        }
        let result = work();
        self.is_in_use.store(false, Relaxed);
        Some(result)
    }
}

/// Each file is opened once, so two are equal only if they are the same.
impl PartialEq for Binary {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Binary {}

impl Hash for Binary {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        std::ptr::hash(self, hasher);
    }
}

/// The path is part of it, since another tenant's name for the same file is not to be shown.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    device: u64,
    inode: u64,
    changed: (i64, i64),
    path: String,
}

/// The files that are open, each with the cgroup that opened it. The last stack to go closes one.
#[derive(Default)]
pub struct Binaries(HashMap<Identity, (Weak<Binary>, u64)>);

impl Binaries {
    pub fn share(&mut self, file: File, path: &str, cgroup_id: u64) -> Option<Arc<Binary>> {
        if is_deleted(&file) && is_in_memory(&file) {
            return None;
        }
        let metadata = file.metadata().ok()?;
        let identity = Identity {
            device: metadata.dev(),
            inode: metadata.ino(),
            changed: (metadata.mtime(), metadata.mtime_nsec()),
            path: path.into(),
        };
        if let Some(open) = self.0.get(&identity).and_then(|(open, _)| open.upgrade()) {
            return Some(open);
        }
        self.0.retain(|_, (binary, _)| binary.strong_count() > 0);
        let own = self.0.values().filter(|(_, opener)| *opener == cgroup_id);
        if self.0.len() >= MAX_OPEN || own.count() >= MAX_OPEN_FOR_A_CGROUP {
            return None;
        }
        let binary = Arc::new(Binary::new(file, path.into())?);
        self.0
            .insert(identity, (Arc::downgrade(&binary), cgroup_id));
        Some(binary)
    }

    /// Lets go of the files in memory that have been deleted since they were opened.
    pub fn release_deleted(&self) {
        for binary in self.0.values().filter_map(|(open, _)| open.upgrade()) {
            if binary.is_in_memory && is_deleted(&binary.file) {
                release(&binary.file);
            }
        }
    }
}
