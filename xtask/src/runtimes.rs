//! The guest that runs real runtimes: a disk with Debian's builds of them, and the programs in
//! `tests/runtimes`, compiled here because that would take minutes under emulation.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::apt::{self, Tool};
use crate::architecture::C_FLAGS;
use crate::shell::{Run, cached, command, step, target_dir};
use crate::{guests, python, recordings};

const TOOLS: &[Tool] = &[("mmdebstrap", "mmdebstrap"), ("mkfs.ext4", "e2fsprogs")];
const SUITE: &str = "trixie";
const PACKAGES: &str = "python3-pandas libblas3 liblapack3 openjdk-21-jre-headless nodejs \
    node-typescript golang-go postgresql-17 redis-server make gcc dash python3-memray ruby";
const GUEST: &str = "6.12";
const PROGRAMS: &str = "tests/runtimes";

/// The packages are only unpacked, so this does what their own scripts would have.
const FINISH: &str = r"cd root
ln -s usr/bin usr/lib usr/lib64 .
(cd usr/lib/x86_64-linux-gnu; ln -s blas/libblas.so.3 lapack/liblapack.so.3 .)
ln -s ../lib/jvm/java-21-openjdk-amd64/bin/java usr/bin/
chroot . python3 -m compileall -qq -j0 --invalidation-mode=unchecked-hash -x /tests?/ \
    /usr/lib/python3.13 /usr/lib/python3
mkdir ../disk
cp -al etc usr ../disk
cd ../disk
rm -rf usr/lib/go* usr/share/go* usr/share/doc usr/share/locale usr/share/nodejs/typescript \
    usr/lib/*/libLLVM* usr/lib/postgresql/*/lib/llvmjit* usr/lib/postgresql/*/lib/bitcode
mkfs.ext4 -q -b 4096 -O ^has_journal -d . ../runtimes.img 1200M >/dev/null
rm -rf ../disk
";

/// Runs among the runtimes, in a copy of the programs. Each compiler is also its language's linter.
/// Without /proc, Java and Go must be told where they are.
const COMPILE: &str = r#"cd "$1"
export PATH=/usr/bin HOME=/tmp GOROOT=/usr/lib/go GOTOOLCHAIN=local CGO_ENABLED=0
LD_LIBRARY_PATH=/usr/lib/jvm/java-21-openjdk-amd64/lib /usr/lib/jvm/java-21-openjdk-amd64/bin/java \
    com.sun.tools.javac.Main -Xlint:all -Werror *.java
test -z "$($GOROOT/bin/gofmt -l *.go)"
$GOROOT/bin/go vet service.go
$GOROOT/bin/go vet heaps.go heaps_profile.go
$GOROOT/bin/go build -o go-service service.go
$GOROOT/bin/go build -o heaps-go heaps.go
$GOROOT/bin/go build -o heaps-go-profile heaps.go heaps_profile.go
node /usr/share/nodejs/typescript/bin/tsc --allowJs --checkJs --strict --noEmit --skipLibCheck \
    --noUnusedLocals --target es2022 --module node16 --typeRoots /usr/share/nodejs/@types --types node *.js
"#;

#[derive(clap::Args)]
pub struct Options {
    /// Run only the scenarios whose names contain one of these
    scenarios: Vec<String>,
    /// Keep the incidents as the recordings that the unit tests replay
    #[arg(long)]
    record: bool,
    /// Run the cases in this folder, in place of the scenarios
    #[arg(long, value_name = "FOLDER")]
    cases: Option<PathBuf>,
    /// Boot the kernel of this guest: 5.10, 6.1, 6.12 or newest
    #[arg(long, value_name = "NAME", default_value = GUEST)]
    guest: String,
}

/// With no filter, it runs every scenario but the benchmarks.
pub fn run(filters: &[&str]) -> Result<()> {
    test(&Options {
        scenarios: filters.iter().map(ToString::to_string).collect(),
        record: false,
        cases: None,
        guest: GUEST.into(),
    })
}

pub fn fetch() -> Result<()> {
    runtimes().map(drop)
}

pub fn test(options: &Options) -> Result<()> {
    let runtimes = runtimes()?;
    let mut harness = Command::new(guests::build()?);
    harness.arg("runtimes").args(&options.scenarios);
    harness.arg("--kernel").arg(guests::kernel(&options.guest)?);
    harness.arg("--disk").arg(runtimes.join("runtimes.img"));
    harness.arg("--programs").arg(compile(&runtimes)?);
    let is_chosen = |filter: &String| "stacks_of_every_python".contains(filter);
    if options.scenarios.is_empty() || options.scenarios.iter().any(is_chosen) {
        harness.arg("--extra").arg(python::every_version()?);
    }
    if let Some(folder) = &options.cases {
        harness.arg("--cases").arg(folder);
    }
    if options.record {
        harness.arg(format!("--record={}/runtimes", recordings::FOLDER));
    }
    harness.run()
}

/// A folder with `runtimes.img`, and with the same files and the compilers in `root`.
fn runtimes() -> Result<PathBuf> {
    let recipe = Sha256::digest([SUITE, PACKAGES, FINISH].concat());
    cached(&format!("runtimes-{recipe:.12x}"), |folder| {
        apt::ensure_tools(TOOLS)?;
        step("Fetching CPython, a JVM, Node, Go, Ruby, PostgreSQL, Redis and GCC");
        apt::as_root("mmdebstrap --quiet --variant=extract --architectures=amd64")
            .arg(format!("--include={PACKAGES}"))
            .arg("--aptopt=Acquire::Retries \"3\"")
            .arg(SUITE)
            .arg(folder.join("root"))
            .arg(apt::source(SUITE, "amd64")?)
            .run()?;
        apt::as_root("sh -ec").arg(FINISH).current_dir(folder).run()
    })
    .context("can't build the disk of runtimes")
}

/// A folder with the programs, ready to run.
fn compile(runtimes: &Path) -> Result<PathBuf> {
    step("Compiling the programs for the runtimes");
    let root = runtimes.join("root");
    let scratch = format!("tmp/programs-{}", std::process::id());
    let (inside, compiled) = (root.join(&scratch), target_dir().join("runtimes"));
    apt::as_root("cp -r").arg(PROGRAMS).arg(&inside).run()?;
    apt::as_root("chroot")
        .arg(&root)
        .args(["/usr/bin/dash", "-ec", COMPILE, "compile", &scratch])
        .run()?;
    fs::create_dir_all(&compiled)?;
    for entry in fs::read_dir(&inside)? {
        let entry = entry?;
        fs::copy(entry.path(), compiled.join(entry.file_name()))?;
    }
    apt::as_root("rm -r").arg(inside).run()?;
    // The runtimes have no C headers, so these are for this machine's compilers.
    apt::ensure_tools(&[("g++", "g++"), ("gfortran", "gfortran")])?;
    // A folder and a name, each about as long as the agent will read.
    let source = |byte: &str| format!("-DSOURCE=\"/{0}/{0}\"", byte.repeat(1000));
    for line in [
        &format!(
            "cc {C_FLAGS} {} -o inlined-latin-1 inlined.c",
            source(r"\351")
        ),
        &format!(
            "cc {C_FLAGS} {} -o inlined-controls inlined.c",
            source(r"\001")
        ),
        &format!("cc {C_FLAGS} -o plugins plugins.c"),
        &format!("cc {C_FLAGS} -DPLUGIN -shared -fPIC -o plugin.so plugins.c"),
        &format!("cc {C_FLAGS} -o sites sites.c"),
        &format!("cc {C_FLAGS} -pthread -o heaps-c heaps.c"),
        &format!("cc {C_FLAGS} -pthread -shared -fPIC -o engine.so engine.c"),
        "strip -o sites-stripped sites",
        &format!("g++ {C_FLAGS} -o sites-cc sites.cc"),
        &format!("gfortran {C_FLAGS} -fno-inline -o sites-f90 sites.f90"),
        "rustfmt --check --edition=2024 sites.rs",
        "clippy-driver --edition=2024 -O -g -Dwarnings -o sites-rs sites.rs",
    ] {
        command(line).current_dir(&compiled).run()?;
    }
    Ok(compiled)
}
