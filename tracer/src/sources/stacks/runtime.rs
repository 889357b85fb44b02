//! Which runtime a process has, from the files that it has mapped.

use bytemuck::Zeroable;
use oomwhy_stacks_common::{Runtime, RuntimeKind};

use super::native::{Binaries, Process};
use super::python::Version;

/// Their collectors' threads are the first to touch much of the heap, and their compiled code has
/// no names. Any frames would blame the wrong code.
const OPAQUE_PROGRAMS: &[&str] = &["java", "node", "nodejs", "dotnet"];
const OPAQUE_LIBRARIES: &[&str] = &["libjvm.so", "libnode.so", "libcoreclr.so"];

/// `None` if the process has a Python that could not be read, as when it has just ended.
pub fn detect(process: &Process, binaries: &mut Binaries) -> Option<Runtime> {
    let without_python = |kind| Runtime {
        kind,
        ..Runtime::zeroed()
    };
    // That one is a stub for the stable ABI, beside the real library.
    let names = process.file_names().filter(|name| *name != "libpython3.so");
    let starting = |prefix| names.clone().find(|name| name.starts_with(prefix));
    if let Some(name) = starting("libpython3.").or_else(|| starting("python")) {
        let version = match Version::from_file_name(name) {
            Some(version) if !version.describes_itself() => Some(version),
            // A launcher has no runtime of its own, and its library may not be loaded yet.
            _ => match process.binary_named(name, binaries)?.words(".PyRuntime") {
                Some(words) => Version::from_runtime(words),
                None => return Some(without_python(RuntimeKind::NATIVE)),
            },
        };
        return Some(match version.and_then(Version::layout) {
            Some(python) => Runtime {
                kind: RuntimeKind::PYTHON,
                python,
            },
            None => without_python(RuntimeKind::OPAQUE),
        });
    }
    let is_opaque = |name: &str| {
        OPAQUE_PROGRAMS.contains(&name) || OPAQUE_LIBRARIES.iter().any(|lib| name.starts_with(lib))
    };
    Some(without_python(if process.file_names().any(is_opaque) {
        RuntimeKind::OPAQUE
    } else {
        RuntimeKind::NATIVE
    }))
}
