//! Reads files one after another, while other threads parse ahead.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::{iter, slice};

use anyhow::Result;

use super::batch::{Batch, Ending, Sink};
use super::lock::is_being_written;
use super::reader::Reader;
use crate::input::{Input, LineTooLong, in_parallel};

struct Queue<'a, Open> {
    paths: slice::Iter<'a, PathBuf>,
    open: Open,
    current: Option<(Input, Ending<'a>)>,
    has_met_long_line: bool,
}

pub fn read_files(
    paths: &[PathBuf],
    open: impl Fn(&Path) -> Result<Input>,
    sink: &mut impl Sink,
) -> Result<()> {
    let mut queue = Queue {
        paths: paths.iter(),
        open,
        current: None,
        has_met_long_line: false,
    };
    let (spare, mut reader) = (RefCell::new(Vec::new()), Reader::default());
    loop {
        let next = || queue.fill(spare.borrow_mut().pop().unwrap_or_default());
        in_parallel(iter::from_fn(next), Batch::parse_ahead, |mut batch| {
            batch.read(&mut reader, sink)?;
            spare.borrow_mut().push(batch);
            Ok(())
        })?;
        // Several long lines at a time would take too much memory, so this file goes on alone.
        let Some((input, mut ending)) = queue.current.take() else {
            return Ok(());
        };
        ending.outcome = reader.read_to_end(input, &mut |event, text| sink.take(event, text));
        sink.end(ending, std::mem::take(&mut reader))?;
        queue.has_met_long_line = false;
    }
}

impl<'a, Open: Fn(&Path) -> Result<Input>> Queue<'a, Open> {
    fn fill(&mut self, mut batch: Batch<'a>) -> Option<Batch<'a>> {
        while batch.has_room() && !self.has_met_long_line {
            if let Some((input, _)) = &mut self.current {
                match input.next_short_block() {
                    Ok(Some(lines)) => batch.add_lines(lines),
                    Err(error) if error.is::<LineTooLong>() => self.has_met_long_line = true,
                    outcome => {
                        let outcome = outcome.map(drop);
                        let (_, ending) = self.current.take()?;
                        batch.add_end(Ending { outcome, ..ending });
                    }
                }
            } else if let Some(path) = self.paths.next() {
                #[cfg(target_os = "linux")]
                prefetch(self.paths.as_slice());
                let is_live = is_being_written(path);
                let ending = |outcome| Ending {
                    path,
                    is_live,
                    outcome,
                };
                match (self.open)(path) {
                    Ok(input) => self.current = Some((input, ending(Ok(())))),
                    Err(error) => batch.add_end(ending(Err(error))),
                }
            } else {
                break;
            }
        }
        Some(batch).filter(|batch| !batch.is_empty())
    }
}

/// Has the kernel begin to read one of the `next` files, so that the disk works while others are parsed.
#[cfg(target_os = "linux")]
fn prefetch(next: &[PathBuf]) {
    const FILES_AHEAD: usize = 8;
    // Opening a named pipe would wait for its writer.
    if let Some(path) = next.get(FILES_AHEAD).filter(|path| path.is_file())
        && let Ok(file) = std::fs::File::open(path)
    {
        let bytes = std::num::NonZero::new(1 << 20);
        let _ = rustix::fs::fadvise(file, 0, bytes, rustix::fs::Advice::WillNeed);
    }
}
