//! The architectures that oomwhy ships for, and its static build for each.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;

use crate::apt;
use crate::probes::source_of_core;
use crate::profile::Profile;
use crate::shell::{Run, cargo, command, target_dir};

/// For the C programs that the guests run.
pub const C_FLAGS: &str = "-O2 -g -fomit-frame-pointer -Wall -Wextra -Werror";

/// Named as in OCI images.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Architecture {
    Amd64,
    Arm64,
    Ppc64le,
}

/// An architecture's name in each tool that needs one.
pub struct Names {
    pub image: &'static str,
    pub debian: &'static str,
    pub rpm: &'static str,
    pub compiler: &'static str,
}

impl Architecture {
    pub fn names(self) -> Names {
        let [image, debian, rpm, compiler] = match self {
            Self::Amd64 => ["amd64", "amd64", "x86_64", "x86_64"],
            Self::Arm64 => ["arm64", "arm64", "aarch64", "aarch64"],
            Self::Ppc64le => ["ppc64le", "ppc64el", "ppc64le", "powerpc64le"],
        };
        Names {
            image,
            debian,
            rpm,
            compiler,
        }
    }

    pub fn target(self) -> String {
        format!("{}-unknown-linux-gnu", self.names().compiler)
    }

    /// Builds the `programs` as they ship, and returns the folder that has them.
    pub fn build_static(self, programs: &[&str]) -> Result<PathBuf> {
        self.build_static_as(Profile::Release, programs)
    }

    pub fn build_static_as(self, profile: Profile, programs: &[&str]) -> Result<PathBuf> {
        self.static_build(profile, programs)?.run()?;
        Ok(target_dir().join(self.target()).join(profile.name()))
    }

    /// The command, once the tools that it needs are there.
    pub fn static_build(self, profile: Profile, programs: &[&str]) -> Result<Command> {
        let (
            target,
            Names {
                compiler, debian, ..
            },
        ) = (self.target(), self.names());
        // Always both, or their dependencies would get other features and be built twice.
        let mut build = cargo("build --locked --package oomwhy --package oomwhy-tests");
        self.link_statically(&mut build);
        build
            .args(profile.flags().split_whitespace())
            .args(programs.iter().map(|program| format!("--bin={program}")));
        if !self.is_host() {
            let gcc = format!("{compiler}-linux-gnu-gcc");
            let packages = format!(
                "gcc-{}-linux-gnu libc6-dev-{debian}-cross",
                compiler.replace('_', "-")
            );
            apt::ensure_tools(&[(&gcc, &packages)])?;
            build.arg(format!("--config=target.{target}.linker='{gcc}'"));
            if !has_standard_library(&target)? {
                build
                    .args(["-Z", "build-std=std"])
                    .env("RUSTC_BOOTSTRAP", "1");
                build.env("__CARGO_TESTS_ONLY_SRC_ROOT", source_of_core()?);
            }
        }
        Ok(build)
    }

    /// Makes a cargo command build static programs for this architecture.
    pub fn link_statically(self, cargo: &mut Command) {
        let target = self.target();
        cargo.arg(format!("--target={target}")).arg(format!(
            "--config=target.{target}.rustflags=['-Ctarget-feature=+crt-static']"
        ));
        // These would replace the flags above.
        cargo
            .env_remove("RUSTFLAGS")
            .env_remove("CARGO_ENCODED_RUSTFLAGS");
    }

    pub fn is_host(self) -> bool {
        self.names().compiler == std::env::consts::ARCH
    }
}

/// Installs the standard library for `target` if rustup can.
fn has_standard_library(target: &str) -> Result<bool> {
    let folder = command("rustc --print target-libdir --target")
        .arg(target)
        .read()?;
    let add = || command("rustup target add").arg(target).output();
    Ok(Path::new(folder.trim()).exists() || add().is_ok_and(|output| output.status.success()))
}
