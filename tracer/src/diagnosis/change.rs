//! A new limit, in the words of whoever owns it.

use crate::event::Setting;

pub struct Change {
    /// Completes "Try …".
    pub phrase: String,
    pub command: Option<String>,
    pub fragment: Option<String>,
}

impl Change {
    pub fn in_words(phrase: String) -> Self {
        Self {
            phrase,
            command: None,
            fragment: None,
        }
    }
}

/// How to get `memory.high` out of the way.
pub struct HighChange {
    /// A sentence that says who sets it.
    pub set_by: &'static str,
    pub change: Change,
    pub setting: Option<Setting>,
    /// The hard limit goes up with it.
    pub raises_limit: bool,
}

impl HighChange {
    pub fn new(set_by: &'static str, change: Change) -> Self {
        Self {
            set_by,
            change,
            setting: None,
            raises_limit: false,
        }
    }

    pub fn with_setting(self, name: &str, value: String) -> Self {
        let name = name.into();
        Self {
            setting: Some(Setting { name, value }),
            ..self
        }
    }
}
