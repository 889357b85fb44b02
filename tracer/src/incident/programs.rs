//! What a process's name says about it. A name is only a claim: it shapes advice, and nothing else.

use super::process::Process;
use super::runtimes::{DATA_LOADER, GO, Runtime, WorkerPool, runtime_among};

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

pub fn script_among<'a>(arguments: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    const EXTENSIONS: &[&str] = &["py", "js", "jar", "rb", "pl", "R", "jl", "sh"];
    let extension = |word: &'a str| Some(word.rsplit_once('.')?.1);
    (arguments.skip(1)).find(|word| extension(word).is_some_and(|it| EXTENSIONS.contains(&it)))
}

impl Process {
    fn comm(&self) -> &str {
        self.facts.comm.as_deref().unwrap_or_default()
    }

    /// Known by the files that the process has mapped, or else by its name.
    pub fn runtime(&self) -> Option<&'static Runtime> {
        let file = self.runtime_file.as_deref();
        let names = [file, self.program(), Some(self.comm())];
        // A process that dies before its executable is read can still be known as Go by its GOMEMLIMIT.
        let may_be_go = || file.is_none() && self.variable("GOMEMLIMIT").is_some();
        runtime_among(names.into_iter().flatten()).or_else(|| may_be_go().then_some(&GO))
    }

    pub fn runs(&self, runtime: &Runtime) -> bool {
        self.runtime() == Some(runtime)
    }

    pub fn pool(&self) -> Option<&'static WorkerPool> {
        self.runtime()?.pool.as_ref()
    }

    pub fn is_data_loader(&self) -> bool {
        DATA_LOADER.files.contains(&self.comm())
    }

    /// The script or jar that it runs. Two interpreters are only alike if that is the same.
    pub fn script(&self) -> Option<&str> {
        script_among(self.arguments())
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
