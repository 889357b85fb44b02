//! A .deb and an .rpm of a root folder, by each format's own tool.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::apt;
use crate::architecture::Architecture;
use crate::shell::{Run, VERSION, command};

const SUMMARY: &str = "Explains Linux out-of-memory kills";
const DESCRIPTION: &str =
    "It says what died, whose it was, which limit it hit, why, and what to change.";

/// The service starts with the package, as is the custom there.
const DEBIAN_SCRIPTS: &[(&str, &str)] = &[
    (
        "postinst",
        r#"[ "$1" = configure ] || exit 0
# An upgrade keeps the mode of the old file, which can hold secrets.
[ ! -e /etc/default/oomwhy ] || chmod o= /etc/default/oomwhy
command -v systemctl >/dev/null || exit 0
[ -n "$2" ] || systemctl enable oomwhy.service
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
if [ -n "$2" ]; then deb-systemd-invoke try-restart oomwhy.service; else deb-systemd-invoke start oomwhy.service; fi"#,
    ),
    (
        "prerm",
        r#"[ "$1" = remove ] && [ -d /run/systemd/system ] || exit 0
deb-systemd-invoke stop oomwhy.service"#,
    ),
    (
        "postrm",
        r#"[ "$1" != purge ] || rm -f /etc/systemd/system/multi-user.target.wants/oomwhy.service
[ ! -d /run/systemd/system ] || systemctl daemon-reload"#,
    ),
];

/// Adds `DEBIAN` to `root`.
pub fn deb(architecture: Architecture, root: &Path, folder: &Path) -> Result<PathBuf> {
    apt::ensure_tools(&[("dpkg-deb", "dpkg")])?;
    let (architecture, control) = (architecture.names().debian, root.join("DEBIAN"));
    fs::create_dir(&control)?;
    fs::set_permissions(&control, fs::Permissions::from_mode(0o755))?;
    let fields = format!(
        "Package: oomwhy\nVersion: {VERSION}\nArchitecture: {architecture}\nMaintainer: The oomwhy project\n\
         Depends: init-system-helpers\nSection: admin\nPriority: optional\nDescription: {SUMMARY}\n {DESCRIPTION}\n"
    );
    fs::write(control.join("control"), fields)?;
    fs::write(control.join("conffiles"), "/etc/default/oomwhy\n")?;
    for (name, script) in DEBIAN_SCRIPTS {
        fs::write(control.join(name), format!("#!/bin/sh\nset -e\n{script}\n"))?;
        fs::set_permissions(control.join(name), fs::Permissions::from_mode(0o755))?;
    }
    let package = folder.join(format!("oomwhy_{VERSION}_{architecture}.deb"));
    command("dpkg-deb --root-owner-group -Zgzip --build")
        .arg(root)
        .arg(&package)
        .read()?;
    Ok(package)
}

/// The service is left off, as is the custom there.
pub fn rpm(architecture: Architecture, root: &Path, folder: &Path) -> Result<PathBuf> {
    apt::ensure_tools(&[("rpmbuild", "rpm")])?;
    let architecture = architecture.names().rpm;
    let (licence, top) = (env!("CARGO_PKG_LICENSE"), root.with_file_name("rpm"));
    let spec = format!(
        r"%global __os_install_post %{{nil}}
%global _build_id_links none
%global _build_name_fmt %%{{NAME}}-%%{{VERSION}}-%%{{RELEASE}}.%%{{ARCH}}.rpm
Name: oomwhy
Version: {VERSION}
Release: 1
Summary: {SUMMARY}
License: {licence}
AutoReqProv: no

%description
{DESCRIPTION}

%install
cp -a '{}'/. %{{buildroot}}

%post
chmod o= /etc/default/oomwhy || :
[ ! -d /run/systemd/system ] || {{ systemctl daemon-reload; systemctl try-restart oomwhy.service; }} || :

%preun
[ $1 != 0 ] || systemctl disable --now oomwhy.service >/dev/null 2>&1 || :

%files
%config(noreplace) /etc/default/oomwhy
/usr/bin/kubectl-oomwhy
/usr/bin/oomwhy
/usr/lib/systemd/system/oomwhy.service
/usr/share/bash-completion/completions/oomwhy
/usr/share/doc/oomwhy
/usr/share/fish/vendor_completions.d/oomwhy.fish
/usr/share/man/man1/oomwhy*.1.gz
/usr/share/zsh/site-functions/_oomwhy
",
        root.display()
    );
    fs::create_dir_all(&top)?;
    fs::write(top.join("oomwhy.spec"), spec)?;
    command("rpmbuild -bb --quiet --target")
        .arg(format!("{architecture}-linux"))
        .arg(format!("--define=_topdir {}", top.display()))
        .arg(format!("--define=_rpmdir {}", folder.display()))
        .arg(top.join("oomwhy.spec"))
        .run()?;
    Ok(folder.join(format!("oomwhy-{VERSION}-1.{architecture}.rpm")))
}
