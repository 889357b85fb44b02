//! A file as gimli reads it: on demand, through a small cache, and within a limit.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use gimli::{Error, LittleEndian, Reader, ReaderOffsetId, Result};

use crate::host;

const PAGE_BYTES: usize = 4096;
const CACHED_PAGES: usize = 16;
/// Loading a page counts as this many reads.
const READS_PER_PAGE: u32 = 256;
pub const MAX_STRING_BYTES: usize = 1024;

#[derive(Debug)]
pub struct Source<'a> {
    file: &'a File,
    /// Each page has one place, by its number.
    pages: RefCell<[(Option<usize>, Vec<u8>); CACHED_PAGES]>,
    reads_left: Cell<u32>,
    deadline: Option<Duration>,
}

impl<'a> Source<'a> {
    /// Every read after the first `max_reads` fails. A decoder's time and memory grow with its
    /// reads, so that bounds both.
    pub fn new(file: &'a File, max_reads: u32) -> Self {
        Self {
            file,
            pages: RefCell::default(),
            reads_left: Cell::new(max_reads),
            deadline: None,
        }
    }

    /// No page is loaded after this uptime.
    pub fn until(self, deadline: Duration) -> Self {
        Self {
            deadline: Some(deadline),
            ..self
        }
    }

    pub fn span(&self, range: Range<usize>) -> Span<'_> {
        Span {
            source: self,
            start: range.start,
            end: range.end.max(range.start),
        }
    }

    /// Gives `work` a lower limit, for a step that allocates as it reads.
    pub fn within<T>(&self, max_reads: u32, work: impl FnOnce() -> T) -> T {
        let spared = self.reads_left.get().saturating_sub(max_reads);
        self.reads_left.update(|left| left - spared);
        let result = work();
        self.reads_left.update(|left| left + spared);
        result
    }

    fn spend(&self, reads: u32) -> Option<()> {
        let left = self.reads_left.get().checked_sub(reads);
        self.reads_left.set(left.unwrap_or(0));
        left.map(drop)
    }

    fn read(&self, mut offset: usize, mut buffer: &mut [u8]) -> Option<()> {
        self.spend(1)?;
        let mut pages = self.pages.borrow_mut();
        while !buffer.is_empty() {
            let number = offset / PAGE_BYTES;
            let (cached, page) = &mut pages[number % CACHED_PAGES];
            if *cached != Some(number) {
                self.spend(READS_PER_PAGE)?;
                if self
                    .deadline
                    .is_some_and(|deadline| deadline <= host::uptime())
                {
                    return None;
                }
                page.resize(PAGE_BYTES, 0);
                let len = self.file.read_at(page, (number * PAGE_BYTES) as u64);
                page.truncate(len.unwrap_or(0));
                *cached = Some(number);
            }
            let rest = (page.get(offset % PAGE_BYTES..)).filter(|rest| !rest.is_empty())?;
            let filled = buffer.split_off_mut(..rest.len().min(buffer.len()))?;
            filled.copy_from_slice(&rest[..filled.len()]);
            offset += filled.len();
        }
        Some(())
    }
}

/// A range of a file.
#[derive(Debug, Clone, Copy)]
pub struct Span<'a> {
    source: &'a Source<'a>,
    start: usize,
    end: usize,
}

impl Span<'_> {
    /// What is left from `offset` on.
    pub fn at(mut self, offset: impl TryInto<usize>) -> Option<Self> {
        self.skip(offset.try_into().ok()?).ok()?;
        Some(self)
    }

    /// The next value of one of ELF's structs.
    pub fn read_struct<T: object::Pod>(&mut self) -> Option<T> {
        let mut words = [0u64; 8];
        let bytes = bytemuck::bytes_of_mut(&mut words).get_mut(..size_of::<T>())?;
        self.read_slice(bytes).ok()?;
        Some(*object::from_bytes(bytes).ok()?.0)
    }

    /// The text up to the next NUL.
    pub fn string(mut self) -> Option<String> {
        self.read_null_terminated_slice().ok()?.text()
    }

    pub fn text(self) -> Option<String> {
        Some(self.to_string_lossy().ok()?.into_owned())
    }

    fn ended(&self) -> Error {
        Error::UnexpectedEof(self.offset_id())
    }
}

impl Reader for Span<'_> {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    fn len(&self) -> usize {
        self.end - self.start
    }

    fn empty(&mut self) {
        self.start = self.end;
    }

    fn truncate(&mut self, len: usize) -> Result<()> {
        *self = self.split(len)?;
        Ok(())
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.start.wrapping_sub(base.start)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.start as u64)
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        let offset = usize::try_from(id.0).ok()?.checked_sub(self.start)?;
        (offset <= self.len()).then_some(offset)
    }

    fn find(&self, byte: u8) -> Result<usize> {
        let mut rest = *self;
        while rest.read_u8()? != byte {}
        Ok(rest.start - self.start - 1)
    }

    fn skip(&mut self, len: usize) -> Result<()> {
        self.split(len).map(drop)
    }

    fn split(&mut self, len: usize) -> Result<Self> {
        if len > self.len() {
            return Err(self.ended());
        }
        let first = self.source.span(self.start..self.start + len);
        self.start += len;
        Ok(first)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        if self.len() > MAX_STRING_BYTES {
            return Err(self.ended());
        }
        let (mut whole, mut bytes) = (*self, vec![0; self.len()]);
        whole.read_slice(&mut bytes)?;
        Ok(bytes.into())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        let text = String::from_utf8(self.to_slice()?.into_owned());
        Ok(text.map_err(|_| Error::BadUtf8)?.into())
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(&self.to_slice()?)
            .into_owned()
            .into())
    }

    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        let start = self.split(buffer.len())?.start;
        self.source.read(start, buffer).ok_or_else(|| self.ended())
    }
}
