//! Finds the interpreter among the files that a process has mapped, and tells its version.

use super::versions::Version;
use crate::executable::ElfFile;
use crate::inspector::Mapping;

/// Its library, or else its program, by their names.
pub fn interpreter_among(code: &[Mapping]) -> Option<&Mapping> {
    // That one is a stub for the stable ABI, beside the real library.
    let files = code.iter().filter(|it| it.file_name() != "libpython3.so");
    let starting = |prefix| files.clone().find(|it| it.file_name().starts_with(prefix));
    starting("libpython").or_else(|| starting("python"))
}

/// A copy of the interpreter in a virtual environment is named only `python`. From 3.11 on it has its
/// version in a symbol, and before that the names of its extension modules have it.
pub fn version_of(file: &ElfFile, interpreter: &Mapping, code: &[Mapping]) -> Option<Version> {
    let by_symbol = || Version::from_number(file.constant("Py_Version")?);
    let by_modules = || (code.iter()).find_map(|it| Version::from_module_name(it.file_name()));
    (file.words(".PyRuntime").and_then(Version::from_runtime))
        .or_else(|| Version::from_file_name(interpreter.file_name()))
        .or_else(by_symbol)
        .or_else(by_modules)
}
