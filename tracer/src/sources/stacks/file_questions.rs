//! What the agent asks the inspector about the files that a process has mapped.

use std::fs;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::event::{Frame, Lost};
use crate::executable::{ElfFile, Headers, Identity, UnwindRule, look_up, rule_at};
use crate::host;
use crate::inspector::{Mapping, ProcessFiles, Question, Reply, open_handle};

/// The lookup of names stops by itself after this long, with what it has found.
const TIME_FOR_NAMES: Duration = Duration::from_millis(1500);

/// A file that was opened before, and a way to it for when no handle comes with the question.
#[derive(Clone, Serialize, Deserialize)]
pub struct MappedFile {
    pub pid: u32,
    pub mapping: Mapping,
    pub identity: Identity,
}

impl MappedFile {
    fn open(&self, handle: Option<OwnedFd>) -> Option<ElfFile> {
        let handle = handle.or_else(|| self.mapping.find(self.pid))?;
        ElfFile::again(open_handle(&handle)?, self.identity)
    }
}

/// The answer comes with a handle on the file, if one is wanted and the file may be held.
#[derive(Serialize, Deserialize)]
pub struct OpenFile {
    pub pid: u32,
    pub mapping: Mapping,
    pub wants_handle: bool,
}

impl Question for OpenFile {
    type Answer = Headers;

    const LOSS: Lost = Lost::Stacks;

    fn answer(self, reply: &mut Reply<Headers>) -> Option<()> {
        let handle = self.mapping.find(self.pid)?;
        let file = ElfFile::new(open_handle(&handle)?)?;
        let is_held = self.wants_handle && !file.is_in_memory();
        reply.send_with_handle(&file.headers(), is_held.then(|| handle.as_fd()))
    }
}

#[derive(Serialize, Deserialize)]
pub struct FindRule {
    pub file: MappedFile,
    pub address: u64,
}

impl Question for FindRule {
    type Answer = UnwindRule;

    const LOSS: Lost = Lost::Stacks;

    fn answer(self, reply: &mut Reply<UnwindRule>) -> Option<()> {
        let file = self.file.open(reply.handle.take())?;
        reply.send(&rule_at(&file, self.address))
    }
}

#[derive(Serialize, Deserialize)]
pub struct LookUpNames {
    pub file: MappedFile,
    /// Those that matter most come first, since the answers may not all fit.
    pub addresses: Vec<u64>,
    pub with_lines: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Named {
    pub address: u64,
    /// Innermost first. There are several where calls were inlined.
    pub frames: Vec<Frame>,
    /// The file has no more to say of the address.
    pub is_final: bool,
}

impl Question for LookUpNames {
    type Answer = Named;

    const LOSS: Lost = Lost::Stacks;

    fn answer(self, reply: &mut Reply<Named>) -> Option<()> {
        let (file, deadline) = (
            self.file.open(reply.handle.take())?,
            host::uptime() + TIME_FOR_NAMES,
        );
        let names = look_up(
            &file,
            &self.file.mapping.path,
            &self.addresses,
            self.with_lines,
            deadline,
        );
        let is_final = (self.with_lines || !file.has_lines()) && host::uptime() < deadline;
        reply.send_all(names.map(|(address, frames)| Named {
            address,
            frames,
            is_final,
        }))
    }
}

/// Which of these files their processes still map.
#[derive(Serialize, Deserialize)]
pub struct FindStillMapped(pub Vec<MappedFile>);

impl Question for FindStillMapped {
    /// A pid, and the first address of the mapping.
    type Answer = (u32, u64);

    const LOSS: Lost = Lost::Stacks;

    fn answer(self, reply: &mut Reply<Self::Answer>) -> Option<()> {
        reply.send_all(self.0.iter().filter_map(|MappedFile { pid, mapping, .. }| {
            let Range { start, end } = mapping.addresses;
            let target =
                fs::read_link(ProcessFiles::of(*pid).path(&format!("map_files/{start:x}-{end:x}")))
                    .ok()?;
            let path = target.to_str()?.trim_end_matches(" (deleted)");
            path.ends_with(&mapping.path).then_some((*pid, start))
        }))
    }
}

/// Closes the handle that comes with it.
#[derive(Serialize, Deserialize)]
pub struct Close;

impl Question for Close {
    type Answer = ();

    const LOSS: Lost = Lost::Stacks;

    fn answer(self, reply: &mut Reply<()>) -> Option<()> {
        reply.handle.take().map(drop)
    }
}
