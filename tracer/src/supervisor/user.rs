//! The user who called sudo.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result};

pub struct SudoUser {
    uid: u32,
    gid: u32,
    name: Option<String>,
}

impl SudoUser {
    pub fn from_environment() -> Result<Option<Self>> {
        if !rustix::process::geteuid().is_root() || env::var_os("SUDO_UID").is_none() {
            return Ok(None);
        }
        // Running it as root would be the wrong way to fail.
        let id = |name| {
            let id = env::var(name).ok().and_then(|it| it.parse().ok());
            id.with_context(|| {
                format!("{name} is not a number, so the user who called sudo is unknown")
            })
        };
        Ok(Some(Self {
            uid: id("SUDO_UID")?,
            gid: id("SUDO_GID")?,
            name: env::var("SUDO_USER").ok(),
        }))
    }

    /// Makes `command` run as this user, after the steps that are already set to run as root.
    pub fn apply_to(self, command: &mut Command) {
        let Self { uid, gid, name } = self;
        let mut groups = vec![gid];
        if let Some(name) = &name {
            command.env("USER", name).env("LOGNAME", name);
            command.envs(home_of(name).map(|home| ("HOME", home)));
            let listed = ask(&["id", "-G", "--", name]).unwrap_or_default();
            groups.extend(
                listed
                    .split_whitespace()
                    .filter_map(|it| it.parse::<u32>().ok())
                    .filter(|&it| it != gid),
            );
        }
        let become_user = move || {
            // SAFETY: the pointer and the length are of a live vector, and the other calls take none.
            let failed = unsafe {
                libc::setgroups(groups.len(), groups.as_ptr()) != 0
                    || libc::setgid(gid) != 0
                    || libc::setuid(uid) != 0
            };
            if failed {
                Err(io::Error::last_os_error())
            } else {
                Ok(())
            }
        };
        // SAFETY: the closure only makes system calls, and allocates nothing.
        unsafe { command.pre_exec(become_user) };
    }
}

fn home_of(name: &str) -> Option<String> {
    let entries = ask(&["getent", "passwd", "--", name])
        .or_else(|| std::fs::read_to_string("/etc/passwd").ok())?;
    let entry = entries
        .lines()
        .find(|line| line.split(':').next() == Some(name))?;
    entry.split(':').nth(5).map(Into::into)
}

/// The system's own tools know users from LDAP too, which a static binary can't look up.
fn ask(words: &[&str]) -> Option<String> {
    let (program, arguments) = words.split_first()?;
    let output = Command::new(program)
        .args(arguments)
        .env("PATH", "/usr/bin:/bin")
        .output()
        .ok()?;
    String::from_utf8(output.stdout)
        .ok()
        .filter(|_| output.status.success())
}
