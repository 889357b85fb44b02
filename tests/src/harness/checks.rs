//! Comparing events with the schema, with the kernel's log, and with what a scenario expects.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Result, anyhow};
use serde_json::Value;

use crate::initramfs::built;

pub const MIB: u64 = 1 << 20;
/// For sed: stretches each run in a history to a day of watching.
pub const AS_A_DAY: &str = r#"s/"observed_ms":[0-9]*/"observed_ms":86400000/"#;

/// What `oomwhy schema` prints, in a validator that is none of ours.
pub struct Schema(boon::Schemas, boon::SchemaIndex);

impl Schema {
    pub fn load() -> Result<Self> {
        let printed = Command::new(built("oomwhy")).arg("schema").output()?.stdout;
        let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
        compiler.enable_format_assertions();
        let invalid = |error| anyhow!("the schema is not valid: {error:#}");
        compiler
            .add_resource("urn:event", serde_json::from_slice(&printed)?)
            .map_err(invalid)?;
        let index = compiler
            .compile("urn:event", &mut schemas)
            .map_err(invalid)?;
        Ok(Self(schemas, index))
    }

    pub fn accepts(&self, event: &Value) -> Result<(), String> {
        self.0
            .validate(event, self.1)
            .map_err(|error| format!("{error:#}"))
    }

    #[track_caller]
    pub fn parse(&self, line: &str) -> Value {
        let event = serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        self.accepts(&event)
            .unwrap_or_else(|error| panic!("{error}\n{line}"));
        event
    }
}

/// The pids on the kernel's `Killed process` lines.
pub fn logged_victims(log: &str) -> BTreeSet<u64> {
    let pid = |line: &str| {
        line.split_once(": Killed process ")?
            .1
            .split(' ')
            .next()?
            .parse()
            .ok()
    };
    log.lines().filter_map(pid).collect()
}

/// The tids of the kernel's victims, less those that it kills without a line.
pub fn reported_victims(kills: &[Value]) -> Vec<u64> {
    let by_kernel = kills
        .iter()
        .filter(|kill| kill["killer"]["kind"] == "kernel");
    let victims = by_kernel.flat_map(|kill| list(&kill["victims"]));
    victims
        .filter(|victim| victim["shared_mm"] != true)
        .map(|victim| number(&victim["tid"]))
        .collect()
}

/// The items of an array, or none if it was left out.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value
        .as_u64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

/// The event's advice of one `kind`.
#[track_caller]
pub fn advice<'a>(event: &'a Value, kind: &str) -> &'a Value {
    let all = &event["diagnosis"]["advice"];
    let found = list(all).iter().find(|advice| advice["kind"] == kind);
    found.unwrap_or_else(|| panic!("no {kind} in {all}"))
}

#[track_caller]
pub fn advice_text<'a>(event: &'a Value, kind: &str) -> &'a str {
    advice(event, kind)["text"].as_str().unwrap_or_default()
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Asserts that a value has the given fields, and an array the given first items. `null` stands
/// for a field that must be left out.
macro_rules! assert_json {
    ($actual:expr, $($expected:tt)+) => {
        $crate::checks::assert_matches(&$actual, &serde_json::json!($($expected)+), "")
    };
}
pub(crate) use assert_json;

#[track_caller]
pub fn assert_matches(actual: &Value, expected: &Value, path: &str) {
    match expected {
        Value::Object(fields) => {
            for (name, field) in fields {
                assert_matches(&actual[name], field, &format!("{path}.{name}"));
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                assert_matches(&actual[index], item, &format!("{path}[{index}]"));
            }
        }
        _ => assert!(actual == expected, "{path} is {actual}, not {expected}"),
    }
}
