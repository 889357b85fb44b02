//! Turns a sample into calls. For native code that reads the workload's files, which can block.

use std::collections::HashMap;
use std::time::Duration;

use oomwhy_stacks_common::{Owner, Runtime, RuntimeKind, Sample};

use super::architecture::IS_ARM64;
use super::native::{Binaries, Process, Registers, Unwinder};
use super::stack::Call;
use super::{python, runtime};

/// For the lists of what processes have mapped.
const MAX_PROCESS_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Decoded {
    /// Innermost first. A sample without any is dropped.
    pub calls: Vec<Call>,
    pub is_whole: bool,
    /// What the probes should know of the sample's executable.
    pub runtime: Option<Runtime>,
}

#[derive(Default)]
pub struct Decoder {
    processes: HashMap<Owner, (Process, Runtime)>,
    process_bytes: usize,
    binaries: Binaries,
    unwinder: Unwinder,
}

impl Decoder {
    pub fn decode(&mut self, sample: &Sample, tail: &[u8]) -> Decoded {
        if sample.python_minor != 0 {
            let (frames, is_whole) = python::frames(sample, tail);
            return Decoded {
                calls: frames.into_iter().map(Call::Python).collect(),
                is_whole,
                runtime: None,
            };
        }
        if sample.runtime == RuntimeKind::OPAQUE {
            return Decoded::default();
        }
        let (decoded, is_mapped) = self.unwind(sample, tail);
        // An address that is in no file may be in one that was mapped after the list was read.
        let read_at = (self.processes.get(&sample.owner)).map(|(process, _)| process.read_at);
        if is_mapped || read_at >= Some(Duration::from_nanos(sample.boot_ns)) {
            return decoded;
        }
        self.read_process(sample);
        self.unwind(sample, tail).0
    }

    /// Libraries come and go, and the lists keep files open.
    pub fn forget_processes(&mut self) {
        self.processes = HashMap::new();
        self.process_bytes = 0;
        self.binaries.release_deleted();
    }

    fn read_process(&mut self, sample: &Sample) {
        let (pid, executable) = (sample.owner.pid, sample.executable);
        if let Some(process) = Process::read(pid, executable.cgroup_id, executable.code_bytes)
            && let Some(runtime) = runtime::detect(&process, &mut self.binaries)
        {
            if self.process_bytes > MAX_PROCESS_BYTES {
                self.forget_processes();
            }
            self.process_bytes += process.bytes();
            self.processes.insert(sample.owner, (process, runtime));
        }
    }

    /// Also says whether every address was in a known mapping.
    fn unwind(&mut self, sample: &Sample, tail: &[u8]) -> (Decoded, bool) {
        let Some((process, runtime)) = self.processes.get(&sample.owner) else {
            return (Decoded::default(), false);
        };
        // A process that has not loaded its runtime yet does not speak for those that have.
        let is_news = runtime.kind != sample.runtime && sample.runtime != RuntimeKind::PYTHON;
        let mut decoded = Decoded {
            runtime: Some(*runtime).filter(|_| is_news),
            ..Decoded::default()
        };
        // These would be the frames of an interpreter that the probes did not know yet.
        if is_news && runtime.kind != RuntimeKind::NATIVE {
            return (decoded, true);
        }
        let known = sample.addresses.iter().take_while(|&&address| address != 0);
        let registers = Registers {
            addresses: &sample.addresses[..known.count()],
            stack_pointer: sample.stack_pointer,
            frame_pointer: sample.frame_pointer,
            link_register: Some(sample.link_register).filter(|_| IS_ARM64),
            stack: tail,
        };
        let mut is_mapped = true;
        let unwound = self.unwinder.unwind(&registers, |address| {
            is_mapped &= process.has_mapped(address);
            process.locate(address, &mut self.binaries)
        });
        let mut function_start = unwound.function_start;
        let native = |(binary, address)| Call::Native {
            binary,
            address,
            function_start: function_start.take(),
        };
        decoded.calls = unwound.calls.into_iter().map(native).collect();
        decoded.is_whole = unwound.is_whole;
        (decoded, is_mapped)
    }
}
