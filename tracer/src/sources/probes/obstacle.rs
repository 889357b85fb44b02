//! Why a probe can't be had, in words that name the cause and the fix.

use std::error::Error;
use std::{fmt, fs, io};

use aya::programs::ProgramType;
use aya::sys::{BpfHelper, is_helper_supported};
use rustix::io::Errno;
use rustix::thread::CapabilitySet;

use crate::host::btf::BTF_PATH;

/// The kernel's own `ENOTSUPP`, which has no name in userspace.
const NOT_SUPPORTED: i32 = 524;

#[derive(Debug, Clone, PartialEq)]
pub enum Obstacle {
    NoCapabilities,
    /// Capabilities that only count inside a user namespace.
    UserNamespace,
    Lockdown,
    /// The capabilities are there, and something else refused.
    Denied,
    NoBpf,
    NoBtf,
    BadBtf(String),
    NoField(String),
    NoHook(&'static str),
    NeedsFentry,
    NoMemory,
    /// The kernel can't run this kind of probe, or turned this one down.
    Rejected(&'static str),
}

impl Obstacle {
    /// What can be known before any probe is loaded.
    pub fn check_privileges() -> Result<(), Self> {
        let held =
            rustix::thread::capabilities(None).map_or(CapabilitySet::all(), |sets| sets.effective);
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let uid_map = read("/proc/self/uid_map");
        if !held.contains(CapabilitySet::SYS_ADMIN)
            && !held.contains(CapabilitySet::BPF | CapabilitySet::PERFMON)
        {
            Err(Self::NoCapabilities)
        } else if !uid_map.is_empty() && !uid_map.split_whitespace().eq(["0", "0", "4294967295"]) {
            Err(Self::UserNamespace)
        } else if read("/sys/kernel/security/lockdown").contains("[confidentiality]")
            || withholds_its_memory()
        {
            Err(Self::Lockdown)
        } else {
            Ok(())
        }
    }

    /// Sorts an error from aya by the errno at its root. Only `-v` shows the error itself.
    pub fn from_aya(what: &'static str, error: &(dyn Error + 'static)) -> Self {
        let chain = || std::iter::successors(Some(error), |&error| error.source());
        log::debug!(
            "{what}: {}",
            chain()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(": ")
        );
        let errno = chain().find_map(|error| error.downcast_ref::<io::Error>()?.raw_os_error());
        let is_verdict = matches!(
            error.downcast_ref(),
            Some(aya::programs::ProgramError::LoadError { verifier_log, .. })
                if !verifier_log.to_string().is_empty()
        );
        match errno.map(Errno::from_raw_os_error) {
            _ if is_verdict || errno == Some(NOT_SUPPORTED) => Self::Rejected(what),
            Some(Errno::PERM | Errno::ACCESS) => Self::Denied,
            Some(Errno::NOSYS) => Self::NoBpf,
            Some(Errno::NOMEM) => Self::NoMemory,
            Some(Errno::NOENT) => Self::NoHook(what),
            None if matches!(
                error.downcast_ref(),
                Some(aya::programs::ProgramError::Btf(_))
            ) =>
            {
                Self::NoHook(what)
            }
            _ => Self::Rejected(what),
        }
    }

    pub fn fix(&self) -> &'static str {
        match self {
            Self::NoCapabilities => "Run it with sudo, or grant CAP_BPF and CAP_PERFMON.",
            Self::UserNamespace => "Run it on the host, or in a container that is not rootless.",
            Self::Lockdown => "Boot with lockdown=integrity, which allows tracing.",
            Self::Denied => {
                "Allow bpf(2) in its seccomp, SELinux or AppArmor profile. Before Linux 5.11, also \
                 grant CAP_SYS_RESOURCE or lift `ulimit -l`; for kprobes, CAP_SYS_ADMIN."
            }
            Self::NoBpf => {
                "Use a kernel built with CONFIG_BPF_SYSCALL, outside any sandbox that hides it."
            }
            Self::NoBtf => {
                "Use a kernel built with CONFIG_DEBUG_INFO_BTF, as most distributions' are, and in a \
                 container mount /sys."
            }
            Self::NeedsFentry => "Use a kernel that has fentry, and leave --attach at auto.",
            Self::NoMemory => "Give the agent a memory limit of at least 64 MiB.",
            Self::BadBtf(_) | Self::NoField(_) | Self::NoHook(_) | Self::Rejected(_) => {
                "Use Linux 5.10 or later with CONFIG_MEMCG, CONFIG_BPF_EVENTS and CONFIG_KPROBES. If \
                 this is one, report it with the output of `oomwhy doctor -v`."
            }
        }
    }
}

/// A container has no securityfs to tell it of a lockdown. But only a lockdown makes a kernel
/// refuse the helper that reads its memory, and offer a later one.
fn withholds_its_memory() -> bool {
    let offers = |helper| is_helper_supported(ProgramType::TracePoint, helper).ok();
    offers(BpfHelper::BPF_FUNC_probe_read_kernel) == Some(false)
        && offers(BpfHelper::BPF_FUNC_ringbuf_output) == Some(true)
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCapabilities => f.write_str("loading probes takes root's privileges"),
            Self::UserNamespace => f.write_str("root in a user namespace can't load probes"),
            Self::Lockdown => f.write_str("the kernel is locked down for confidentiality"),
            Self::Denied => f.write_str("a security policy or a resource limit refused the probes"),
            Self::NoBpf => f.write_str("this kernel has no bpf(2)"),
            Self::NoBtf => write!(
                f,
                "this kernel does not describe its types: {BTF_PATH} is missing"
            ),
            Self::BadBtf(why) => write!(f, "{BTF_PATH} can't be read: {why}"),
            Self::NoField(name) => write!(f, "this kernel has no {name}"),
            Self::NoHook(name) => write!(f, "this kernel offers no hook on {name}"),
            Self::NeedsFentry => f.write_str("a kprobe would slow every mmap too much"),
            Self::NoMemory => f.write_str("there is not enough memory for the probes"),
            Self::Rejected(name) => write!(f, "this kernel did not accept {name}"),
        }
    }
}

impl Error for Obstacle {}

#[cfg(test)]
mod tests {
    use aya::programs::ProgramError;
    use aya::sys::SyscallError;

    use super::*;

    #[test]
    fn an_errno_becomes_a_cause() {
        for (errno, expected) in [
            (libc::EPERM, Obstacle::Denied),
            (libc::ENOSYS, Obstacle::NoBpf),
            (libc::ENOENT, Obstacle::NoHook("hook")),
            (NOT_SUPPORTED, Obstacle::Rejected("hook")),
        ] {
            let error = ProgramError::SyscallError(SyscallError {
                call: "bpf",
                io_error: io::Error::from_raw_os_error(errno),
            });
            assert_eq!(Obstacle::from_aya("hook", &error), expected);
        }
    }
}
