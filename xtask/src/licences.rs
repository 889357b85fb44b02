//! The crates that go into the binary, and whether their licences let it ship.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::architecture::Architecture;
use crate::shell::{Run, cargo};

const ALLOWED: &[&str] = &[
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "CDLA-Permissive-2.0",
    "ISC",
    "MIT",
    "Unicode-3.0",
    "Zlib",
];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Crate {
    pub name: String,
    pub version: String,
    /// An SPDX expression.
    pub licence: String,
}

/// Of the agent on any architecture, and of the probes in it.
pub fn shipped() -> Result<BTreeSet<Crate>> {
    let targets = Architecture::value_variants().iter();
    let tree = cargo("tree --locked --package oomwhy --package oomwhy-ebpf --edges normal,no-proc-macro --prefix none --no-dedupe --format {p}|{l}")
        .args(targets.map(|it| format!("--target={}", it.target())))
        .read()?;
    let read = |line: &str| {
        let (package, licence) = line.split_once('|')?;
        let mut words = package.split(' ');
        Some(Crate {
            name: words.next()?.into(),
            version: words.next()?.strip_prefix('v')?.into(),
            // An older way to write it.
            licence: licence.replace(" / ", "/").replace('/', " OR "),
        })
    };
    let lines = tree.lines().filter(|line| !line.is_empty());
    lines
        .map(|line| read(line).with_context(|| format!("cargo tree printed {line:?}")))
        .collect()
}

pub fn check() -> Result<()> {
    for Crate { name, licence, .. } in shipped()? {
        let expression = spdx::Expression::parse(&licence).ok();
        let is_allowed =
            |it: &spdx::LicenseReq| it.license.id().is_some_and(|id| ALLOWED.contains(&id.name));
        ensure!(
            expression.is_some_and(|it| it.evaluate(is_allowed)),
            "the licence of {name}, {licence:?}, is none of those in xtask/src/licences.rs"
        );
    }
    Ok(())
}
