//! oomwhy explains out-of-memory kills. `docs/architecture.md` maps the modules.

#![cfg_attr(
    feature = "fuzz",
    no_main,
    allow(dead_code, reason = "libFuzzer brings its own main")
)]

mod agent;
mod assembly;
mod budget;
mod cli;
mod cluster;
mod diagnosis;
mod event;
mod explain;
#[cfg(any(test, feature = "fuzz"))]
mod fuzz;
mod history;
mod host;
mod incident;
mod input;
mod jobs;
mod kernel_log;
mod killers;
mod net;
mod output;
mod probes;
mod ray;
mod report;
mod sampler;
mod supervisor;
#[cfg(test)]
mod testing;
mod words;
mod workload;

fn main() -> std::process::ExitCode {
    cli::main()
}
