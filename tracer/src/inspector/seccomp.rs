//! The system calls that an inspector may make. Any other fails with EPERM.
//!
//! The filter is assembled here because the crates that do so either lack POWER or need libseccomp.

use std::io;
use std::mem::offset_of;

use libc::{c_long, seccomp_data, sock_filter};

const ALLOWED: &[c_long] = &[
    // Reading files and folders.
    libc::SYS_read,
    libc::SYS_pread64,
    libc::SYS_lseek,
    libc::SYS_getdents64,
    libc::SYS_readlinkat,
    #[cfg(not(target_arch = "aarch64"))]
    libc::SYS_readlink,
    libc::SYS_fstat,
    libc::SYS_newfstatat,
    libc::SYS_statx,
    libc::SYS_fstatfs,
    #[cfg(target_arch = "powerpc64")]
    libc::SYS_fstatfs64,
    libc::SYS_close,
    // Talking to the agent, on the one socket that it has.
    libc::SYS_recvmsg,
    libc::SYS_sendmsg,
    // What the allocator and Rust's runtime need.
    libc::SYS_brk,
    libc::SYS_mmap,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_clock_gettime,
    libc::SYS_getrandom,
    libc::SYS_futex,
    libc::SYS_sigaltstack,
    // An abort ends in a fault. Rust's handler must be able to step aside, or it would run for ever.
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigreturn,
    libc::SYS_restart_syscall,
    libc::SYS_exit_group,
];

const WRITING: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
/// Only `F_DUPFD`, `F_GETFD`, `F_SETFD` and `F_GETFL` have none of these bits. With other commands,
/// `fcntl` can lock a file or send a signal.
const OTHER_COMMANDS: i32 = !3;

/// Each call, one of its arguments, and the bits that the argument must not have.
const ALLOWED_WITHOUT: &[(c_long, usize, i32)] = &[
    (libc::SYS_openat, 2, WRITING),
    #[cfg(not(target_arch = "aarch64"))]
    (libc::SYS_open, 1, WRITING),
    (libc::SYS_fcntl, 1, OTHER_COMMANDS),
];

/// `AUDIT_ARCH_*`: the ELF machine, with the flags for 64 bits and little-endian. Another ABI, such as
/// that of 32-bit x86, has other numbers for its calls.
const ARCHITECTURE: u32 = 0xc000_0000
    | cfg_select! {
        target_arch = "x86_64" => { libc::EM_X86_64 as u32 }
        target_arch = "aarch64" => { libc::EM_AARCH64 as u32 }
        target_arch = "powerpc64" => { libc::EM_PPC64 as u32 }
    };

pub fn allow_only_reading() -> io::Result<()> {
    let mut filter = filter();
    let program = libc::sock_fprog {
        len: filter.len().try_into().map_err(io::Error::other)?,
        filter: filter.as_mut_ptr(),
    };
    // SAFETY: `program` describes `filter`, and the kernel only copies from both.
    match unsafe {
        libc::prctl(
            libc::PR_SET_SECCOMP,
            libc::SECCOMP_MODE_FILTER,
            &raw const program,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "opcodes, offsets and the numbers of calls are small"
)]
fn filter() -> Vec<sock_filter> {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};

    let instruction = |code: u32, k, jt, jf| sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let skip_if = |test, value| instruction(BPF_JMP | test, value, 1, 0);
    let skip_unless_call =
        |call: c_long, count| instruction(BPF_JMP | BPF_JEQ, call as u32, 0, count);
    let allow = instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
    let refuse = instruction(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0, 0);

    let mut filter = vec![
        load(offset_of!(seccomp_data, arch)),
        skip_if(BPF_JEQ, ARCHITECTURE),
        refuse,
        load(offset_of!(seccomp_data, nr)),
    ];
    for &call in ALLOWED {
        filter.extend([skip_unless_call(call, 1), allow]);
    }
    for &(call, argument, bits) in ALLOWED_WITHOUT {
        filter.extend([
            skip_unless_call(call, 4),
            load(offset_of!(seccomp_data, args) + argument * size_of::<u64>()),
            skip_if(BPF_JSET, bits as u32),
            allow,
            refuse,
        ]);
    }
    filter.push(refuse);
    filter
}
