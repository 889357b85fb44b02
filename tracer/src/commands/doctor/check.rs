//! One thing that works, or does not.

use serde::Serialize;

use crate::sources::probes::Obstacle;

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
pub struct Check {
    #[serde(rename = "check")]
    pub name: &'static str,
    pub status: Status,
    pub detail: String,
    pub fix: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// Kills are reported, with less in them.
    Limited,
    Failed,
}

impl Check {
    pub fn ok(name: &'static str, detail: impl Into<String>) -> Self {
        Self {
            name,
            status: Status::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    pub fn limited(name: &'static str, detail: impl Into<String>, fix: &'static str) -> Self {
        Self {
            status: Status::Limited,
            fix: Some(fix),
            ..Self::ok(name, detail)
        }
    }

    pub fn blocked(name: &'static str, obstacle: &Obstacle) -> Self {
        Self::limited(name, obstacle.to_string(), obstacle.fix())
    }
}
