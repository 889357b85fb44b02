//! Checks that the commands which need no Linux compile for macOS. Linking takes Apple's SDK.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;

use crate::shell::{Run, cached, step};
use crate::{conda, probes};

const TARGET: &str = "aarch64-apple-darwin";
/// For ring's C. zig has its own name for the target, and its own headers.
const COMPILER: &str = r#"#!/bin/sh
for word; do shift; case $word in --target=*) ;; *) set -- "$@" "$word" ;; esac; done
exec "$(dirname "$0")/prefix/bin/zig" cc -target aarch64-macos "$@"
"#;

pub fn lint() -> Result<()> {
    let zig = cached("zig-0.15-for-macos", |folder| {
        conda::create(&folder.join("prefix"), "zig=0.15")?;
        fs::write(folder.join("cc"), COMPILER)?;
        Ok(fs::set_permissions(
            folder.join("cc"),
            fs::Permissions::from_mode(0o755),
        )?)
    })?;
    step("Linting for macOS");
    probes::cargo_with_std("clippy", TARGET, "std")?
        .env(format!("CC_{TARGET}"), zig.join("cc"))
        .args(["--", "-Dwarnings"])
        .run()
}
