//! oomwhy explains out-of-memory kills. `docs/architecture.md` maps the modules.

#![cfg_attr(any(feature = "fuzz", target_family = "wasm"), no_main)]
#![cfg_attr(
    any(
        feature = "fuzz",
        not(all(target_os = "linux", feature = "kubernetes", feature = "otlp"))
    ),
    allow(
        dead_code,
        unused_imports,
        reason = "the default build finds what nothing uses"
    )
)]

#[cfg(unix)]
mod cli;
#[cfg(unix)]
mod cluster;
mod commands;
#[cfg(target_os = "linux")]
mod cpython;
#[cfg(target_os = "linux")]
mod delivery;
mod diagnosis;
mod event;
#[cfg(target_os = "linux")]
mod executable;
mod fingerprint;
mod format;
#[cfg(any(test, feature = "fuzz"))]
mod fuzz;
#[cfg(unix)]
mod history;
#[cfg(target_os = "linux")]
mod host;
mod incident;
mod input;
#[cfg(target_os = "linux")]
mod inspector;
#[cfg(target_os = "linux")]
mod pipeline;
mod platforms;
#[cfg(target_os = "linux")]
mod rate_limit;
mod render;
#[cfg(target_os = "linux")]
mod sinks;
mod sources;
#[cfg(test)]
mod testing;
#[cfg(target_os = "linux")]
mod watcher;

#[cfg(unix)]
fn main() -> std::process::ExitCode {
    cli::main()
}
