//! The names under which programs take secrets, and the tokens that need no name.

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
const SECRET_ENDINGS: &[&str] = &["token", "pass", "pwd", "auth", "key", "bearer", "creds"];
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

pub fn is_secret_name(name: &str) -> bool {
    // The shortest of them has three letters, and a command line can be thousands of short words.
    if name.len() < 3 {
        return false;
    }
    let letters: String = name
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|letter| letter.to_ascii_lowercase())
        .collect();
    SECRET_PARTS.iter().any(|part| letters.contains(part))
        || SECRET_ENDINGS.iter().any(|end| letters.ends_with(end))
        || letters == "sig"
}

pub fn is_token(word: &str) -> bool {
    word.len() >= MIN_TOKEN_LEN && TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
}

pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

/// Splits after the name that `text` starts with, which may be empty.
pub fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_name_char(c)).unwrap_or(text.len()))
}
