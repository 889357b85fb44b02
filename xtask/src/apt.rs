//! Programs for the host, and packages from other Debian suites for the guests.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::shell::{Run, command, is_installed, step};

const MIRROR_VARIABLE: &str = "OOMWHY_DEBIAN_MIRROR";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// A program, and the Debian packages that it takes.
pub type Tool<'a> = (&'a str, &'a str);

/// Installs those of `tools` that are missing.
pub fn ensure_tools(tools: &[Tool]) -> Result<()> {
    let missing = tools.iter().filter(|(program, _)| !is_installed(program));
    let (programs, packages): (Vec<_>, Vec<_>) = missing.copied().unzip();
    if programs.is_empty() {
        return Ok(());
    }
    ensure!(
        is_installed("apt-get"),
        "this needs {}: install them with this system's package manager",
        programs.join(", ")
    );
    install(&packages)
}

fn install(packages: &[&str]) -> Result<()> {
    step(format_args!("Installing {}", packages.join(", ")));
    update_host_lists()?;
    let mut apt = as_root(
        "env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends",
    );
    // Another task may be installing too.
    apt.arg("-oDPkg::Lock::Timeout=600");
    let log = apt
        .args(packages.iter().flat_map(|names| names.split(' ')))
        .read()?;
    // To settle a conflict, such as with a QEMU from backports.
    for package in log
        .lines()
        .filter_map(|line| line.strip_prefix("Removing "))
    {
        step(format_args!(
            "apt removed {}",
            package.trim_end_matches(['.', ' '])
        ));
    }
    Ok(())
}

fn update_host_lists() -> Result<()> {
    // One unreachable third-party source fails the update but leaves Debian's lists usable.
    as_root("apt-get update -qq").status()?;
    Ok(())
}

pub fn as_root(line: &str) -> Command {
    if rustix::process::geteuid().is_root() {
        command(line)
    } else {
        command(&format!("sudo {line}"))
    }
}

/// The Debian mirror that this host already uses.
pub fn mirror() -> Result<String> {
    if let Ok(mirror) = std::env::var(MIRROR_VARIABLE) {
        return Ok(mirror);
    }
    let configured = || -> Result<Option<String>> {
        let mut query = command("apt-get indextargets --format $(REPO_URI)");
        let found = query.arg("Label: Debian").read()?;
        Ok(found.lines().next().map(Into::into))
    };
    if let Some(mirror) = configured()? {
        return Ok(mirror);
    }
    update_host_lists()?;
    configured()?.with_context(|| {
        format!("apt knows no Debian mirror here: set {MIRROR_VARIABLE} to the URL of one")
    })
}

/// The line of a `sources.list` for a suite.
pub fn source(suite: &str, architecture: &str) -> Result<String> {
    if !Path::new(KEYRING).exists() {
        install(&["debian-archive-keyring"])?;
    }
    let mirror = mirror()?;
    Ok(format!(
        "deb [arch={architecture} signed-by={KEYRING}] {mirror} {suite} main\n"
    ))
}

/// A suite with package lists of its own, apart from the host's.
pub struct Suite {
    folder: PathBuf,
    architecture: &'static str,
}

impl Suite {
    pub fn open(name: &str, architecture: &'static str, folder: &Path) -> Result<Self> {
        if !is_installed("apt-get") {
            bail!("this host has no apt to fetch Debian's packages with");
        }
        fs::create_dir_all(folder.join("lists/partial"))?;
        fs::write(folder.join("sources.list"), source(name, architecture)?)?;
        let suite = Self {
            folder: folder.into(),
            architecture,
        };
        suite.apt("apt-get update -qq").run()?;
        Ok(suite)
    }

    /// The names of the packages that `package` depends on.
    pub fn dependencies(&self, package: &str) -> Result<Vec<String>> {
        let listing = self.apt("apt-cache depends").arg(package).read()?;
        let names = listing
            .lines()
            .filter_map(|line| line.split_once("Depends: "));
        Ok(names.map(|(_, name)| name.into()).collect())
    }

    pub fn packages(&self, prefix: &str) -> Result<Vec<String>> {
        let names = self.apt("apt-cache pkgnames").arg(prefix).read()?;
        Ok(names.lines().map(Into::into).collect())
    }

    pub fn unpack(&self, package: &str, into: &Path) -> Result<()> {
        self.apt("apt-get download -qq").arg(package).run()?;
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "deb") {
                command("dpkg-deb -x").arg(&path).arg(into).run()?;
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// Into the suite's folder.
    pub fn download_source(&self, package: &str) -> Result<()> {
        let list = self.folder.join("sources.list");
        fs::write(
            &list,
            fs::read_to_string(&list)?.replacen("deb", "deb-src", 1),
        )?;
        self.apt("apt-get update -qq").run()?;
        self.apt("apt-get source -qq --download-only")
            .arg(package)
            .run()
    }

    fn apt(&self, line: &str) -> Command {
        let folder = self.folder.display();
        let mut command = command(line);
        command.current_dir(&self.folder).args([
            format!("-oDir::Etc::SourceList={folder}/sources.list"),
            format!("-oDir::State::Lists={folder}/lists"),
            format!("-oDir::Cache={folder}"),
            "-oDir::Etc::SourceParts=/nonexistent".into(),
            "-oDir::State::Status=/dev/null".into(),
            format!("-oAPT::Architecture={}", self.architecture),
            format!("-oAPT::Architectures={}", self.architecture),
            "-oAPT::Sandbox::User=root".into(),
            "-oAcquire::Languages=none".into(),
            "-oAcquire::Retries=3".into(),
        ]);
        command
    }
}
