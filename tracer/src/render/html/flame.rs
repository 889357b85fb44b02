//! A flame graph of nested boxes, with the outermost call on top. It needs no script.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};

use crate::format::{Harmless, Size};

/// A history can come from anywhere, and each level is a recursive call.
const MAX_DEPTH: usize = 64;
/// A call with less than this part of the whole is too narrow to read, and would only add height.
const NARROWEST: u64 = 100;

type Stack<'a> = (&'a [String], u64);

/// `stacks` have their outermost name first. Together they are `whole_bytes` or less.
pub fn figure(stacks: &[(Vec<String>, u64)], whole_bytes: u64) -> Markup {
    let stacks: Vec<Stack> = (stacks.iter())
        .map(|(names, bytes)| (&names[..names.len().min(MAX_DEPTH)], *bytes))
        .collect();
    let whole_bytes = whole_bytes.max(total(&stacks));
    html! {
        figure.flame {
            (callees(&stacks, whole_bytes, whole_bytes / NARROWEST))
            figcaption { "Each box is a call, as wide as its share of the samples. Its callees are below it. Calls with under 1% are left out." }
        }
    }
}

fn total(stacks: &[Stack]) -> u64 {
    let sizes = stacks.iter().map(|&(_, bytes)| bytes);
    sizes.fold(0, u64::saturating_add)
}

/// One row of boxes, largest first, each with its own callees.
fn callees(stacks: &[Stack], caller_bytes: u64, min_bytes: u64) -> Markup {
    let mut by_name = BTreeMap::<_, Vec<Stack>>::new();
    for &(names, bytes) in stacks {
        if let Some((name, rest)) = names.split_first().filter(|_| bytes > 0) {
            by_name.entry(name).or_default().push((rest, bytes));
        }
    }
    let mut calls: Vec<_> = by_name.into_iter().collect();
    calls.retain(|(_, stacks)| total(stacks) >= min_bytes);
    calls.sort_by_key(|(_, stacks)| Reverse(total(stacks)));
    html! {
        @if !calls.is_empty() {
            ul {
                @for (name, stacks) in calls {
                    @let bytes = total(&stacks);
                    li style=(format!("width:{:.2}%", 100.0 * bytes as f64 / caller_bytes as f64)) {
                        span title={ (Harmless(name)) ": " (Size(bytes)) } { (Harmless(name)) }
                        (callees(&stacks, bytes, min_bytes))
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_box_is_as_wide_as_its_share_of_its_caller() {
        let stack = |names: &str, bytes| (names.split(' ').map(Into::into).collect(), bytes);
        let stacks = [
            stack("main small", 100),
            stack("main <large>", 300),
            stack("tiny", 7),
        ];
        let page = figure(&stacks, 800).into_string();
        let widths = page.split("width:").skip(1).map(|rest| &rest[..5]);
        assert_eq!(widths.collect::<Vec<_>>(), ["50.00", "75.00", "25.00"]);
        assert!(page.contains(">&lt;large&gt;<"), "{page}");
    }
}
