//! Which hooks give what, and attaching to them.

use aya::programs::{Program, ProgramError};
use aya::{Btf, Ebpf, Endianness};
use oomwhy_common::Field;

use super::assembly::gaps::{CGROUPS, LIMITS, SIZES};
use super::layout::Layout;
use super::obstacle::Obstacle;
use crate::event::Step;

#[derive(Debug, Clone, Copy)]
enum Hook {
    Entry(&'static str),
    Exit(&'static str),
    /// An exit that also sees the arguments, which only fexit does.
    Outcome(&'static str),
    Tracepoint(&'static str),
}

/// Something that the agent can tell, and the hooks that it takes.
#[derive(Debug)]
pub struct Feature {
    pub name: &'static str,
    /// In the order of attachment: the one that starts the work comes last.
    hooks: &'static [Hook],
    fields: &'static [&'static [Field]],
}

/// Where a process's arguments are.
const ARGUMENTS: &[Field] = &[Field::TaskMm, Field::MmArgStart, Field::MmArgEnd];
/// Where a kprobe finds the arguments of its function.
const REGISTERS: &[Field] = &[Field::Argument0, Field::Argument1];

pub const KILLS: Feature = Feature {
    name: "kills and their victims",
    hooks: &[
        Hook::Exit("oom_kill_process"),
        Hook::Tracepoint("signal_generate"),
        Hook::Entry("oom_kill_process"),
    ],
    // Without a pid there is no kill to report.
    fields: &[&[Field::TaskPid, Field::TaskTgid, Field::TaskLeader]],
};

/// A kill is reported without these.
pub const DETAILS: &[Feature] = &[
    Feature {
        name: "command lines",
        hooks: &[Hook::Tracepoint("signal_deliver")],
        fields: &[
            ARGUMENTS,
            &[Field::MmEnvStart, Field::MmEnvEnd, Field::SignalExitCode],
        ],
    },
    Feature {
        name: "top consumers",
        hooks: &[
            Hook::Entry("oom_evaluate_task"),
            Hook::Entry("out_of_memory"),
        ],
        fields: &[SIZES.fields, &[Field::OomTotalPages]],
    },
    Feature {
        name: "the flight recorder",
        hooks: &[Hook::Entry("page_counter_try_charge")],
        fields: &[
            LIMITS.fields,
            CGROUPS.fields,
            &[
                Field::MemcgId,
                Field::MemcgSerial,
                Field::CounterParent,
                Field::CgroupControllers,
            ],
        ],
    },
    Feature {
        name: "peaks of ended cgroups",
        hooks: &[Hook::Tracepoint("cgroup_rmdir")],
        fields: &[
            LIMITS.fields,
            CGROUPS.fields,
            &[Field::CounterPeak, Field::CgroupControllers],
        ],
    },
    Feature {
        name: "processes that fail",
        hooks: &[Hook::Tracepoint("sched_process_exit")],
        fields: &[&[Field::TaskExitCode, Field::SignalPeakPages]],
    },
    Feature {
        name: "a full /dev/shm",
        hooks: &[Hook::Entry("shmem_unused_huge_shrink")],
        fields: &[SIZES.fields, ARGUMENTS, &[Field::TmpfsMaxBlocks]],
    },
    Feature {
        name: "refused allocations",
        hooks: &[Hook::Outcome("vm_mmap_pgoff")],
        fields: &[
            SIZES.fields,
            ARGUMENTS,
            &[
                Field::TaskSignal,
                Field::MmTotalPages,
                Field::MmDataPages,
                Field::SignalDataLimit,
                Field::SignalAddressSpaceLimit,
            ],
        ],
    },
];

/// The kernel's functions and tracepoints that any feature hooks.
pub fn all_hook_names() -> Vec<&'static str> {
    let features = DETAILS.iter().chain([&KILLS]);
    features.flat_map(Feature::hook_names).collect()
}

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
            Self::Entry(name) | Self::Exit(name) | Self::Outcome(name) | Self::Tracepoint(name) => {
                name
            }
        }
    }

    fn program_name(self, step: &Step) -> String {
        match (self, step) {
            (Self::Entry(name), Step::Fentry) => format!("fentry_{name}"),
            (Self::Exit(name), Step::Fentry) | (Self::Outcome(name), _) => format!("fexit_{name}"),
            (Self::Entry(name), _) => format!("kprobe_{name}"),
            (Self::Exit(name), _) => format!("kretprobe_{name}"),
            (Self::Tracepoint(name), _) => name.into(),
        }
    }
}

pub struct Attacher<'a> {
    pub ebpf: &'a mut Ebpf,
    pub layout: &'a Layout,
    /// Only the hooked functions. It is made when first needed, which for kprobes is never.
    pub btf: Option<Btf>,
}

impl Attacher<'_> {
    /// Attaches all of a feature's hooks, or none.
    pub fn attach(&mut self, feature: &Feature, step: &Step) -> Result<(), Obstacle> {
        self.layout.require(&feature.fields.concat())?;
        if *step == Step::Kprobe {
            if feature
                .hooks
                .iter()
                .any(|hook| matches!(hook, Hook::Outcome(_)))
            {
                return Err(Obstacle::NeedsFentry);
            }
            self.layout.require(REGISTERS)?;
        } else if self.btf.is_none() {
            let btf = Btf::parse(&self.layout.functions.to_btf(), Endianness::default());
            self.btf = Some(btf.map_err(|error| Obstacle::BadBtf(error.to_string()))?);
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

#[cfg(test)]
mod tests {
    use super::super::assembly::gaps::FACTS;
    use super::*;

    /// Or else a kernel that lacks it would have zeros reported as facts.
    #[test]
    fn every_field_turns_something_off() {
        let of_features = DETAILS
            .iter()
            .chain([&KILLS])
            .flat_map(|feature| feature.fields.concat());
        let of_facts = FACTS.iter().flat_map(|fact| fact.fields).chain(REGISTERS);
        let guarded: Vec<_> = of_features.chain(of_facts.copied()).collect();
        let unguarded: Vec<_> = Field::ALL
            .iter()
            .filter(|field| !guarded.contains(field))
            .collect();
        // Without it the probes climb from parent to parent.
        assert_eq!(unguarded, [&Field::CgroupAncestors]);
    }
}
