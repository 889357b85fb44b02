//! What a process has mapped as code, and which runtime that shows it to have.

use bytemuck::Zeroable;
use oomwhy_stacks_common::{Runtime, RuntimeKind};
use serde::{Deserialize, Serialize};

use crate::cpython::{Version, interpreter_among, version_of};
use crate::event::{Lost, ManagedRuntime};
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
    Python {
        version: Version,
        is_on_musl: bool,
    },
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
        let is_on_musl = mappings
            .iter()
            .any(|it| it.path.contains("/ld-musl-") || it.path.contains("-musl/"));
        let python = version_of(&file, python, mappings).map(|version| Detected::Python {
            version,
            is_on_musl,
        });
        return Some(python.unwrap_or(Detected::Opaque));
    }
    // The JVM's own frames are left out, and those of the libraries that it calls are worth having.
    let mut managed = mappings
        .iter()
        .filter_map(|mapping| managed_runtime(mapping.file_name()));
    let is_managed = managed.any(|runtime| runtime != ManagedRuntime::Jvm);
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
        let python = match self {
            Self::Python {
                version,
                is_on_musl: true,
            } => version.layout_on_musl(),
            Self::Python { version, .. } => version.layout(),
            Self::Native | Self::Opaque => None,
        };
        let kind = match self {
            Self::Native => RuntimeKind::NATIVE,
            _ if python.is_some() => RuntimeKind::PYTHON,
            _ => RuntimeKind::OPAQUE,
        };
        Runtime {
            kind,
            python: python.unwrap_or(Zeroable::zeroed()),
        }
    }
}
