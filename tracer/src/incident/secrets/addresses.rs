//! Credentials in URLs and in the addresses of databases.

use std::ops::Range;

/// What follows one of these is secret up to the next space.
const SECRET_PATHS: &[&str] = &["hooks.slack.com/services/", "discord.com/api/webhooks/"];
const PEM_HEADER_END: &str = "PRIVATE KEY-----";
const ORACLE: &str = "jdbc:oracle:";
const SCHEME_END: &str = "://";

pub fn find(text: &str, secrets: &mut Vec<Range<usize>>) {
    if let Some(header) = text.find(PEM_HEADER_END) {
        secrets.push(header + PEM_HEADER_END.len()..text.len());
    }
    let mut position = 0;
    for word in text.split_inclusive(char::is_whitespace) {
        let mut start = position;
        position += word.len();
        for (index, part) in word.trim_end().split(SCHEME_END).enumerate() {
            let credentials = match index {
                _ if part.contains(ORACLE) => in_oracle_url(part),
                0 => in_bare_address(part),
                _ => in_url(part),
            };
            let found = credentials.into_iter().chain(in_path(part));
            secrets.extend(found.map(|secret| start + secret.start..start + secret.end));
            start += part.len() + SCHEME_END.len();
        }
    }
}

/// What follows the scheme: `user:password@host`, or `token@host`.
fn in_url(url: &str) -> Option<Range<usize>> {
    // Passwords hold unescaped slashes and at signs, so the last at sign ends one.
    let (credentials, _) = url.rsplit_once('@')?;
    match credentials.find([':', '/']) {
        None => Some(0..credentials.len()),
        Some(end) if credentials[end..].starts_with(':') => Some(end + 1..credentials.len()),
        Some(_) => None,
    }
}

/// `jdbc:oracle:thin:user/password@host`
fn in_oracle_url(url: &str) -> Option<Range<usize>> {
    let (_, address) = url.split_once(ORACLE)?;
    let (user, rest) = address.split_once('/')?;
    let start = url.len() - rest.len();
    (!user.contains('@')).then(|| start..start + rest.rfind('@').unwrap_or(rest.len()))
}

/// `user:password@tcp(host)/db`, as Go's drivers have it, or `user:password@host`.
fn in_bare_address(address: &str) -> Option<Range<usize>> {
    let (credentials, host) = address.rsplit_once('@')?;
    // An image is `name:tag@sha256:…`.
    if host.starts_with("sha256:") {
        return None;
    }
    let start = after_user(credentials)?;
    // `host:/path` and a list of paths can hold an at sign too.
    let is_path = credentials[start..].starts_with('/') && !host.contains('(');
    (!is_path).then_some(start..credentials.len())
}

/// Where what follows `user:` starts. A flag or the key of a JSON object may come first.
fn after_user(text: &str) -> Option<usize> {
    let mut colons = text.match_indices(':').map(|(colon, _)| colon);
    let colon = colons.find(|&colon| !text[..colon].ends_with(['"', '\'']))?;
    let user = text[..colon].rsplit(['=', '"', '\'']).next()?;
    (!user.contains('/')).then_some(colon + 1)
}

fn in_path(url: &str) -> Option<Range<usize>> {
    let (_, secret) = SECRET_PATHS.iter().find_map(|path| url.split_once(path))?;
    Some(url.len() - secret.len()..url.len())
}

/// Where a password starts, if `text` may end in one.
pub fn unfinished_password(text: &str) -> Option<usize> {
    let last_word = text.rsplit(char::is_whitespace).next()?;
    let address = last_word.rsplit(SCHEME_END).next()?;
    let start = text.len() - address.len() + after_user(address)?;
    (start < text.len() && !text[start..].contains('@')).then_some(start)
}
