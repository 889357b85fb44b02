//! Users' names, from the node and never from a job's environment.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::sync::Mutex;

const MAX_REMEMBERED: usize = 256;

pub fn local_name(uid: u32) -> Option<String> {
    name_in(&fs::read_to_string("/etc/passwd").ok()?, uid)
}

/// Also asks LDAP and the like, which a static binary can't do itself. It waits for as long as they
/// do, and meanwhile nobody else asks.
pub fn name(uid: u32) -> Option<String> {
    static REMEMBERED: Mutex<BTreeMap<u32, String>> = Mutex::new(BTreeMap::new());
    local_name(uid).or_else(|| {
        let mut remembered = REMEMBERED.try_lock().ok()?;
        if let Some(name) = remembered.get(&uid) {
            return Some(name.clone());
        }
        let found = Command::new("getent")
            .args(["passwd", &uid.to_string()])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .output();
        let name = name_in(str::from_utf8(&found.ok()?.stdout).ok()?, uid)?;
        if remembered.len() == MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(uid, name.clone());
        Some(name)
    })
}

fn name_in(table: &str, uid: u32) -> Option<String> {
    table.lines().find_map(|line| {
        let mut fields = line.split(':');
        let name = fields.next()?;
        (fields.nth(1)?.parse() == Ok(uid)).then(|| name.into())
    })
}
