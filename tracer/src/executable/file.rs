//! An executable or a library while the inspector has it open.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

use gimli::Reader;
use serde::{Deserialize, Serialize};

use super::elf::{Elf, Extent};
use super::go::PcLineTable;
use super::reader::Source;
use super::symbols::{self, MAX_SYMBOL_READS};

const MAX_HEADER_READS: u32 = 100_000;
/// The magic numbers of tmpfs, ramfs and hugetlbfs. A memfd is in one of them.
const IN_MEMORY: [u32; 3] = [0x0102_1994, 0x8584_58f6, 0x9584_58f6];

thread_local! {
    /// A new stack brings a question for each of its calls, and most are about one file.
    static LAST_PARSED: RefCell<Option<(Identity, Rc<Elf>)>> = const { RefCell::new(None) };
}

pub struct ElfFile {
    pub(super) elf: Rc<Elf>,
    identity: Identity,
    file: File,
}

/// Tells a file from another, and from what it was before it was rewritten.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    device: u64,
    inode: u64,
    bytes: u64,
    modified: (i64, i64),
}

/// What the agent keeps of a file.
#[derive(Debug, Serialize, Deserialize)]
pub struct Headers {
    pub identity: Identity,
    pub build_id: Option<String>,
    pub has_lines: bool,
    code: Vec<Extent>,
}

impl ElfFile {
    pub fn new(file: File) -> Option<Self> {
        let identity = Identity::of(&file)?;
        let elf = Rc::new(Elf::parse(&Source::new(&file, MAX_HEADER_READS))?);
        LAST_PARSED.set(Some((identity, elf.clone())));
        Some(Self {
            elf,
            identity,
            file,
        })
    }

    /// `None` if it is no longer the file that had this identity.
    pub fn again(file: File, identity: Identity) -> Option<Self> {
        Identity::of(&file).filter(|now| *now == identity)?;
        match LAST_PARSED.with_borrow(Clone::clone) {
            Some((last, elf)) if last == identity => Some(Self {
                elf,
                identity,
                file,
            }),
            _ => Self::new(file),
        }
    }

    pub fn headers(&self) -> Headers {
        Headers {
            identity: self.identity,
            build_id: self.build_id(),
            has_lines: self.has_lines(),
            code: self.elf.code.clone(),
        }
    }

    pub(super) fn build_id(&self) -> Option<String> {
        self.elf.build_id(&self.source(MAX_HEADER_READS))
    }

    pub fn has_lines(&self) -> bool {
        self.elf.extent(".debug_info").is_some()
    }

    /// Such a file counts against its workload's limit for as long as anyone holds it, and so does
    /// all else in its filesystem. If that can't be told, it is taken to be one.
    pub fn is_in_memory(&self) -> bool {
        rustix::fs::fstatfs(&self.file).map_or(true, |filesystem| {
            (IN_MEMORY.iter()).any(|&magic| i128::from(filesystem.f_type) == i128::from(magic))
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

    /// The linker's address for the first of these bytes of the file, which are mapped as code.
    pub fn linked_address(&self, mapped: Range<u64>) -> Option<u64> {
        let overlaps = |it: &&Extent| {
            (it.bytes.start as u64) < mapped.end && mapped.start < it.bytes.end as u64
        };
        let segment = self.elf.code.iter().find(overlaps)?;
        Some((segment.address.wrapping_add(mapped.start)).wrapping_sub(segment.bytes.start as u64))
    }

    pub fn is_go(&self) -> bool {
        self.elf.extent(".go.buildinfo").is_some()
    }

    /// A build with both cgo and PIE has no section for Go's table before Go 1.26.
    pub fn is_go_without_its_table(&self) -> bool {
        self.is_go() && PcLineTable::read(&self.elf, &self.source(MAX_HEADER_READS)).is_none()
    }

    /// The linker's addresses of the symbols whose names start with one of these.
    pub fn symbols_starting_with(&self, prefixes: &[&str]) -> BTreeMap<String, Range<u64>> {
        symbols::starting_with(&self.elf, &self.source(MAX_SYMBOL_READS), prefixes)
    }

    /// The word that a symbol for read-only data stands for.
    pub fn constant(&self, name: &str) -> Option<u64> {
        let address = self.symbols_starting_with(&[name]).get(name)?.start;
        let offset = address.checked_sub(self.elf.extent(".rodata")?.address)?;
        let source = self.source(MAX_HEADER_READS);
        self.elf
            .section(&source, ".rodata")?
            .at(offset)?
            .read_u64()
            .ok()
    }

    pub(super) fn source(&self, max_reads: u32) -> Source<'_> {
        Source::new(&self.file, max_reads)
    }
}

impl Identity {
    fn of(file: &File) -> Option<Self> {
        let metadata = file.metadata().ok()?;
        Some(Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            bytes: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        })
    }
}

impl Headers {
    /// The linker's address for the code at an offset in the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let offset = usize::try_from(offset).ok()?;
        let segment = (self.code.iter()).find(|segment| segment.bytes.contains(&offset))?;
        (segment.address).checked_add((offset - segment.bytes.start) as u64)
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.code) + self.build_id.as_ref().map_or(0, String::len)
    }
}
