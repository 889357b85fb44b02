//! The API server, through curl: under emulation, kubectl takes many seconds to start.

use serde_json::Value;

use crate::checks::list;
use crate::lab::Lab;

/// The cluster IP of the `kubernetes` Service. The server listens there, so no proxy is needed.
pub const ADDRESS: &str = "10.96.0.1";
pub const TOKEN: &str = "admin";

/// A command. `path` may have curl's `{a,b}` lists.
pub fn curl(method: &str, path: &str) -> String {
    format!(
        "curl -ksS --fail-with-body -H 'Authorization: Bearer {TOKEN}' -X {method} 'https://{ADDRESS}{path}'"
    )
}

#[track_caller]
pub fn get(lab: &mut Lab, path: &str) -> Value {
    parse(&lab.sh(&curl("GET", path)))
}

#[track_caller]
pub fn create(lab: &mut Lab, path: &str, object: &Value) -> Value {
    parse(&lab.sh(&post(path, object)))
}

/// A command.
pub fn post(path: &str, object: &Value) -> String {
    format!("{} --json @- <<'END'\n{object}\nEND", curl("POST", path))
}

/// Waits for an item of the list at `path` that `is_wanted`.
#[track_caller]
pub fn wait_for_item(lab: &mut Lab, path: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    lab.wait_until(&format!("an item of {path}"), |lab| {
        let items = &get(lab, path)["items"];
        list(items).iter().find(|item| is_wanted(item)).cloned()
    })
}

/// The agent's Events on an object, found as `kubectl describe` finds them.
fn events_path(object: &Value) -> String {
    let metadata = &object["metadata"];
    format!(
        "/api/v1/namespaces/{}/events?fieldSelector=reportingComponent=oomwhy,involvedObject.uid={}",
        text(&metadata["namespace"]),
        text(&metadata["uid"])
    )
}

#[track_caller]
pub fn events_on(lab: &mut Lab, object: &Value) -> Vec<Value> {
    list(&get(lab, &events_path(object))["items"]).to_vec()
}

#[track_caller]
pub fn wait_for_event(lab: &mut Lab, object: &Value, reason: &str) -> Value {
    wait_for_item(lab, &events_path(object), |event| event["reason"] == reason)
}

#[track_caller]
pub fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|error| panic!("{error}: {json}"))
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is no text"))
}
