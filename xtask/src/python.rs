//! Builds of CPython for the guests: Debian's as a container, and conda-forge's of every version.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use sha2::{Digest, Sha256};

use crate::apt::{self, Suite};
use crate::architecture::Architecture;
use crate::conda;
use crate::shell::{Run, cached, command, step};

const PACKAGES: &str = "python3.13-minimal libpython3.13-minimal libc6 libexpat1 zlib1g";
/// Runs in the unpacked packages.
const TRIM_CONTAINER: &str = "rm -rf etc usr/share usr/lib/*/gconv
ln -s usr/lib usr/lib64 .
ln -s python3.13 usr/bin/python3";

/// A `t` marks a free-threaded build.
const VERSIONS: &str = "3.8 3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t 3.15";
/// Runs in an installation. The interpreter is linked statically.
const TRIM_VERSION: &str = "rm -rf include share conda-meta lib/libpython* lib/python3*/config-* \
    lib/python3*/test lib/python3*/idlelib lib/python3*/ensurepip";
/// Runs beside Debian's source. Alpine's images have such a build. The guest has no musl, so a script
/// starts it with its own.
const BUILD_FOR_MUSL: &str = r#"tar xf python*.orig.tar.xz --strip-components=1
# musl-gcc gives the name of glibc's platform.
sed -i 's/--print-multiarch/--no-such-option/' configure
./configure -q --prefix=/ --disable-test-modules --without-ensurepip --without-mimalloc \
    --with-pkg-config=no CC=musl-gcc OPT=-O0
make -sj2 >/dev/null 2>&1
make -s altbininstall libinstall sharedinstall DESTDIR="$PWD/.." >/dev/null 2>&1
cd ..
cp -L /lib/ld-musl-x86_64.so.1 bin/
printf '#!/bin/sh\nexec ${0%%/*}/ld-musl-x86_64.so.1 ${0}3.13 "$@"\n' >bin/python
chmod +x bin/python
rm -rf scratch"#;

/// Adds /container to a guest's `root`, with Debian's Python and `/app/catalog.py`.
pub fn add_container(architecture: Architecture, root: &Path) -> Result<PathBuf> {
    let debian = architecture.names().debian;
    let recipe = Sha256::digest([PACKAGES, TRIM_CONTAINER].concat());
    let fetched = cached(&format!("python-{debian}-{recipe:.12x}"), |folder| {
        step("Fetching Debian's Python");
        let (scratch, container) = (folder.join("scratch"), folder.join("container"));
        let suite = Suite::open("trixie", debian, &scratch)?;
        for package in PACKAGES.split(' ') {
            suite.unpack(package, &container)?;
        }
        command("sh -ec")
            .arg(TRIM_CONTAINER)
            .current_dir(container)
            .run()?;
        Ok(fs::remove_dir_all(scratch)?)
    })?;
    let app = root.join("container/app");
    fs::create_dir_all(&app)?;
    command("cp -a")
        .arg(fetched.join("container"))
        .arg(root)
        .run()?;
    fs::copy("tests/runtimes/catalog.py", app.join("catalog.py"))?;
    Ok(app)
}

/// A folder with `.pythons/VERSION/bin/python`. The scenarios' clean-up spares such a name.
pub fn every_version() -> Result<PathBuf> {
    let recipe = Sha256::digest([VERSIONS, TRIM_VERSION, BUILD_FOR_MUSL].concat());
    cached(&format!("pythons-{recipe:.12x}"), |folder| {
        for version in VERSIONS.split(' ') {
            step(format_args!("Fetching Python {version}"));
            let prefix = folder.join(".pythons").join(version);
            let spec = match version.strip_suffix('t') {
                Some(number) => format!("python={number}.*=*t"),
                None => format!("python={version}"),
            };
            conda::create(&prefix, &format!("--no-deps {spec}"))?;
            command("sh -ec")
                .arg(TRIM_VERSION)
                .current_dir(prefix)
                .run()?;
        }
        build_for_musl(&folder.join(".pythons/musl"))
    })
}

fn build_for_musl(prefix: &Path) -> Result<()> {
    step("Building Python for musl");
    apt::ensure_tools(&[
        ("musl-gcc", "musl-tools"),
        ("make", "make"),
        ("xz", "xz-utils"),
    ])?;
    let scratch = prefix.join("scratch");
    Suite::open("trixie", "amd64", &scratch)?.download_source("python3.13")?;
    command("sh -ec")
        .arg(BUILD_FOR_MUSL)
        .current_dir(scratch)
        .run()
}
