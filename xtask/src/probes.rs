//! Builds the probe object on stable Rust. It is committed, with a hash of its sources, so that
//! building oomwhy itself needs no BPF tools.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::conda;
use crate::shell::{Run, cache_dir, cached, cargo, command, step, target_dir};

const OBJECT: &str = "tracer/src/probes/probes.bpf.o";
const RECORDED_HASH: &str = "tracer/src/probes/probes.bpf.sha256";
const SOURCES: &[&str] = &["tracer-ebpf", "tracer-common"];
const LINKER: &str = "bpf-linker@0.10.4";
const TARGET: &str = "bpfel-unknown-none";
/// The architecture only picks aya's bindings for `pt_regs`, which the probes don't use. The
/// instruction set is pinned so that a newer compiler can't break older kernels.
const FLAGS: &str = "--cfg=bpf_target_arch=\"x86_64\" -Ctarget-cpu=v2";

pub fn build() -> Result<()> {
    let linker = cached(&LINKER.replace('@', "-"), |folder| {
        step(format_args!("Building {LINKER}, once"));
        cargo("install --locked --root")
            .arg(folder)
            .arg(LINKER)
            .run()
    })?;
    let library = source_of_core()?;

    step("Building the probes");
    let scratch = target_dir().join("ebpf");
    cargo("build --locked --package oomwhy-ebpf --profile probes -Z build-std=core --target")
        .arg(TARGET)
        .env("CARGO_TARGET_DIR", &scratch)
        .env(
            "CARGO_TARGET_BPFEL_UNKNOWN_NONE_LINKER",
            linker.join("bin/bpf-linker"),
        )
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTFLAGS", FLAGS)
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", library)
        .run()?;
    fs::write(
        OBJECT,
        fs::read(scratch.join(TARGET).join("probes/probes"))?,
    )?;
    Ok(fs::write(RECORDED_HASH, hash()?)?)
}

pub fn check_current() -> Result<()> {
    ensure!(
        fs::read_to_string(RECORDED_HASH)? == hash()?,
        "{OBJECT} is older than its sources: run `cargo xtask probes` and commit the result"
    );
    Ok(())
}

fn hash() -> Result<String> {
    let mut hasher = Sha256::new_with_prefix(FLAGS);
    for path in SOURCES.iter().chain([&OBJECT]) {
        hash_tree(Path::new(path), &mut hasher)?;
    }
    Ok(format!("{:x}\n", hasher.finalize()))
}

fn hash_tree(path: &Path, hasher: &mut Sha256) -> Result<()> {
    if path.is_dir() {
        let mut entries: Vec<_> = fs::read_dir(path)?.flatten().map(|it| it.path()).collect();
        entries.sort();
        return entries
            .iter()
            .try_for_each(|entry| hash_tree(entry, hasher));
    }
    if path
        .extension()
        .is_some_and(|it| it == "rs" || it == "toml" || it == "o")
    {
        hasher.update(path.as_os_str().as_encoded_bytes());
        hasher.update(fs::read(path)?);
    }
    Ok(())
}

/// rustup's own `rust-src` where that can be had, or else conda-forge's copy of the same version.
pub fn source_of_core() -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let own = Path::new(command("rustc --print sysroot").read()?.trim()).join(LIBRARY);
    let version = command("rustc --version").read()?;
    let version = version.split(' ').nth(1).context("rustc gave no version")?;
    let name = format!("rust-src-{version}");
    let is_cached = cache_dir()?.join(&name).exists();
    if own.exists() || !is_cached && command("rustup component add rust-src").run().is_ok() {
        return Ok(own);
    }
    let prefix = cached(&name, |folder| {
        step("Fetching the source of Rust's core library");
        fs::remove_dir(folder)?;
        conda::create(folder, &format!("--no-deps rust-src={version}"))
    })?;
    Ok(prefix.join(LIBRARY))
}
