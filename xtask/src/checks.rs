//! Runs cargo on the workspace in such a way that it shares its dependencies with the guests' build.

use std::process::Command;

use crate::architecture::Architecture;
use crate::shell::cargo;

/// `cargo clippy` or `cargo test`, on every crate but the probes.
pub fn on_workspace(subcommand: &str) -> Command {
    let mut command = cargo(subcommand);
    command.args(["--release", "--config=.cargo/checks.toml", "--locked"]);
    command.args(["--workspace", "--exclude=oomwhy-*ebpf"]);
    // Another host can't run the guests' programs, so it has nothing to share with them.
    if Architecture::Amd64.is_host() {
        Architecture::Amd64.link_statically(&mut command);
    }
    command
}
