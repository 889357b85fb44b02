//! What a process's name says about it. A name is only a claim: it shapes advice, and nothing else.

use super::process::Process;
use crate::event::ManagedRuntime;

const COMPILERS: &[&str] = &[
    "cc1", "cc1plus", "f951", "lto1", "clang", "clang++", "rustc", "cicc", "ptxas", "ld", "ld.bfd",
    "ld.gold", "ld.lld", "mold",
];

/// These start a workload, or stand beside it, and can be far older than it.
const LAUNCHERS: &[&str] = &[
    "sh",
    "bash",
    "dash",
    "ash",
    "zsh",
    "ksh",
    "csh",
    "tcsh",
    "fish",
    "sudo",
    "su",
    "time",
    "timeout",
    "sshd",
    "tini",
    "docker-init",
    "dumb-init",
    "catatonit",
    "pause",
    "conmon",
    "systemd",
    "init",
    "runsv",
    "s6-supervise",
    "supervisord",
    "slurmstepd",
    "slurm_script",
    "srun",
    "oomwhy",
];

/// The runtime that a program or a library with this file name is, if it has a heap that it collects
/// and sizes from the memory limit. A version may follow a library's name.
pub fn managed_runtime(file_name: &str) -> Option<ManagedRuntime> {
    match file_name.split(".so").next()? {
        "java" | "libjvm" => Some(ManagedRuntime::Jvm),
        "node" | "nodejs" | "libnode" => Some(ManagedRuntime::Node),
        "dotnet" | "libcoreclr" => Some(ManagedRuntime::Dotnet),
        _ => None,
    }
}

impl Process {
    fn comm(&self) -> &str {
        self.facts.comm.as_deref().unwrap_or_default()
    }

    pub fn is_compiler(&self) -> bool {
        // `clang-18` and `lto1-ltrans` too.
        let name = self.comm().split('-').next().unwrap_or_default();
        COMPILERS.contains(&name)
    }

    pub fn is_interpreter(&self) -> bool {
        let program = self.program().unwrap_or_default();
        ["python", "java", "node", "ruby", "perl", "php"]
            .iter()
            .any(|name| program.starts_with(name))
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.comm(), "postgres" | "postmaster")
    }

    pub fn is_redis(&self) -> bool {
        matches!(self.comm(), "redis-server" | "valkey-server")
    }

    pub fn is_data_loader(&self) -> bool {
        self.comm() == "pt_data_worker"
    }

    /// It stands in front of a container's main process, and exits when that does.
    pub fn is_container_init(&self) -> bool {
        let names = [
            "tini",
            "tini-static",
            "docker-init",
            "podman-init",
            "dumb-init",
            "catatonit",
        ];
        names.contains(&self.comm())
    }

    pub fn is_launcher(&self) -> bool {
        LAUNCHERS.contains(&self.comm())
    }

    /// It is of a kind of which a setting says how many run, so that even two are too many.
    pub fn comes_in_numbers(&self) -> bool {
        self.is_compiler() || self.is_postgres() || self.is_data_loader()
    }

    /// It is another child of the same parent, with the same name.
    pub fn is_twin_of(&self, other: &Self) -> bool {
        (self.parent_pid, self.comm()) == (other.parent_pid, other.comm())
            && self.facts.pid != other.facts.pid
    }

    /// It is a child of `parent`, and seems to run the same program.
    pub fn is_forked_from(&self, parent: &Self) -> bool {
        self.parent_pid.is_some()
            && self.parent_pid == parent.facts.pid
            && (self.comm() == parent.comm() || self.is_data_loader())
    }
}
