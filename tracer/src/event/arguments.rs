//! A command line's arguments, in as few bytes as the process itself needs for them.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// In JSON this is a list of strings. As a `Vec<String>`, an argument of one letter would take
/// over 50 bytes, and a process chooses how many it has. Here each one is followed by a NUL.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Arguments(Arc<str>);

impl Arguments {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &str> + Clone {
        self.0.split_terminator('\0')
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

impl<T: AsRef<str>> FromIterator<T> for Arguments {
    fn from_iter<I: IntoIterator<Item = T>>(arguments: I) -> Self {
        let mut text = String::new();
        for argument in arguments {
            text.push_str(argument.as_ref());
            text.push('\0');
        }
        Self(text.into())
    }
}

impl Serialize for Arguments {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Arguments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<String>::deserialize(deserializer).map(Self::from_iter)
    }
}
