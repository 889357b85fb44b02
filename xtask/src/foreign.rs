//! Guests of other architectures, and one with PREEMPT_RT: Debian's kernel, busybox and drivers,
//! and an oomwhy that is built for them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::apt::{self, Suite};
use crate::architecture::{Architecture, C_FLAGS};
use crate::shell::{Run, cached, command, target_dir};
use crate::{kernels, python};

pub struct Guest {
    pub name: &'static str,
    architecture: Architecture,
    suite: &'static str,
}

/// The first and the third have no fentry, and the third has pages of 64 KiB.
pub const GUESTS: &[Guest] = &[
    Guest {
        name: "arm64-6.1",
        architecture: Architecture::Arm64,
        suite: "bookworm",
    },
    Guest {
        name: "arm64-6.12",
        architecture: Architecture::Arm64,
        suite: "trixie",
    },
    Guest {
        name: "ppc64le-6.12",
        architecture: Architecture::Ppc64le,
        suite: "trixie",
    },
    Guest {
        name: "newest-rt",
        architecture: Architecture::Amd64,
        suite: "trixie-backports",
    },
];

const PROGRAMS: &[&str] = &["oomwhy", "hog", "guest-shell"];

/// Runs in the unpacked kernel package, with the guest's root as `$1`.
const COPY_DRIVERS: &str = r#"folder=$1/lib/modules/$(basename "$(find . -type d -path '*lib/modules/*' -prune)")
mkdir -p "$folder"
find . -regex '.*/\(nvme\|nvme-core\|nvme-auth\|nvme-keyring\|hkdf\|ext4\|jbd2\|mbcache\|t10-pi\|crc[-0-9][^/]*\|crct10dif_[a-z]*\)\.ko\(\.xz\)?' -exec cp {} "$folder" \;
find "$folder" -name '*.xz' -exec xz --decompress {} +
"#;

impl Guest {
    /// Its kernel, and a folder to lay over the root of the small guest.
    pub fn prepare(&self) -> Result<(PathBuf, PathBuf)> {
        let (emulator, package, kernel) = match self.architecture {
            Architecture::Ppc64le => (
                "qemu-system-ppc64",
                "qemu-system-ppc",
                "linux-image-powerpc64le-64k",
            ),
            Architecture::Amd64 => (
                "qemu-system-x86_64",
                "qemu-system-x86",
                "linux-image-rt-amd64",
            ),
            Architecture::Arm64 => (
                "qemu-system-aarch64",
                "qemu-system-arm",
                "linux-image-cloud-arm64",
            ),
        };
        apt::ensure_tools(&[(emulator, package), ("xz", "xz-utils")])?;
        let fetched = cached(&format!("guest-{}", self.name), |folder| {
            self.fetch(kernel, folder)
        })?;
        let programs = self.architecture.build_static(PROGRAMS)?;
        let overlay = target_dir().join("guests").join(self.name);
        fs::create_dir_all(&overlay)?;
        command("cp -a")
            .arg(fetched.join("root/."))
            .arg(&overlay)
            .run()?;
        for name in PROGRAMS {
            fs::copy(programs.join(name), overlay.join("bin").join(name))?;
        }
        // Stacks can't be read on POWER.
        if self.architecture != Architecture::Ppc64le {
            self.add_programs_to_sample(&overlay)?;
        }
        Ok((fetched.join("vmlinuz"), overlay))
    }

    fn add_programs_to_sample(&self, overlay: &Path) -> Result<()> {
        let app = python::add_container(self.architecture, overlay)?;
        let compiler = self.architecture.names().compiler;
        command(&format!(
            "{compiler}-linux-gnu-gcc {C_FLAGS} tests/runtimes/sites.c -o"
        ))
        .arg(app.join("sites"))
        .run()
    }

    fn fetch(&self, kernel: &str, folder: &Path) -> Result<()> {
        let (scratch, root) = (folder.join("scratch"), folder.join("root"));
        let suite = Suite::open(self.suite, self.architecture.names().debian, &scratch)?;
        if let Some(modules) = kernels::unpack(&suite, kernel, &scratch, &folder.join("vmlinuz"))? {
            suite.unpack(&modules, &scratch)?;
        }
        command("sh -ec")
            .args([COPY_DRIVERS, "drivers"])
            .arg(&root)
            .current_dir(&scratch)
            .run()?;
        // Backports have only what is newer than in their release.
        let release = self.suite.trim_end_matches("-backports");
        let suite = Suite::open(release, self.architecture.names().debian, &scratch)?;
        suite.unpack("busybox-static", &scratch)?;
        let busybox = ["usr/bin/busybox", "bin/busybox"].map(|path| scratch.join(path));
        fs::create_dir_all(root.join("bin"))?;
        fs::copy(
            &busybox[usize::from(!busybox[0].exists())],
            root.join("bin/busybox"),
        )?;
        Ok(fs::remove_dir_all(scratch)?)
    }
}
