//! The guests' root filesystem: busybox, oomwhy as it was just built, and the test programs.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

const OWN_PROGRAMS: &[&str] = &["oomwhy", "hog", "guest-shell"];
const FOLDERS: &[&str] = &["bin", "dev", "disk", "etc", "proc", "run", "sys", "tmp"];
const USERS: &str = "root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n";
const GROUPS: &str = "root:x:0:\nuser:x:1000:\nstaff:x:50:user\n";

/// A program that was built with this one.
pub fn built(name: &str) -> PathBuf {
    env::current_exe().unwrap_or_default().with_file_name(name)
}

pub fn build(scratch: &Path, kernel: &Path, overlay: Option<&Path>) -> Result<PathBuf> {
    let root = scratch.join("root");
    FOLDERS
        .iter()
        .try_for_each(|folder| fs::create_dir_all(root.join(folder)))?;
    let path = env::var_os("PATH").unwrap_or_default();
    let busybox = env::split_paths(&path)
        .map(|folder| folder.join("busybox"))
        .find(|file| file.is_file());
    install(&busybox.context("busybox is not installed")?, &root)?;
    OWN_PROGRAMS
        .iter()
        .try_for_each(|name| install(&built(name), &root))?;
    let module = kernel.with_file_name("fuse.ko");
    if module.exists() {
        fs::copy(module, root.join("fuse.ko"))?;
    }
    if let Some(overlay) = overlay {
        let copy = Command::new("cp")
            .arg("-a")
            .arg(overlay.join("."))
            .arg(&root)
            .status()?;
        ensure!(copy.success(), "can't copy {}", overlay.display());
    }
    symlink("busybox", root.join("bin/sh"))?;
    fs::write(root.join("etc/passwd"), USERS)?;
    fs::write(root.join("etc/group"), GROUPS)?;
    fs::write(root.join("init"), include_str!("init.sh"))?;
    fs::set_permissions(root.join("init"), fs::Permissions::from_mode(0o755))?;

    let archive =
        "chmod -R a+rX . && find . | busybox cpio -o -H newc -R 0:0 >../initramfs 2>/dev/null";
    let status = Command::new("sh")
        .args(["-c", archive])
        .current_dir(&root)
        .status()?;
    ensure!(status.success(), "busybox cpio failed");
    Ok(scratch.join("initramfs"))
}

/// Copies a program, and the host's libraries that it is linked with.
fn install(program: &Path, root: &Path) -> Result<()> {
    let name = program.file_name().context("a program has a name")?;
    fs::copy(program, root.join("bin").join(name))
        .with_context(|| format!("can't copy {}", program.display()))?;
    let listing = Command::new("ldd")
        .arg(program)
        .output()
        .context("can't run ldd")?
        .stdout;
    for library in String::from_utf8(listing)?.split_whitespace() {
        if let Some(relative) = library.strip_prefix('/') {
            let copy = root.join(relative);
            fs::create_dir_all(copy.with_file_name(""))?;
            fs::copy(library, copy)?;
        }
    }
    Ok(())
}
