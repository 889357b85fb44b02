//! Shapes for a process to be in when it dies. It has one thread wherever it forks.

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, io, process, ptr, thread};

use anyhow::{Context, Result, bail, ensure};

pub fn check<T: Copy + Into<i64>>(result: T) -> Result<T> {
    ensure!(result.into() >= 0, io::Error::last_os_error());
    Ok(result)
}

pub fn join(cgroup: &str) -> Result<()> {
    let root = ["/sys/fs/cgroup/memory", "/sys/fs/cgroup"];
    let root = root
        .into_iter()
        .find(|folder| Path::new(folder).is_dir())
        .unwrap_or_default();
    fs::write(format!("{root}/{cgroup}/cgroup.procs"), "0")
        .with_context(|| format!("can't join {cgroup}"))
}

pub fn ready() {
    println!("{}", process::id());
    // SAFETY: standard output stays a valid descriptor, now of standard error's file.
    unsafe { libc::dup2(2, 1) };
}

pub fn segfault() {
    // SAFETY: neither call takes a pointer. Rust's own handler would swallow the signal.
    unsafe {
        libc::signal(libc::SIGSEGV, libc::SIG_DFL);
        libc::raise(libc::SIGSEGV);
    }
}

pub fn log_signals() -> Result<()> {
    // SAFETY: zeros are a valid set, and the calls use only that set.
    let awaited = unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&raw mut set, libc::SIGTERM);
        libc::sigaddset(&raw mut set, libc::SIGUSR1);
        libc::sigprocmask(libc::SIG_BLOCK, &raw const set, ptr::null_mut());
        set
    };
    println!("{}", process::id());
    // SAFETY: the set is live, and the information may be null.
    while check(unsafe { libc::sigwaitinfo(&raw const awaited, ptr::null_mut()) })? == libc::SIGTERM
    {
        println!("TERM");
    }
    Ok(())
}

pub fn set_title(title: &[u8]) -> Result<()> {
    fs::write("/proc/self/comm", title)?;
    let fields = fs::read("/proc/self/stat")?;
    // The last five fields are the bounds of the arguments and the environment, and the exit code.
    let fields = String::from_utf8_lossy(&fields);
    let mut bounds = fields
        .split_whitespace()
        .rev()
        .skip(3)
        .map(str::parse::<u64>);
    let (Some(Ok(end)), Some(Ok(start))) = (bounds.next(), bounds.next()) else {
        bail!("/proc/self/stat has no bounds of the arguments");
    };
    let mut padded = title.to_vec();
    padded.resize(usize::try_from(end - start)?, 0);
    Ok(fs::File::options()
        .write(true)
        .open("/proc/self/mem")?
        .write_all_at(&padded, start)?)
}

pub fn become_user(id: u32) -> Result<()> {
    // SAFETY: an empty list needs no pointer, and the other calls take none.
    check(unsafe { libc::setgroups(0, ptr::null()) | libc::setgid(id) | libc::setuid(id) })
        .map(drop)
}

pub fn keep_capabilities(names: &str) -> Result<()> {
    const NUMBERS: &[(&str, libc::c_ulong)] = &[
        ("SYS_ADMIN", 21),
        ("SYS_RESOURCE", 24),
        ("PERFMON", 38),
        ("BPF", 39),
    ];
    let is_kept = |number| {
        names
            .split(',')
            .any(|name| NUMBERS.contains(&(name, number)))
    };
    let last = fs::read_to_string("/proc/sys/kernel/cap_last_cap")?
        .trim()
        .parse()?;
    for number in (0..=last).filter(|&number| !is_kept(number)) {
        // SAFETY: it takes no pointer.
        check(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, number) })?;
    }
    Ok(())
}

pub fn fork() -> Result<libc::pid_t> {
    // SAFETY: there is one thread, so the child may do all that the parent may.
    check(unsafe { libc::fork() })
}

pub fn multiply(total: u32) -> Result<()> {
    for _ in 1..total {
        if fork()? == 0 {
            break;
        }
    }
    Ok(())
}

/// The parent exits with 0 whatever becomes of the child.
pub fn go_on_in_child() -> Result<()> {
    let child = fork()?;
    if child != 0 {
        // SAFETY: a null status is allowed, and standard output is not used again.
        unsafe {
            libc::close(1);
            libc::waitpid(child, ptr::null_mut(), 0);
        }
        process::exit(0);
    }
    Ok(())
}

pub fn unshare(namespace: &str) -> Result<()> {
    let flag = match namespace {
        "pid" => libc::CLONE_NEWPID,
        "cgroup" => libc::CLONE_NEWCGROUP,
        "user" => libc::CLONE_NEWUSER,
        other => bail!("no namespace is named {other}"),
    };
    // SAFETY: it takes no pointer.
    check(unsafe { libc::unshare(flag) })?;
    if flag == libc::CLONE_NEWPID {
        go_on_in_child()
    } else {
        Ok(())
    }
}

pub fn share_memory() -> Result<()> {
    extern "C" fn wait_for_ever(_: *mut libc::c_void) -> libc::c_int {
        loop {
            // SAFETY: with nulls it waits for ever, and touches none of the memory that is shared.
            unsafe { libc::syscall(libc::SYS_ppoll, 0usize, 0usize, 0usize, 0usize, 0usize) };
        }
    }
    let stack = vec![0u128; 1024].leak().as_mut_ptr_range().end;
    // SAFETY: the new process has a stack of its own that is never freed.
    check(unsafe {
        libc::clone(
            wait_for_ever,
            stack.cast(),
            libc::CLONE_VM | libc::SIGCHLD,
            ptr::null_mut(),
        )
    })
    .map(drop)
}

pub fn exit_leader(rest: impl FnOnce() -> Result<()> + Send + 'static) -> ! {
    thread::spawn(|| {
        let is_zombie =
            || fs::read_to_string("/proc/self/stat").is_ok_and(|stat| stat.contains(") Z "));
        while !is_zombie() {
            thread::sleep(Duration::from_millis(10));
        }
        thread::spawn(|| thread::sleep(Duration::MAX));
        process::exit(rest().is_err().into());
    });
    // SAFETY: it ends this thread alone, and the other borrows nothing from its stack.
    unsafe { libc::syscall(libc::SYS_exit, 0) };
    unreachable!("the thread has exited");
}

pub fn wait_for_turn() -> Result<fs::File> {
    let turn = fs::File::create("/tmp/hog.turn")?;
    turn.lock()?;
    Ok(turn)
}
