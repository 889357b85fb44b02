//! Every check that needs nothing to run.

use anyhow::Result;

use crate::shell::{Run, cargo, command, step, target_dir};
use crate::{apt, checks, licences, macos, manifest, page, probes};

const SCRIPTS: &str =
    "find .ci/run tests -type f ( -name run -o -name *.sh ) -exec shellcheck {} +";
const PYTHON: [&str; 4] = [
    "tests/src/harness/bench/first_screen.py",
    "tests/src/harness/systems/ray/driver.py",
    "tests/runtimes",
    "deploy/hooks",
];

pub fn all() -> Result<()> {
    rust()?;
    macos::lint()?;
    scripts()
}

pub fn rust() -> Result<()> {
    step("Linting");
    probes::check_current()?;
    licences::check()?;
    cargo("fmt --all --check").run()?;
    // Each feature is on in one of these and off in the other. Only the first allows no dead code.
    for features in ["", "--no-default-features --features fuzz"] {
        checks::on_workspace("clippy")
            .args(features.split_whitespace())
            .args(["--all-targets", "--", "-Dwarnings"])
            .run()?;
    }
    page::lint_module()?;
    // The probes are checked for the host, which needs no BPF tools.
    cargo("clippy --locked --package oomwhy-*ebpf -- -D warnings -C panic=abort").run()
}

/// Shell, Python, JavaScript and the Helm chart.
pub fn scripts() -> Result<()> {
    manifest::check_current()?;
    apt::ensure_tools(&[
        ("shellcheck", "shellcheck"),
        ("flake8", "flake8"),
        ("mypy", "mypy"),
    ])?;
    command(SCRIPTS).run()?;
    page::lint_script()?;
    command("flake8 --max-line-length=100").args(PYTHON).run()?;
    command("mypy --strict --ignore-missing-imports --no-error-summary --cache-dir")
        .arg(target_dir().join("mypy"))
        .args(PYTHON)
        .run()
}
