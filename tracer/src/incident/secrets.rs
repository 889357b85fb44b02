//! Masks what looks like a credential in a command line.

const MASK: &str = "***";

/// A name that contains one of these introduces a secret.
const SECRET_PARTS: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "secret",
    "credential",
    "authorization",
    "apikey",
    "accesskey",
    "privatekey",
    "accountkey",
    "signature",
    "cookie",
];
/// So does one that ends in one of these. As parts they would match `--tokenizer` and `--author`.
const SECRET_ENDINGS: &[&str] = &["token", "pass", "pwd", "auth", "key", "bearer"];
/// Tokens that are known by their first characters, wherever they stand.
const TOKEN_PREFIXES: &[&str] = &[
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "hf_",
    "sk-",
    "xoxb-",
    "xoxp-",
    "AKIA",
    "eyJ",
];
const MIN_TOKEN_LEN: usize = 20;
/// Clients that take a password joined to `-p`.
const MYSQL_CLIENTS: &[&str] = &["mysql", "mariadb"];

pub fn mask(arguments: &mut [String]) {
    let program = arguments.first().and_then(|path| path.rsplit('/').next());
    let is_mysql = program.is_some_and(|name| MYSQL_CLIENTS.iter().any(|it| name.starts_with(it)));
    let mut previous = String::new();
    for argument in arguments {
        let masked = if is_mysql && argument.len() > 2 && argument.starts_with("-p") {
            format!("-p{MASK}")
        } else if let Some(masked) = mask_value_of(&previous, argument) {
            masked
        } else {
            mask_argument(argument)
        };
        previous = std::mem::replace(argument, masked);
    }
}

/// A cut can fall between a URL's password and the at sign that gives it away.
pub fn mask_cut_end(argument: &mut String) {
    let url = argument.rsplit_once("://").map(|it| it.1);
    let unfinished = url.filter(|it| !it.contains(|c: char| c == '@' || c.is_whitespace()));
    if let Some((user, secret)) = unfinished.and_then(|it| it.split_once(':'))
        && !user.contains('/')
    {
        argument.replace_range(argument.len() - secret.len().., MASK);
    }
}

/// The masked form of `value`, if `flag` makes it a secret.
fn mask_value_of(flag: &str, value: &str) -> Option<String> {
    if value.starts_with("--") {
        return None;
    }
    if matches!(flag, "-u" | "--user") {
        return value
            .split_once(':')
            .map(|(user, _)| format!("{user}:{MASK}"));
    }
    let is_bare_flag = flag.starts_with('-') && !flag.contains(['=', ' ']);
    (is_bare_flag && is_secret_name(flag)).then(|| MASK.to_owned())
}

fn mask_argument(argument: &str) -> String {
    // The value of `--password=a b` is all the rest, whatever it holds.
    if let Some((name, _)) = argument.split_once(['=', ':'])
        && !name.contains([' ', '/'])
        && is_secret_name(name)
    {
        return format!("{}{MASK}", &argument[..=name.len()]);
    }
    mask_text(&mask_url_credentials(argument))
}

/// An argument may be a whole script, a title, a URL or JSON.
fn mask_text(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = rest.find(is_word_char) {
        masked.push_str(&rest[..start]);
        let (word, after) = split_while(&rest[start..], is_word_char);
        rest = after;
        if word.len() >= MIN_TOKEN_LEN && TOKEN_PREFIXES.iter().any(|it| word.starts_with(it)) {
            masked.push_str(MASK);
            continue;
        }
        masked.push_str(word);
        if is_secret_name(word)
            && let Some((separator, value_len)) = value_after(word, after)
        {
            masked.push_str(separator);
            masked.push_str(MASK);
            rest = &after[separator.len() + value_len..];
        }
    }
    masked + rest
}

/// What joins `name` to its value at the start of `text`, and the length of that value.
fn value_after<'a>(name: &str, text: &'a str) -> Option<(&'a str, usize)> {
    let (separator, value) = split_while(text, |c| "=: \t\"'\\".contains(c));
    let assigns = separator.contains(['=', ':']);
    let follows = name.starts_with('-') || name.eq_ignore_ascii_case("bearer");
    if separator.is_empty() || !(assigns || follows && !value.starts_with("--")) {
        return None;
    }
    let end = match separator.chars().next_back() {
        Some(quote @ ('"' | '\'')) => value.find(quote),
        // A header's value has spaces: `Authorization: Basic …`.
        _ if separator.starts_with(": ") => value.find(['"', '\'', '\n']),
        _ => value.find(|c: char| c.is_whitespace() || c == '&' || c == ';'),
    };
    Some((separator, end.unwrap_or(value.len()))).filter(|&(_, len)| len > 0)
}

/// `scheme://user:password@host` loses its password, and `scheme://token@host` its token.
fn mask_url_credentials(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut masked = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        masked.push_str("://");
        let (url, _) = split_while(piece, |c| !c.is_whitespace());
        // Passwords hold unescaped slashes and at signs, so the last at sign ends one.
        let credentials = url.rsplit_once('@').map(|(before, _)| before);
        let (user, secret) = match credentials.map(|it| (it, it.find([':', '/']))) {
            Some((it, Some(end))) if it[end..].starts_with(':') => it.split_at(end + 1),
            Some((it, None)) => ("", it),
            _ => ("", ""),
        };
        masked.push_str(user);
        if !secret.is_empty() {
            masked.push_str(MASK);
        }
        masked.push_str(&piece[user.len() + secret.len()..]);
    }
    masked
}

fn is_secret_name(name: &str) -> bool {
    let letters: String = name
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect();
    SECRET_PARTS.iter().any(|part| letters.contains(part))
        || SECRET_ENDINGS.iter().any(|end| letters.ends_with(end))
        || letters == "sig"
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Arguments are separated by `|`.
    fn masked(line: &str) -> String {
        let mut arguments: Vec<_> = line.split('|').map(str::to_owned).collect();
        mask(&mut arguments);
        arguments.join("|")
    }

    #[test]
    fn secrets_are_masked() {
        for (line, expected) in [
            ("app|--password=x y", "app|--password=***"),
            ("app|--db-password|x|--fast", "app|--db-password|***|--fast"),
            (
                "java|-Dspring.datasource.password=x",
                "java|-Dspring.datasource.password=***",
            ),
            (
                "env|AWS_SECRET_ACCESS_KEY=x|app",
                "env|AWS_SECRET_ACCESS_KEY=***|app",
            ),
            (
                "app|--db=postgres://me:p/w@d@db/x",
                "app|--db=postgres://me:***@db/x",
            ),
            ("git|https://t0ken@host/repo", "git|https://***@host/repo"),
            (
                "curl|https://h/p?a=1&token=x&b=2",
                "curl|https://h/p?a=1&token=***&b=2",
            ),
            (
                "curl|-H|Authorization: Basic eDp5",
                "curl|-H|Authorization:***",
            ),
            ("curl|-u|me:x", "curl|-u|me:***"),
            ("sh|-c|app --token x && ls", "sh|-c|app --token *** && ls"),
            (
                "sh|-c|A=1 PGPASSWORD='x y' psql",
                "sh|-c|A=1 PGPASSWORD='***' psql",
            ),
            (
                "sh|-c|curl -H 'Cookie: a=b; c=d' h",
                "sh|-c|curl -H 'Cookie: ***' h",
            ),
            (
                r#"app|{"a": 1, "api_key": "x y"}"#,
                r#"app|{"a": 1, "api_key": "***"}"#,
            ),
            ("/bin/mysqldump|-px", "/bin/mysqldump|-p***"),
            ("app|hf_abcdefghijklmnopqrstuvwxyz", "app|***"),
        ] {
            assert_eq!(masked(line), expected);
        }
    }

    #[test]
    fn a_password_that_was_cut_is_masked() {
        for (cut, expected) in [
            ("db://me:hunt", "db://me:***"),
            ("db://me:***@ho", "db://me:***@ho"),
            ("db://host/a:b", "db://host/a:b"),
        ] {
            let mut argument = cut.to_owned();
            mask_cut_end(&mut argument);
            assert_eq!(argument, expected);
        }
    }

    #[test]
    fn the_rest_is_untouched() {
        for line in [
            "python|train.py|--tokenizer|bert|--max-tokens=512|--author|me",
            "app|--no-password|--verbose",
            "ssh|-p22|me@host",
            "npm|https://host/@scope/package",
            "cat|/run/secrets/a",
            "java|-Xmx2g|-jar|app.jar",
        ] {
            assert_eq!(masked(line), line);
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_text_panics(line in "(token|--pass|://|[=:@/ '\"é|a-c]){0,30}") {
            proptest::prop_assert_eq!(masked(&line).is_empty(), line.is_empty());
        }
    }
}
