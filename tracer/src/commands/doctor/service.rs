//! oomwhy.service, as systemd knows it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::{env, fs};

pub struct Service {
    /// `active`, `failed` and so on.
    pub state: String,
    pid: Option<u32>,
}

impl Service {
    /// `None` without systemd, or if the unit is not installed.
    pub fn find() -> Option<Self> {
        let properties = "--property=LoadState,ActiveState,MainPID";
        let mut command = Command::new("systemctl");
        let output = command
            .args(["show", properties, "oomwhy.service"])
            .output();
        let text = String::from_utf8(output.ok()?.stdout).ok()?;
        let value = |name: &str| text.lines().find_map(|line| line.strip_prefix(name));
        (value("LoadState=")? == "loaded").then_some(Self {
            state: value("ActiveState=")?.into(),
            pid: value("MainPID=")?.parse().ok(),
        })
    }

    /// Its variables that this process lacks. Only root can read them.
    pub fn missing_variables(&self) -> Vec<(OsString, OsString)> {
        let path = self.pid.map(|pid| format!("/proc/{pid}/environ"));
        let all = path.and_then(|it| fs::read(it).ok()).unwrap_or_default();
        let variables = all.split(|&byte| byte == 0).filter_map(|entry| {
            let (name, value) = entry.split_at(entry.iter().position(|&it| it == b'=')?);
            let [name, value] = [name, &value[1..]].map(OsStr::from_bytes);
            (!name.is_empty() && env::var_os(name).is_none()).then(|| (name.into(), value.into()))
        });
        variables.collect()
    }
}
