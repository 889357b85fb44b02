//! The oldest and the newest version of each runtime whose heap oomwhy reads, and the programs for
//! them. The readers need no probes, so their tests run on this machine.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::Result;
use sha2::{Digest, Sha256};

use crate::architecture::C_FLAGS;
use crate::shell::{Run, cached, command, emptied, step, target_dir};
use crate::{checks, conda};

/// Node 22 has a layout of its own.
const RUNTIMES: &[(&str, &str)] = &[
    ("java-8", "openjdk=8"),
    ("java-25", "openjdk=25"),
    ("python-3.8", "python=3.8"),
    ("python-3.15", "--no-deps python=3.15"),
    (
        "python-data",
        "python=3.13 pandas pytorch-cpu libblas=*=*openblas",
    ),
    ("go-1.21", "go-nocgo=1.21"),
    ("go-1.26", "go-nocgo=1.26"),
    ("node-18", "nodejs=18"),
    ("node-22", "nodejs=22"),
    ("node-26", "nodejs=26"),
];

const COMPILE: &str = r#"cp "$0"/[Hh]eaps* .
java-8/bin/javac Heaps.java
cc $1 -pthread -o heaps-c heaps.c
export GOTOOLCHAIN=local GOFLAGS=-buildvcs=false CC=cc
for go in go-1.21 go-1.26; do
    CGO_ENABLED=0 $go/bin/go build -ldflags='-s -w' -o heaps-$go heaps.go
    CGO_ENABLED=0 $go/bin/go build -o heaps-$go-profile heaps.go heaps_profile.go
done
CGO_ENABLED=1 $go/bin/go build -buildmode=pie -ldflags='-s -w' -o heaps-$go-cgo heaps*.go
"#;

pub fn test(filters: &[String]) -> Result<()> {
    let folder = compile()?;
    step("Reading real heaps");
    let mut tests = checks::on_workspace("test");
    tests
        .args(["--bin=oomwhy", "--", "--ignored"])
        .args(filters);
    tests.env("OOMWHY_HEAPS", folder).run()
}

/// The folder of each of `RUNTIMES`.
pub fn fetch() -> Result<Vec<PathBuf>> {
    let fetch = |(_, packages): &(_, &str)| {
        let folder = cached(
            &format!("conda-{:.12x}", Sha256::digest(packages)),
            |folder| {
                step(format_args!("Fetching {packages}"));
                conda::create(&folder.join("prefix"), packages)
            },
        );
        Ok(folder?.join("prefix"))
    };
    RUNTIMES.iter().map(fetch).collect()
}

/// A folder with the programs, ready to run, and a link to each runtime.
pub fn compile() -> Result<PathBuf> {
    let folder = emptied(target_dir().join("heaps"))?;
    for ((name, _), prefix) in RUNTIMES.iter().zip(fetch()?) {
        symlink(prefix, folder.join(name))?;
    }
    let mut compile = command("sh -ec");
    compile
        .arg(COMPILE)
        .arg(fs::canonicalize("tests/runtimes")?);
    compile.arg(C_FLAGS).current_dir(&folder).run()?;
    Ok(folder)
}
