//! Follows the log of the running kernel.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use super::cursor::Cursor;
use super::record::{Record, is_kernel_facility};
use super::stamp::Stamp;
use super::{LogFinding, Parser};
use crate::incident::Incident;

/// The kernel refuses a read that a record does not fit in.
const MAX_RECORD: usize = 8192;

#[derive(Debug)]
pub struct Follower {
    log: Log,
    parser: Parser,
    findings: Vec<LogFinding>,
    overruns: u64,
}

#[derive(Debug)]
enum Log {
    Device(File),
    /// syslog(2), for a container that has the capability and not the device. It has no position,
    /// so what is new is told by its time.
    Syscall {
        seen: Option<Duration>,
    },
}

impl Follower {
    pub fn from_now() -> io::Result<Self> {
        let mut follower = Self::from_boot()?;
        match &mut follower.log {
            Log::Device(device) => drop(device.seek(SeekFrom::End(0))?),
            Log::Syscall { seen } => {
                *seen = syscall_records(&read_all()?)
                    .next_back()
                    .and_then(|record| record.stamp.uptime);
            }
        }
        Ok(follower)
    }

    /// Starts where `dmesg` does.
    pub fn since_cleared() -> io::Result<Self> {
        let follower = Self::from_boot()?;
        if let Log::Device(device) = &follower.log {
            rustix::fs::seek(device, rustix::fs::SeekFrom::Data(0))?;
        }
        Ok(follower)
    }

    /// Starts at the oldest line that the kernel still has.
    pub fn from_boot() -> io::Result<Self> {
        let mut options = File::options();
        let log = match options
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open("/dev/kmsg")
        {
            Ok(device) => Log::Device(device),
            Err(_) if syslog(SIZE_BUFFER, &mut []).is_ok() => Log::Syscall { seen: None },
            Err(error) => return Err(error),
        };
        Ok(Self {
            log,
            parser: Parser::live(),
            findings: Vec::new(),
            overruns: 0,
        })
    }

    /// The kills logged since the last call. Never blocks. A report that has not reached its
    /// victim yet is kept for the next call.
    pub fn reports(&mut self) -> Vec<Incident> {
        self.read();
        self.take_kills(true)
    }

    /// All that the kernel has logged, with the reports that ended in no kill.
    pub fn finish(mut self) -> Vec<LogFinding> {
        self.read();
        self.parser.interrupt();
        self.findings.extend(self.parser.findings());
        self.findings
    }

    /// What has been `read` is whole once the kernel has added nothing to it for this long.
    pub fn settling_time(&self) -> Duration {
        self.parser.settling_time()
    }

    /// Of what has been `read`. The last may be a group that still grows, unless `is_settled`.
    pub fn take_kills(&mut self, is_settled: bool) -> Vec<Incident> {
        if is_settled {
            self.parser.release_kills();
        }
        let findings = self.findings.drain(..).chain(self.parser.findings());
        let kills = findings.filter_map(|finding| match finding {
            LogFinding::Incident(incident) if incident.is_kill() => Some(*incident),
            _ => None,
        });
        kills.collect()
    }

    /// How often the kernel overwrote lines before they were read, since the last call.
    pub fn take_overruns(&mut self) -> u64 {
        std::mem::take(&mut self.overruns)
    }

    /// Readable when there is something to `read`.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        match &self.log {
            Log::Device(device) => Some(device.as_fd()),
            Log::Syscall { .. } => None,
        }
    }

    /// Takes in what is new, and returns whether any of it was part of a report. Once that is
    /// false, a group kill has been logged whole.
    pub fn read(&mut self) -> bool {
        let before = self.parser.lines_used();
        let mut push = |record: Option<Record>| {
            match record {
                Some(record) if record.stamp.is_hearsay => {}
                Some(record) => self.parser.push_record(record),
                None => {
                    self.overruns += 1;
                    self.parser.interrupt();
                }
            }
            self.findings.extend(self.parser.findings());
        };
        match &mut self.log {
            Log::Device(device) => read_device(device, push),
            Log::Syscall { seen } => {
                let (text, since) = (read_all().unwrap_or_default(), *seen);
                for record in syscall_records(&text).filter(|record| record.stamp.uptime > since) {
                    *seen = record.stamp.uptime.max(*seen);
                    push(Some(record));
                }
            }
        }
        self.parser.lines_used() != before
    }
}

/// Passes on `None` where the kernel overwrote records before they were read.
fn read_device(device: &mut File, mut push: impl FnMut(Option<Record>)) {
    let mut buffer = [0; MAX_RECORD];
    loop {
        match device.read(&mut buffer) {
            Ok(length @ 1..) => {
                if let Some(record) = Record::from_kmsg(&String::from_utf8_lossy(&buffer[..length]))
                {
                    push(Some(record));
                }
            }
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => push(None),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => return,
        }
    }
}

/// `<6>[   12.345678] message`
fn syscall_records(text: &str) -> impl DoubleEndedIterator<Item = Record> {
    text.lines().filter_map(|line| {
        let mut cursor = Cursor(line);
        cursor.take("<")?;
        let is_hearsay = !is_kernel_facility(cursor.number()?);
        let (prefix, message) = cursor.0.split_at(cursor.0.find("] ")? + 2);
        Some(Record {
            stamp: Stamp {
                is_hearsay,
                ..Stamp::read(prefix).0
            },
            message: message.into(),
        })
    })
}

const READ_ALL: libc::c_int = 3;
const SIZE_BUFFER: libc::c_int = 10;

fn read_all() -> io::Result<String> {
    /// The newest lines are the ones that are kept.
    const MAX_BYTES: usize = 4 << 20;
    // Prefixes make the text longer than the kernel's buffer.
    let mut buffer = vec![0; (2 * syslog(SIZE_BUFFER, &mut [])?).min(MAX_BYTES)];
    let length = syslog(READ_ALL, &mut buffer)?;
    Ok(String::from_utf8_lossy(&buffer[..length]).into_owned())
}

fn syslog(action: libc::c_int, buffer: &mut [u8]) -> io::Result<usize> {
    let length = buffer.len().try_into().unwrap_or(libc::c_int::MAX);
    // SAFETY: the kernel writes at most `length` bytes, and the buffer has that many.
    let result = unsafe { libc::klogctl(action, buffer.as_mut_ptr().cast(), length) };
    result.try_into().map_err(|_| io::Error::last_os_error())
}
