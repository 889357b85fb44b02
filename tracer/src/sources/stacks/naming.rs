//! Gives the native calls of an incident's stacks their names, within a deadline.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::binary::{Binary, Location, MAX_ADDRESSES};
use super::stack::{Call, Stack};
use crate::event::{Frame, Lost};
use crate::format::frame_text;
use crate::inspector;

/// The largest stacks must come first. A name that comes after the deadline serves the next incident.
pub fn look_up<'a>(stacks: impl Iterator<Item = &'a Stack>, deadline: Duration) {
    let (mut seen, mut files) = (
        HashSet::new(),
        Vec::<(&Arc<Binary>, Vec<&Arc<Location>>)>::new(),
    );
    let locations = stacks
        .flat_map(|stack| &stack.calls)
        .filter_map(|call| call.location());
    for location in locations
        .filter(|location| seen.insert(Arc::as_ptr(location)))
        .take(MAX_ADDRESSES)
    {
        match files
            .iter_mut()
            .find(|(binary, _)| Arc::ptr_eq(binary, &location.binary))
        {
            Some((_, own)) => own.push(location),
            None => files.push((&location.binary, vec![location])),
        }
    }
    // Lines take far longer than functions, so every file's functions come before any file's lines.
    let mut questions = Vec::new();
    for with_lines in [false, true] {
        for (binary, locations) in &files {
            let is_wanted = |location: &&Arc<Location>| {
                if with_lines {
                    binary.headers.has_lines && !location.has_final_names()
                } else {
                    !location.has_names()
                }
            };
            let wanted: Vec<_> = locations
                .iter()
                .copied()
                .filter(is_wanted)
                .cloned()
                .collect();
            if !wanted.is_empty() {
                let access = binary.access().clone();
                questions.push(binary.look_up_names(access, wanted, with_lines));
            }
        }
    }
    let late = questions
        .iter()
        .filter(|pending| !pending.wait_until(deadline) && pending.is_open());
    inspector::count_lost(Lost::Stacks, late.count() as u64);
}

/// Innermost first.
pub fn frames(stack: &Stack) -> Vec<Frame> {
    let frames = |call: &Arc<Call>| match &**call {
        Call::Named(frame) => vec![frame.clone()],
        Call::Native {
            location,
            function_start,
        } => {
            let mut frames = location.frames();
            for offset in frames.iter_mut().filter_map(|frame| frame.offset.as_mut()) {
                *offset = function_start.unwrap_or(*offset);
            }
            frames
        }
    };
    let mut frames: Vec<_> = stack.calls.iter().flat_map(frames).collect();
    frames.iter_mut().for_each(frame_text::fit);
    frames
}
