//! Secrets that are known from the flag before them, or from the program that takes them.

use super::names::{is_secret_name, split_name};

/// How a program takes a password under no telling name.
#[derive(Clone, Copy, PartialEq)]
enum Password {
    /// `-pX` only: a bare `-p` prompts for it.
    Joined(&'static str),
    /// `-pX` or `-p X`.
    Flag(&'static str),
    /// `-k X` only, since other flags start with the same letters.
    Apart(&'static str),
    /// `user/X`, or `user%X`.
    AfterUser(char),
}

/// By the start of their names. A program may stand anywhere, as after `sudo` or `docker exec`.
const PROGRAMS: &[(&[&str], Password)] = &[
    (
        &["mysql", "mariadb", "7z", "rar", "unrar"],
        Password::Joined("-p"),
    ),
    (
        &["sshpass", "mongo", "cqlsh", "beeline", "login"],
        Password::Flag("-p"),
    ),
    (
        &["sqlcmd", "bcp", "ipmitool", "mosquitto_", "zip", "unzip"],
        Password::Flag("-P"),
    ),
    (&["redis-", "valkey-"], Password::Flag("-a")),
    (&["openssl"], Password::Apart("-k")),
    (&["openssl"], Password::Apart("-K")),
    (&["openssl"], Password::Apart("-hmac")),
    (&["ssh-keygen"], Password::Apart("-N")),
    (&["ssh-keygen"], Password::Apart("-P")),
    (&["ldap"], Password::Flag("-w")),
    (
        &["sqlplus", "sqlldr", "expdp", "impdp", "rman"],
        Password::AfterUser('/'),
    ),
    (&["smbclient", "rpcclient"], Password::AfterUser('%')),
];

/// What the words of a command so far say of the next.
#[derive(Default)]
pub struct Command {
    next: Next,
    /// Of the programs that were named, and have not had their password.
    passwords: Vec<Password>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Next {
    #[default]
    Anything,
    Secret,
    /// `user:password`
    User,
    /// After `set`, as in `aws configure set aws_secret_access_key X`.
    Setting,
}

impl Command {
    /// Takes the next word. If it ends in a secret, returns where that starts.
    pub fn secret_in(&mut self, word: &str) -> Option<usize> {
        let expected = std::mem::take(&mut self.next);
        let is_bare_name = split_name(word).1.is_empty();
        if is_bare_name && (word.starts_with('-') || expected == Next::Setting) {
            if is_secret_name(word) {
                self.next = Next::Secret;
            } else if is_user_flag(word) {
                self.next = Next::User;
            }
        } else if word.eq_ignore_ascii_case("set") {
            self.next = Next::Setting;
        }
        let as_expected = match expected {
            Next::Secret if !word.starts_with("--") => Some(0),
            Next::User => word.find(':').map(|colon| colon + 1),
            _ => None,
        };
        let starts = [
            as_expected,
            self.password_of_program(word),
            after_joined_user(word),
            after_secret_name(word),
        ];
        self.note_program(word);
        starts.into_iter().flatten().min()
    }

    fn note_program(&mut self, word: &str) {
        let name = word.rsplit('/').next().unwrap_or_default();
        for (prefixes, password) in PROGRAMS {
            let is_named = prefixes.iter().any(|prefix| name.starts_with(prefix));
            if is_named && !self.passwords.contains(password) {
                self.passwords.push(*password);
            }
        }
    }

    fn password_of_program(&mut self, word: &str) -> Option<usize> {
        let start_of = |password| match password {
            Password::Joined(flag) if word == flag => None,
            Password::Joined(flag) | Password::Flag(flag) => {
                word.starts_with(flag).then_some(flag.len())
            }
            Password::Apart(flag) => (word == flag).then_some(flag.len()),
            Password::AfterUser(separator) => {
                let (user, _) = word.split_once(separator)?;
                (!user.is_empty() && !user.starts_with('@')).then_some(user.len() + 1)
            }
        };
        let mut passwords = self.passwords.iter().enumerate();
        let (index, start) =
            passwords.find_map(|(index, &password)| Some((index, start_of(password)?)))?;
        // The second `-p` of `sshpass -p X ssh -p 22` is a port.
        if let Password::Flag(flag) | Password::Apart(flag) = self.passwords[index] {
            self.passwords.remove(index);
            if word == flag {
                self.next = Next::Secret;
            }
        }
        Some(start)
    }
}

/// curl's `-u` and `-U`, also at the end of other short flags, and any long `--…user`.
fn is_user_flag(flag: &str) -> bool {
    match flag.strip_prefix("--") {
        Some(name) => name.ends_with("user"),
        None => flag.starts_with('-') && flag.ends_with(['u', 'U']),
    }
}

/// `-ume:X`, `-sume:X` or `--user=me:X`.
fn after_joined_user(word: &str) -> Option<usize> {
    /// curl's common flags that take no value.
    const SWITCHES: &[char] = &['f', 'i', 'I', 'k', 'L', 'O', 's', 'S', 'v'];
    let (head, password) = word.split_once(':')?;
    let has_user = match head.split_once('=') {
        Some((flag, _)) => is_user_flag(flag) || flag == "-user",
        None => (head.strip_prefix('-'))
            .is_some_and(|flags| flags.trim_start_matches(SWITCHES).starts_with(['u', 'U'])),
    };
    has_user.then_some(word.len() - password.len())
}

/// The value of `--password=a b`, `--env=TOKEN=a b` or `Cookie: a; b` is all the rest of the word.
fn after_secret_name(word: &str) -> Option<usize> {
    let mut rest = word;
    loop {
        let name;
        (name, rest) = rest.split_once(['=', ':'])?;
        // In a script, a path or JSON, a value ends before the word does.
        if name.contains([' ', '/', '{']) {
            return None;
        }
        if is_secret_name(name) {
            return Some(word.len() - rest.trim_start().len());
        }
    }
}
