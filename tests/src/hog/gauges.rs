//! Ways to measure, for the tests and benchmarks whose output is too large to leave the guest.

use std::collections::BTreeMap;
use std::io::{self, BufRead};
use std::time::Instant;
use std::{fs, ptr};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use crate::process::{check, fork};

/// Sums up the events on standard input.
pub fn tally() -> Result<()> {
    let (mut kills, mut tids, mut with_cmdline) = (0, Vec::new(), 0);
    let mut lost = BTreeMap::<String, u64>::new();
    for line in io::stdin().lock().lines() {
        let event: Value = serde_json::from_str(&line?)?;
        kills += u64::from(event["type"] == "kill");
        for victim in event["victims"].as_array().into_iter().flatten() {
            tids.push(victim["tid"].clone());
            with_cmdline += u64::from(victim["cmdline"].is_array());
        }
        if let Some((what, count)) = event["what"].as_str().zip(event["count"].as_u64()) {
            *lost.entry(what.into()).or_default() += count;
        }
    }
    println!(
        "{}",
        json!({ "kills": kills, "tids": tids, "with_cmdline": with_cmdline, "lost": lost })
    );
    Ok(())
}

/// Copies the start of each line of standard input to the kernel's log, and so to its clock.
pub fn stamp() -> Result<()> {
    for line in io::stdin().lock().lines() {
        let line = line?;
        fs::write("/dev/kmsg", format!("stamp: {line:.400}\n"))?;
        println!("{line}");
    }
    Ok(())
}

/// Prints the nanoseconds that one round takes. No round warms up, so what a new process costs a tool counts.
pub fn time(what: &str) -> Result<()> {
    extern "C" fn ignore(_: libc::c_int) {}
    let (rounds, round): (u32, fn() -> Result<()>) = match what {
        "faults" => (8, fault_in_64_mib),
        "forks" => (400, fork_and_exit),
        "signals" => (20_000, signal_self),
        other => bail!("no loop is named {other}"),
    };
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGUSR1, ignore as *const () as libc::sighandler_t) };
    let start = Instant::now();
    (0..rounds).try_for_each(|_| round())?;
    println!("{}", (start.elapsed() / rounds).as_nanos());
    Ok(())
}

fn fault_in_64_mib() -> Result<()> {
    const LEN: usize = 64 << 20;
    let (protection, flags) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    );
    // SAFETY: a new mapping, which nothing else refers to, and every write lies within it.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), LEN, protection, flags, -1, 0);
        ensure!(start != libc::MAP_FAILED, io::Error::last_os_error());
        libc::madvise(start, LEN, libc::MADV_NOHUGEPAGE);
        for offset in (0..LEN).step_by(4096) {
            start.cast::<u8>().add(offset).write_volatile(1);
        }
        check(libc::munmap(start, LEN)).map(drop)
    }
}

fn fork_and_exit() -> Result<()> {
    // SAFETY: the child only exits, and a null status is allowed.
    unsafe {
        match fork()? {
            0 => libc::_exit(0),
            child => check(libc::waitpid(child, ptr::null_mut(), 0)).map(drop),
        }
    }
}

fn signal_self() -> Result<()> {
    // SAFETY: it takes no pointer, and the signal has a handler.
    check(unsafe { libc::raise(libc::SIGUSR1) }).map(drop)
}
