//! The kernels that the guests boot: Debian's cloud builds.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::apt::Suite;
use crate::shell::{cached, step};

pub const PACKAGE: &str = "linux-image-cloud-amd64";

/// Beside the image is `fuse.ko`, if the kernel does not have FUSE built in.
pub fn image(suite: &str) -> Result<PathBuf> {
    let folder = cached(&format!("linux-{suite}"), |folder| fetch(suite, folder));
    let folder = folder.context("can't fetch a guest kernel; `--kernel FILE` boots your own")?;
    Ok(folder.join("vmlinuz"))
}

fn fetch(suite: &str, folder: &Path) -> Result<()> {
    step(format_args!("Fetching the kernel of Debian {suite}"));
    let scratch = folder.join("scratch");
    let suite = Suite::open(suite, "amd64", &scratch)?;
    unpack(&suite, PACKAGE, &scratch, &folder.join("vmlinuz"))?;
    if let Some(module) = find(&scratch, &|name| name == "fuse.ko") {
        fs::copy(module, folder.join("fuse.ko"))?;
    }
    Ok(fs::remove_dir_all(scratch)?)
}

/// Unpacks the kernel that `package` stands for into `scratch`, and copies its image. Returns the
/// package with its modules, if that is another.
pub fn unpack(suite: &Suite, package: &str, scratch: &Path, copy: &Path) -> Result<Option<String>> {
    // The image is at the end of a chain of packages, whose length depends on the suite.
    let flavour = package.trim_start_matches("linux-image");
    let mut package = package.to_owned();
    let holds_image =
        |name: &String| name.starts_with("linux-image-") || name.starts_with("linux-binary-");
    while let Some(next) = suite.dependencies(&package)?.into_iter().find(holds_image) {
        package = next;
    }
    if let Err(error) = suite.unpack(&package, scratch) {
        // A mirror can list a build before it has it, and a suite keeps the one before.
        let mut builds = suite.packages("linux-image-")?;
        builds.retain(|build| build.ends_with(flavour) && build.contains('.') && *build != package);
        package = builds.into_iter().max().ok_or(error)?;
        step(format_args!("Fetching {package} instead"));
        suite.unpack(&package, scratch)?;
    }

    let find_image = |folder| find(&scratch.join(folder), &|name| name.starts_with("vmlinu"));
    let image = find_image("boot").or_else(|| find_image("usr"));
    let image = image.with_context(|| format!("{package} holds no vmlinuz"))?;
    fs::copy(image, copy)?;
    let build = package.strip_prefix("linux-binary-");
    Ok(build.map(|build| format!("linux-modules-{}", build.trim_start_matches("unsigned-"))))
}

fn find(path: &Path, is_wanted: &impl Fn(&str) -> bool) -> Option<PathBuf> {
    if path.is_file() && is_wanted(path.file_name()?.to_str()?) {
        return Some(path.into());
    }
    fs::read_dir(path)
        .ok()?
        .flatten()
        .find_map(|entry| find(&entry.path(), is_wanted))
}
