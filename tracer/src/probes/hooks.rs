//! Which hooks give what, and attaching to them.

use aya::programs::{Program, ProgramError};
use aya::{Btf, Ebpf};
use oomwhy_common::Field;

use super::layout::Layout;
use super::obstacle::Obstacle;
use crate::event::Step;

#[derive(Debug, Clone, Copy)]
enum Hook {
    Entry(&'static str),
    Exit(&'static str),
    Tracepoint(&'static str),
}

/// Something that the agent can tell, and the hooks that it takes.
#[derive(Debug)]
pub struct Feature {
    pub name: &'static str,
    /// In the order of attachment: the one that starts the work comes last.
    hooks: &'static [Hook],
    fields: &'static [Field],
}

pub const KILLS: Feature = Feature {
    name: "kills and their victims",
    hooks: &[
        Hook::Exit("oom_kill_process"),
        Hook::Tracepoint("signal_generate"),
        Hook::Entry("oom_kill_process"),
    ],
    fields: &[],
};

/// A kill is reported without these.
pub const DETAILS: &[Feature] = &[
    Feature {
        name: "command lines",
        hooks: &[Hook::Tracepoint("signal_deliver")],
        fields: &[],
    },
    Feature {
        name: "top consumers",
        hooks: &[
            Hook::Entry("oom_evaluate_task"),
            Hook::Entry("out_of_memory"),
        ],
        fields: &[],
    },
    Feature {
        name: "the flight recorder",
        hooks: &[Hook::Entry("page_counter_try_charge")],
        fields: &[Field::MemcgId, Field::MemcgSerial, Field::CounterParent],
    },
    Feature {
        name: "peaks of ended cgroups",
        hooks: &[Hook::Tracepoint("cgroup_rmdir")],
        fields: &[Field::CounterPeak],
    },
];

impl Feature {
    pub fn hook_names(&self) -> Vec<&'static str> {
        let mut names: Vec<_> = self.hooks.iter().map(|hook| hook.name()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

impl Hook {
    fn name(self) -> &'static str {
        match self {
            Self::Entry(name) | Self::Exit(name) | Self::Tracepoint(name) => name,
        }
    }

    fn program_name(self, step: &Step) -> String {
        match (self, step) {
            (Self::Entry(name), Step::Fentry) => format!("fentry_{name}"),
            (Self::Exit(name), Step::Fentry) => format!("fexit_{name}"),
            (Self::Entry(name), _) => format!("kprobe_{name}"),
            (Self::Exit(name), _) => format!("kretprobe_{name}"),
            (Self::Tracepoint(name), _) => name.into(),
        }
    }
}

pub struct Attacher<'a> {
    pub ebpf: &'a mut Ebpf,
    pub layout: &'a Layout,
    /// Parsed when first needed, which for kprobes is never.
    pub btf: Option<Btf>,
}

impl Attacher<'_> {
    /// Attaches all of a feature's hooks, or none.
    pub fn attach(&mut self, feature: &Feature, step: &Step) -> Result<(), Obstacle> {
        self.layout.require(feature.fields.iter().copied())?;
        if *step == Step::Kprobe {
            self.layout.require([Field::Argument0, Field::Argument1])?;
        } else if self.btf.is_none() {
            self.btf =
                Some(Btf::from_sys_fs().map_err(|error| Obstacle::BadBtf(error.to_string()))?);
        }
        for (attached, hook) in feature.hooks.iter().enumerate() {
            if let Err(error) = self.attach_hook(*hook, step) {
                feature.hooks[..=attached]
                    .iter()
                    .for_each(|hook| self.unload(*hook, step));
                return Err(Obstacle::from_aya(hook.name(), &error));
            }
        }
        Ok(())
    }

    fn attach_hook(&mut self, hook: Hook, step: &Step) -> Result<(), ProgramError> {
        let name = hook.name();
        match (self.ebpf.program_mut(&hook.program_name(step)), &self.btf) {
            (Some(Program::FEntry(it)), Some(btf)) => {
                it.load(name, btf).and_then(|()| it.attach().map(drop))
            }
            (Some(Program::FExit(it)), Some(btf)) => {
                it.load(name, btf).and_then(|()| it.attach().map(drop))
            }
            (Some(Program::KProbe(it)), _) => it.load().and_then(|()| it.attach(name, 0).map(drop)),
            (Some(Program::RawTracePoint(it)), _) => {
                it.load().and_then(|()| it.attach(name).map(drop))
            }
            _ => Err(ProgramError::UnexpectedProgramType),
        }
    }

    fn unload(&mut self, hook: Hook, step: &Step) {
        // It fails only for a program that never loaded.
        let _ = match self.ebpf.program_mut(&hook.program_name(step)) {
            Some(Program::FEntry(it)) => it.unload(),
            Some(Program::FExit(it)) => it.unload(),
            Some(Program::KProbe(it)) => it.unload(),
            Some(Program::RawTracePoint(it)) => it.unload(),
            _ => Ok(()),
        };
    }
}
