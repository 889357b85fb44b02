//! The user who called sudo.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result};

use crate::host::users;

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
            let id = env::var(name).ok().and_then(|text| text.parse().ok());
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
            command.envs(users::named(name).map(|user| ("HOME", user.home)));
            groups.extend(users::groups(name).iter().filter(|&&group| group != gid));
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
