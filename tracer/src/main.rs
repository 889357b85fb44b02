//! oomwhy explains out-of-memory kills. `docs/architecture.md` maps the modules.

mod agent;
mod assembly;
mod cli;
mod diagnosis;
mod event;
mod host;
mod incident;
mod kernel_log;
mod output;
mod probes;
mod sampler;
mod supervisor;
#[cfg(test)]
mod testing;
mod words;
mod workload;

fn main() -> std::process::ExitCode {
    cli::main()
}
