//! Checks the sites of an event against the source of the program that took the memory.

use serde_json::Value;

use crate::checks::{list, number};
use crate::lab::Lab;
use crate::recorder::Truth;

pub const SITES_C: &str = include_str!("../../runtimes/sites.c");
/// Python needs a seed, since a guest may have no entropy yet and the container has no /dev/urandom.
pub const IN_CONTAINER: &str = "env PYTHONHASHSEED=0 chroot /container";
pub const CATALOG_PY: &str = include_str!("../../runtimes/catalog.py");
/// Copies /srv/catalog.py, and all that it needs of a real system's Python, to the current folder.
pub const COPY_CATALOG: &str = r"cp -rL --parents /srv/catalog.py /usr/bin/python3.13 \
    /usr/lib/python3.13/encodings /usr/lib/python3.13/os.py $(ldd /usr/bin/python3.13 | grep -o '/[^ ]*') .";
pub const HEAPS_JS: &str = include_str!("../../runtimes/heaps.js");
/// The arguments with which that aborts at its own heap limit.
pub const FULL_NODE: &str = "node --max-old-space-size=48 /srv/heaps.js members 99 300";
/// In percentage points.
const TOLERANCE: u64 = 15;

/// The number of the first line that has `text`.
pub fn line_with(source: &str, text: &str) -> usize {
    let index = source.lines().position(|line| line.contains(text));
    index.expect("the source has the line") + 1
}

/// Asserts that the largest site has a frame at `line`, and about `percent` of the samples.
#[track_caller]
pub fn assert_first(event: &Value, function: &str, line: Option<usize>, percent: u64) {
    let all = &event["allocations"];
    let share = share_of_first(all, function, line);
    assert!(
        share.abs_diff(percent) <= TOLERANCE,
        "{function} has {share}%: {all}"
    );
}

/// Asserts that the largest of the `sites` in `all` has a frame at `line`. Gives the percentage of
/// all that have one.
#[track_caller]
pub fn share_of_first(all: &Value, function: &str, line: Option<usize>) -> u64 {
    let is_it = |frame: &Value| {
        frame["function"] == function && line.is_none_or(|line| frame["line"] == line)
    };
    let is_there = |site: &&Value| list(&site["frames"]).iter().any(is_it);
    let sites = list(&all["sites"]);
    assert!(
        sites.first().is_some_and(|first| is_there(&first)),
        "{function}:{line:?} is not first: {all}"
    );
    let bytes: u64 = (sites.iter().filter(is_there))
        .map(|site| number(&site["bytes"]))
        .sum();
    100 * bytes / number(&all["sampled_bytes"])
}

/// For a kill of `catalog.py` under a limit of 128 MiB.
#[track_caller]
pub fn assert_catalog(lab: &mut Lab, kill: &Value) {
    let line = line_with(CATALOG_PY, "# pages");
    assert_first(kill, "render_page", Some(line), 77);
    lab.prove(
        kill,
        &Truth::Line(&format!("render_page (catalog.py:{line})")),
    );
    lab.prove(kill, &Truth::Cause("steady_growth"));
}

/// Asserts which of Python's variables holds the most.
#[track_caller]
pub fn assert_variable(event: &Value, name: &str) {
    let all = &event["contents"];
    let largest = list(&all["items"])
        .iter()
        .find(|item| item["kind"] == "variable");
    assert!(largest.is_some_and(|item| item["name"] == name), "{all}");
}
