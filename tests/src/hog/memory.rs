//! Ways to use memory.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::str::FromStr;
use std::time::{Duration, Instant};
use std::{ptr, thread};

use anyhow::{Context, Result, ensure};

use crate::process::check;

/// Large enough that malloc maps each on its own, and unmaps it when it is freed.
const CHUNK: usize = 256 << 10;
const PAGE: usize = 4096;

pub fn size(text: &str) -> Result<usize> {
    let shift = match text.chars().last() {
        _ if text == "all" => return Ok(usize::MAX),
        Some('K') => 10,
        _ => 20,
    };
    let number = text
        .strip_suffix(['K', 'M'])
        .context("a size ends in K or M")?;
    Ok(number.parse::<usize>()? << shift)
}

/// `SIZE`, `SIZE@RATE` or `SIZE@RATE,busy`.
#[derive(Clone, Copy)]
pub struct Amount {
    bytes: usize,
    per_second: Option<usize>,
    /// It computes between chunks, and does not sleep.
    is_busy: bool,
}

impl FromStr for Amount {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let busy = text.strip_suffix(",busy");
        let text = busy.unwrap_or(text);
        let (bytes, rate) = text
            .split_once('@')
            .map_or((text, None), |(a, b)| (a, Some(b)));
        Ok(Self {
            bytes: size(bytes)?,
            per_second: rate.map(size).transpose()?,
            is_busy: busy.is_some(),
        })
    }
}

impl Amount {
    fn in_chunks(self, chunk: usize, mut take: impl FnMut() -> Result<()>) -> Result<()> {
        let start = Instant::now();
        for taken in (0..self.bytes).step_by(chunk) {
            if let Some(rate) = self.per_second {
                let due = Duration::from_secs_f64(taken as f64 / rate as f64);
                while self.is_busy && start.elapsed() < due {}
                thread::sleep(due.saturating_sub(start.elapsed()));
            }
            take()?;
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Heap(Vec<Vec<u8>>);

impl Heap {
    pub fn take(&mut self, amount: Amount) -> Result<()> {
        // SAFETY: it takes no pointer. It stops malloc from raising its threshold for mapping.
        unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10) };
        amount.in_chunks(CHUNK, || {
            // malloc's header makes it a whole number of pages.
            let mut chunk = vec![0; CHUNK - 32];
            chunk.iter_mut().step_by(PAGE).for_each(|byte| *byte = 1);
            self.0.push(std::hint::black_box(chunk));
            Ok(())
        })
    }

    pub fn free(&mut self, bytes: usize) {
        self.0.truncate(self.0.len().saturating_sub(bytes / CHUNK));
    }
}

pub fn fill_pipes(amount: Amount) -> Result<()> {
    const PIPE: i32 = 1 << 20;
    amount.in_chunks(PIPE as usize, || {
        let (reader, mut writer) = io::pipe()?;
        // SAFETY: the descriptor is open, and the argument is a number.
        check(unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_SETPIPE_SZ, PIPE) })?;
        (0..PIPE)
            .step_by(PAGE)
            .try_for_each(|_| writer.write_all(&[1; PAGE]))?;
        std::mem::forget(reader);
        Ok(())
    })
}

pub fn map(path: &str, for_ever: bool) -> Result<()> {
    let file = File::open(path)?;
    let len = usize::try_from(file.metadata()?.len())?;
    // SAFETY: a new mapping, which nothing else refers to.
    let start = unsafe {
        libc::mmap(
            ptr::null_mut(),
            len,
            libc::PROT_READ,
            libc::MAP_SHARED,
            file.as_raw_fd(),
            0,
        )
    };
    ensure!(start != libc::MAP_FAILED, io::Error::last_os_error());
    // SAFETY: the range is the mapping. Without read-ahead, each page waits for the disk.
    check(unsafe { libc::madvise(start, len, libc::MADV_RANDOM) })?;
    loop {
        for offset in (0..len).step_by(PAGE) {
            // SAFETY: the offset is inside the mapping, which is never unmapped.
            unsafe { start.cast::<u8>().add(offset).read_volatile() };
        }
        if !for_ever {
            return Ok(());
        }
    }
}

pub fn bind(node: u32) -> Result<()> {
    let mask: u64 = 1 << node;
    // SAFETY: the kernel reads 64 bits from `mask`.
    check(unsafe {
        libc::syscall(
            libc::SYS_set_mempolicy,
            libc::MPOL_BIND,
            &raw const mask,
            64,
        )
    })
    .map(drop)
}
