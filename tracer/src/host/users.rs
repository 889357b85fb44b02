//! Users, from the node and never from a workload's environment.

use std::fs;
use std::num::NonZero;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::mpsc::{self, SyncSender};

use lru::LruCache;

const MAX_REMEMBERED: NonZero<usize> = NonZero::new(256).unwrap();
const MAX_WAITING: usize = 256;

/// A uid, and what to call with its name.
type NameRequest = (u32, Box<dyn FnOnce(String) + Send>);

#[derive(Debug, PartialEq)]
pub struct User {
    pub name: String,
    pub uid: u32,
    pub home: String,
}

/// From `/etc/passwd` of the machine at `root`. It never waits for the network.
pub fn local(root: &Path, is_wanted: impl Fn(&User) -> bool) -> Option<User> {
    let table = fs::read_to_string(root.join("etc/passwd")).ok()?;
    table.lines().filter_map(parse).find(is_wanted)
}

pub fn local_name(uid: u32) -> Option<String> {
    Some(local(Path::new("/"), |user| user.uid == uid)?.name)
}

/// Calls `take` with the user's name, if there is one. For a user who is not local that happens
/// later, on a thread that waits for LDAP and the like for as long as they take.
pub fn look_up_name(uid: u32, take: impl FnOnce(String) + Send + 'static) {
    static REQUESTS: LazyLock<SyncSender<NameRequest>> = LazyLock::new(|| {
        let (sender, requests) = mpsc::sync_channel(MAX_WAITING);
        if let Err(error) = super::spawn("users", move || ask_directory(requests)) {
            log::warn!("can't start a thread to look up users: {error}");
        }
        sender
    });
    match local_name(uid) {
        Some(name) => take(name),
        // A user without a name is still known by the uid.
        None => drop(REQUESTS.try_send((uid, Box::new(take)))),
    }
}

fn ask_directory(requests: impl IntoIterator<Item = NameRequest>) {
    let mut remembered = LruCache::new(MAX_REMEMBERED);
    for (uid, take) in requests {
        let ask = || {
            Some(
                in_directory(&uid.to_string())
                    .filter(|user| user.uid == uid)?
                    .name,
            )
        };
        if let Some(name) = remembered.pop(&uid).or_else(ask) {
            remembered.put(uid, name.clone());
            take(name);
        }
    }
}

/// Also asks LDAP and the like, and waits for as long as they do.
pub fn named(name: &str) -> Option<User> {
    let is_wanted = |user: &User| user.name == name;
    local(Path::new("/"), is_wanted).or_else(|| in_directory(name).filter(is_wanted))
}

/// The ids of the groups that the user is in.
pub fn groups(name: &str) -> Vec<u32> {
    let listed = ask("id", &["-G", "--", name]).unwrap_or_default();
    let ids = listed.split_whitespace().map(str::parse);
    ids.flatten().collect()
}

fn in_directory(name_or_uid: &str) -> Option<User> {
    let entries = ask("getent", &["passwd", "--", name_or_uid])?;
    entries.lines().find_map(parse)
}

/// The system's own tools know users from LDAP too, which a static binary can't look up.
fn ask(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program)
        .args(arguments)
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .output()
        .ok()?;
    String::from_utf8(output.stdout)
        .ok()
        .filter(|_| output.status.success())
}

fn parse(line: &str) -> Option<User> {
    let [name, _, uid, _, _, home, ..] = line.split(':').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(User {
        name: name.into(),
        uid: uid.parse().ok()?,
        home: home.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_are_no_users_are_passed_over() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("etc")).unwrap();
        let table = "# local users\n+::::::\nweb:x:1000:100:A site:/srv/web:/bin/sh\n";
        fs::write(root.path().join("etc/passwd"), table).unwrap();
        let expected = User {
            name: "web".into(),
            uid: 1000,
            home: "/srv/web".into(),
        };
        assert_eq!(local(root.path(), |_| true), Some(expected));
    }

    #[test]
    fn a_number_is_no_name() {
        assert_eq!(named("root").map(|user| user.uid), Some(0));
        assert_eq!(named("0"), None);
    }
}
