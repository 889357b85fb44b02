//! Appends one node's events to a folder. Every call may block for as long as the disk does.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::Path;

use jiff::Timestamp;

use super::files::{Files, Retention, Slot, day_of};
use super::lock::{try_lock, unlock};
use crate::event::Event;
use crate::render::json_line;

/// How many files of one day may be locked by others before the writer gives up.
const MAX_WRITERS: u32 = 64;

#[derive(Debug)]
pub struct Writer {
    files: Files,
    pub retention: Retention,
    open: Option<Open>,
}

#[derive(Debug)]
struct Open {
    file: File,
    slot: Slot,
    /// The file ends in the middle of a line.
    is_torn: bool,
}

impl Drop for Open {
    fn drop(&mut self) {
        unlock(&self.file);
    }
}

impl Writer {
    pub fn new(folder: &Path, node: &str, retention: Retention) -> Self {
        Self {
            files: Files::new(folder, node),
            retention,
            open: None,
        }
    }

    /// Makes sure that the file for `now` is open, and returns whether it is a different one.
    /// `closing` go at the end of a file that is done with.
    pub fn turn_to(
        &mut self,
        now: Timestamp,
        closing: impl FnOnce() -> Option<Event>,
    ) -> io::Result<bool> {
        if let Some(open) = &self.open {
            let status = rustix::fs::fstat(&open.file).ok();
            let size = status
                .filter(|status| status.st_nlink > 0)
                .map(|status| status.st_size.unsigned_abs());
            if open.slot.day == day_of(now) && size.is_some_and(|size| self.has_room(size)) {
                return Ok(false);
            }
            if let Some(event) = closing() {
                // The next file may work where this one does not.
                let _ = self.append(&event).and_then(|()| self.sync());
            }
            self.open = None;
        }
        let open = self.open_for(now)?;
        if let Err(error) = self.files.prune(self.retention, open.slot, now) {
            log::warn!(
                "can't remove old history from {}: {error}",
                self.files.folder.display()
            );
        }
        self.open = Some(open);
        Ok(true)
    }

    fn has_room(&self, size: u64) -> bool {
        size < self.retention.file_bytes()
    }

    fn open_for(&self, now: Timestamp) -> io::Result<Open> {
        // Events hold every user's command lines.
        DirBuilder::new()
            .recursive(true)
            .mode(0o750)
            .create(&self.files.folder)?;
        let day = day_of(now);
        let first = match self
            .files
            .list()?
            .into_iter()
            .find(|(slot, _)| slot.day == day)
        {
            Some((slot, size)) => slot.number.saturating_add((!self.has_room(size)).into()),
            None => 1,
        };
        for number in first..first.saturating_add(MAX_WRITERS) {
            let slot = Slot { day, number };
            let file = (File::options()
                .read(true)
                .append(true)
                .create(true)
                .mode(0o640))
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(self.files.path(slot))?;
            let metadata = file.metadata()?;
            if metadata.is_file() && try_lock(&file) {
                let mut last = [b'\n'];
                file.read_at(&mut last, metadata.len().saturating_sub(1))?;
                // Without this, a power cut can lose the file's name. Some filesystems refuse it.
                let _ = File::open(&self.files.folder).and_then(|folder| folder.sync_all());
                let is_torn = last != [b'\n'];
                return Ok(Open {
                    file,
                    slot,
                    is_torn,
                });
            }
        }
        Err(io::Error::other("other writers hold all of today's files"))
    }

    /// After an error, `turn_to` opens the file anew.
    pub fn append(&mut self, event: &Event) -> io::Result<()> {
        self.append_line(json_line(event).as_bytes())
    }

    /// The same for an event that is serialised already.
    pub fn append_line(&mut self, line: &[u8]) -> io::Result<()> {
        let mut open = self.open.take().ok_or(io::ErrorKind::NotConnected)?;
        if open.is_torn {
            open.file.write_all(b"\n")?;
        }
        open.file.write_all(line)?;
        open.is_torn = false;
        self.open = Some(open);
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        let open = self.open.take().ok_or(io::ErrorKind::NotConnected)?;
        open.file.sync_data()?;
        self.open = Some(open);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::history::is_being_written;

    #[test]
    fn a_copy_of_the_descriptor_does_not_keep_the_lock() {
        let folder = tempfile::tempdir().unwrap();
        let retention = Retention {
            max_bytes: 1 << 20,
            max_age: Duration::from_hours(72),
            others_max_age: None,
        };
        let writer = Writer::new(folder.path(), "n1", retention);
        let open = writer.open_for(Timestamp::now()).unwrap();
        let (path, _copy) = (writer.files.path(open.slot), open.file.try_clone().unwrap());
        assert!(is_being_written(&path));
        drop(open);
        assert!(!is_being_written(&path));
    }
}
