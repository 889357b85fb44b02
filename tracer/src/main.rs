//! oomwhy explains out-of-memory kills. `docs/architecture.md` maps the modules.

#![cfg_attr(feature = "fuzz", no_main)]
#![cfg_attr(
    any(feature = "fuzz", not(all(feature = "kubernetes", feature = "otlp"))),
    allow(dead_code, reason = "the default build finds what nothing uses")
)]

mod cli;
mod commands;
mod cpython;
mod delivery;
mod diagnosis;
mod event;
mod executable;
mod fingerprint;
mod format;
#[cfg(any(test, feature = "fuzz"))]
mod fuzz;
mod history;
mod host;
mod incident;
mod input;
mod inspector;
mod pipeline;
mod platforms;
mod rate_limit;
mod render;
mod sinks;
mod sources;
#[cfg(test)]
mod testing;
mod watcher;

fn main() -> std::process::ExitCode {
    cli::main()
}
