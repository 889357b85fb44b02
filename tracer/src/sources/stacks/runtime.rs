//! What a process has mapped as code, and which runtime that shows it to have.

use bytemuck::Zeroable;
use oomwhy_stacks_common::{Runtime, RuntimeKind};
use serde::{Deserialize, Serialize};

use crate::cpython::{Version, interpreter_among, version_of};
use crate::event::Lost;
use crate::executable::ElfFile;
use crate::host::Procfs;
use crate::incident::managed_runtime;
use crate::inspector::{Mapping, Question, Reply, open_handle, read_mappings};

/// It has no answer if the process is gone, or no longer runs an executable with `code_bytes` of code.
#[derive(Serialize, Deserialize)]
pub struct ReadProcess {
    pub pid: u32,
    pub code_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub enum ProcessPart {
    Mapping(Mapping),
    /// It comes last.
    Runtime(Detected),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Detected {
    Native,
    Python(Version),
    /// A collector's threads are the first to touch much of its heap, and its compiled code has no
    /// names. Any frames would blame the wrong code.
    Opaque,
}

impl Question for ReadProcess {
    type Answer = ProcessPart;

    const LOSS: Lost = Lost::Stacks;

    fn answer(self, reply: &mut Reply<ProcessPart>) -> Option<()> {
        let mappings = read_mappings(self.pid)?;
        if mappings.is_empty() || Procfs::own().stat(self.pid)?.code_bytes != Some(self.code_bytes)
        {
            return None;
        }
        let runtime = ProcessPart::Runtime(detect(self.pid, &mappings)?);
        reply.send_all(
            mappings
                .into_iter()
                .map(ProcessPart::Mapping)
                .chain([runtime]),
        )
    }
}

/// `None` if the process has a Python that could not be read, as when it has just ended.
fn detect(pid: u32, mappings: &[Mapping]) -> Option<Detected> {
    if let Some(python) = interpreter_among(mappings) {
        let file = ElfFile::new(open_handle(&python.find(pid)?)?)?;
        // A launcher has no runtime of its own, and its library may not be loaded yet.
        if file.symbols_starting_with(&["PyType_Type"]).is_empty() {
            return Some(Detected::Native);
        }
        return Some(
            version_of(&file, python, mappings).map_or(Detected::Opaque, Detected::Python),
        );
    }
    let is_managed =
        (mappings.iter()).any(|mapping| managed_runtime(mapping.file_name()).is_some());
    let program = mappings
        .first()
        .and_then(|first| ElfFile::new(open_handle(&first.find(pid)?)?));
    Some(
        if is_managed || program.is_some_and(|file| file.is_go_without_its_table()) {
            Detected::Opaque
        } else {
            Detected::Native
        },
    )
}

impl Detected {
    pub fn for_probes(self) -> Runtime {
        let (kind, python) = match self {
            Self::Native => (RuntimeKind::NATIVE, None),
            Self::Python(version) if let Some(layout) = version.layout() => {
                (RuntimeKind::PYTHON, Some(layout))
            }
            Self::Python(_) | Self::Opaque => (RuntimeKind::OPAQUE, None),
        };
        Runtime {
            kind,
            python: python.unwrap_or(Zeroable::zeroed()),
        }
    }
}
