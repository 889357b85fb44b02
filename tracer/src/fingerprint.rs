//! Eight bytes in place of an id or a name, of which a history has millions.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Among a million, two share one about once in forty million reports.
pub fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
