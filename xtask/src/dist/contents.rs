//! The files that a package installs.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::licences;
use crate::shell::{Run, command, emptied, target_dir};

const SETTINGS: &str = "\
# Settings for oomwhy.service. `oomwhy trace --help` lists every variable.
#OOMWHY_OUTPUT=json
#OOMWHY_LISTEN=127.0.0.1:9464
";
const COMPLETIONS: &[(&str, &str)] = &[
    ("bash", "usr/share/bash-completion/completions/oomwhy"),
    ("fish", "usr/share/fish/vendor_completions.d/oomwhy.fish"),
    ("zsh", "usr/share/zsh/site-functions/_oomwhy"),
];
const MANUAL: &str = "usr/share/man/man1";

/// Returns a root folder. `native` is the same program, for this machine to run.
pub fn stage(binary: &Path, native: &Path) -> Result<PathBuf> {
    let root = emptied(target_dir().join("package/root"))?;
    let put = |path: &str, bytes: &[u8]| -> Result<()> {
        fs::create_dir_all(root.join(path).with_file_name(""))?;
        Ok(fs::write(root.join(path), bytes)?)
    };
    put("usr/bin/oomwhy", &fs::read(binary)?)?;
    std::os::unix::fs::symlink("oomwhy", root.join("usr/bin/kubectl-oomwhy"))?;
    put(
        "usr/lib/systemd/system/oomwhy.service",
        &fs::read("deploy/systemd/oomwhy.service")?,
    )?;
    put("etc/default/oomwhy", SETTINGS.as_bytes())?;
    put("usr/share/doc/oomwhy/copyright", copyright()?.as_bytes())?;
    write_manual(native, &root.join(MANUAL))?;
    for (shell, path) in COMPLETIONS {
        put(
            path,
            Command::new(native)
                .args(["completions", shell])
                .read()?
                .as_bytes(),
        )?;
    }
    command("chmod -R u=rwX,go=rX .").current_dir(&root).run()?;
    command("chmod 755 usr/bin/oomwhy")
        .current_dir(&root)
        .run()?;
    // It may come to hold a webhook's URL, or a token.
    command("chmod 600 etc/default/oomwhy")
        .current_dir(&root)
        .run()?;
    Ok(root)
}

fn copyright() -> Result<String> {
    let mut text = fs::read_to_string("LICENSE-MIT")?;
    text += "\nAt your choice, the Apache License 2.0 applies instead.\n\n\
             The program is linked with the GNU C Library (LGPL-2.1-or-later), and with these crates:\n\n";
    for shipped in licences::shipped()? {
        writeln!(
            text,
            "{} {}: {}",
            shipped.name, shipped.version, shipped.licence
        )?;
    }
    Ok(text)
}

/// Writes a compressed page for each command.
fn write_manual(native: &Path, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    Command::new(native).arg("manual").arg(folder).run()?;
    command("gzip -9n --recursive").arg(folder).run()
}
