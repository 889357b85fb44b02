//! The native stacks of a process that an interpreter or the JVM runs. Their owner did not write that
//! code, so its frames tell them nothing. They know at most the library that was at work.

use super::stack::Call;
use crate::event::Frame;
use crate::format::{is_interpreter, is_standard, library_frame, python_package};

/// `main_thread` is `Some` for Python: the frames that its main thread had meanwhile.
pub fn simplify(calls: &mut Vec<Call>, main_thread: Option<Vec<Frame>>) {
    let path = |call: &Call| Some(call.location()?.binary.path.clone());
    let paths: Vec<_> = calls.iter().filter_map(path).collect();
    let host = paths.iter().position(|path| is_interpreter(path));
    if host.is_none() && main_thread.is_none() {
        return;
    }
    calls.truncate(host.unwrap_or(calls.len()));
    let mut files = paths.iter().take(calls.len());
    match (files.find(|path| !is_standard(&library_frame(path))), host) {
        // A package's functions are often templates that fill a screen.
        (Some(library), _) if python_package(library).is_some() => {
            *calls = vec![Call::Named(library_frame(library))];
        }
        (Some(_), _) => {}
        (None, Some(host)) => return *calls = vec![Call::Named(library_frame(&paths[host]))],
        (None, None) => return,
    }
    // In the standard library the main thread waits for another thread of Python's, or for work.
    let waiting = main_thread.filter(|frames| frames.first().is_some_and(|it| !is_standard(it)));
    calls.extend(waiting.into_iter().flatten().map(Call::Named));
}
