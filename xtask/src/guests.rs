//! Gathers what a guest needs, and hands over to the harness in `tests/`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::apt::{self, Tool};
use crate::architecture::Architecture;
use crate::profile::Profile;
use crate::shell::{Run, emptied, is_installed, step, target_dir};
use crate::{dist, foreign, image, kernels, python, recordings, systems};

const TOOLS: &[Tool] = &[
    ("qemu-system-x86_64", "qemu-system-x86"),
    ("busybox", "busybox-static"),
    ("mkfs.ext4", "e2fsprogs"),
];
/// Each guest, and the Debian suite that its kernel is from.
const GUESTS: &[(&str, &str)] = &[
    ("5.10", "bullseye"),
    ("6.1", "bookworm"),
    ("6.12", "trixie"),
    ("newest", "trixie-backports"),
    ("5.10-v1", "bullseye"),
    ("6.12-kprobe", "trixie"),
    (MANY_CPUS, "trixie"),
];
/// It shows what each further CPU costs. Only the benchmark boots it by default.
const MANY_CPUS: &str = "6.12-32cpus";
const DEMO_GUEST: &str = "6.12";
pub const PROGRAMS: &[&str] = &["oomwhy", "harness", "hog", "guest-shell"];

#[derive(Default, clap::Args)]
pub struct GuestOptions {
    /// Boot this x86-64 kernel image in place of Debian's
    #[arg(long, value_name = "FILE", conflicts_with = "guest")]
    kernel: Option<PathBuf>,
    /// Boot only these guests: 5.10, 6.1, 6.12, newest, 5.10-v1, 6.12-kprobe. And those that run
    /// only when named: 6.12-32cpus, newest-rt, arm64-6.1, arm64-6.12, ppc64le-6.12
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    guest: Vec<String>,
    /// How to build oomwhy for the x86-64 guests [default: demo for the demo, else release]
    #[arg(long, value_enum)]
    profile: Option<Profile>,
}

#[derive(Default, clap::Args)]
pub struct SystemOptions {
    /// Leave each system's guest paused in this folder, and go on in it next time
    #[arg(long, value_name = "FOLDER", requires = "systems")]
    keep: Option<PathBuf>,
    /// Keep the incidents as the recordings that the unit tests replay
    #[arg(long, requires = "systems", conflicts_with = "keep")]
    record: bool,
}

pub fn demo(options: &GuestOptions) -> Result<()> {
    let guests = options.guests(|name| name == DEMO_GUEST)?;
    ensure!(!guests.is_empty(), "the demo needs an x86-64 guest");
    let mut overlay = String::new();
    if is_installed("apt-get") {
        let root = emptied(target_dir().join("guests/demo"))?;
        python::add_container(Architecture::Amd64, &root)?;
        overlay = format!("={}", root.display());
    }
    let guests =
        (guests.iter()).map(|(name, image)| format!("--guest={name}={}{overlay}", image.display()));
    let harness = build_as(options.profile.unwrap_or(Profile::Demo))?;
    Command::new(harness).arg("demo").args(guests).run()
}

pub fn scenarios(options: &GuestOptions, filters: &[String]) -> Result<()> {
    harness("test", options, |name| name != MANY_CPUS)?
        .args(filters)
        .run()
}

pub fn bench_every_kernel() -> Result<()> {
    harness("bench", &GuestOptions::default(), |_| true)?.run()
}

pub fn real_systems(
    options: &GuestOptions,
    systems: &SystemOptions,
    filters: &[String],
) -> Result<()> {
    let image = systems::image(match options.guest.as_slice() {
        [] => systems::SUITE,
        [guest] => suite(guest)?,
        _ => bail!("--systems takes one --guest"),
    })?;
    let program = build()?;
    let chosen = Command::new(&program)
        .arg("which-systems")
        .args(filters)
        .read()?;
    let mut harness = Command::new(&program);
    harness.arg("systems").arg("--image").arg(image);
    for system in chosen.lines() {
        let folder = systems::folder(system)?;
        harness.args(folder.map(|path| format!("--folder={system}={}", path.display())));
    }
    harness.arg("--share=deploy=deploy");
    if chosen.lines().any(|system| system == "kubernetes") {
        let archive = image::build(Architecture::Amd64)?;
        harness.arg(format!("--share=image.tar={}", archive.display()));
    }
    if chosen.lines().any(|system| system == "systemd") {
        let binary = program.with_file_name("oomwhy");
        let root = dist::stage(&binary, &binary)?;
        let folder = root.with_file_name("");
        let rpm = dist::packages::rpm(Architecture::Amd64, &root, &folder)?;
        let deb = dist::packages::deb(Architecture::Amd64, &root, &folder)?;
        harness.arg(format!("--share=oomwhy.rpm={}", rpm.display()));
        harness.arg(format!("--share=oomwhy.deb={}", deb.display()));
    }
    let keep = systems.keep.as_ref();
    harness.args(keep.map(|folder| format!("--keep={}", folder.display())));
    if systems.record {
        harness.args(["--record", recordings::FOLDER]);
    }
    harness.args(filters).run()
}

/// The kernel of one of the x86-64 guests.
pub fn kernel(guest: &str) -> Result<PathBuf> {
    kernels::image(suite(guest)?)
}

fn suite(guest: &str) -> Result<&'static str> {
    let found = GUESTS.iter().find(|(name, _)| *name == guest);
    let (_, suite) = found.with_context(|| format!("no guest is named {guest}; see --help"))?;
    Ok(suite)
}

/// Returns the path of the harness, once all that it runs is there.
pub fn build() -> Result<PathBuf> {
    build_as(Profile::Release)
}

fn build_as(profile: Profile) -> Result<PathBuf> {
    apt::ensure_tools(TOOLS)?;
    compile(profile)
}

/// Returns the path of the harness. The guests run the static binary, which is the one that ships.
fn compile(profile: Profile) -> Result<PathBuf> {
    step("Building oomwhy and the guest harness");
    let programs = Architecture::Amd64.build_static_as(profile, PROGRAMS)?;
    Ok(programs.join("harness"))
}

fn harness(task: &str, options: &GuestOptions, by_default: fn(&str) -> bool) -> Result<Command> {
    let guests = options.guests(by_default)?;
    let mut harness = Command::new(build_as(options.test_profile())?);
    harness.arg(task);
    for (name, image) in guests {
        harness.arg(format!("--guest={name}={}", image.display()));
    }
    for guest in foreign::GUESTS
        .iter()
        .filter(|guest| options.guest.iter().any(|name| name == guest.name))
    {
        let (image, overlay) = guest.prepare()?;
        harness.arg(format!(
            "--guest={}={}={}",
            guest.name,
            image.display(),
            overlay.display()
        ));
    }
    Ok(harness)
}

impl GuestOptions {
    pub fn built_as(profile: Profile) -> Self {
        Self {
            profile: Some(profile),
            ..Self::default()
        }
    }

    /// The guests that run only when named: other architectures, and a real-time kernel.
    pub fn foreign() -> Self {
        let names = foreign::GUESTS.iter().map(|guest| guest.name.into());
        Self {
            guest: names.collect(),
            ..Self::default()
        }
    }

    pub fn are_named(&self) -> bool {
        !self.guest.is_empty()
    }

    pub fn fetch(&self) -> Result<()> {
        apt::ensure_tools(TOOLS)?;
        self.guests(|_| true).map(drop)
    }

    pub fn compile(&self) -> Result<()> {
        compile(self.test_profile()).map(drop)
    }

    fn test_profile(&self) -> Profile {
        self.profile.unwrap_or(Profile::Release)
    }

    /// Names and kernel images.
    fn guests(&self, by_default: fn(&str) -> bool) -> Result<Vec<(&'static str, PathBuf)>> {
        if let Some(image) = &self.kernel {
            ensure!(
                image.is_file(),
                "--kernel: {} is not a file",
                image.display()
            );
            return Ok(vec![("custom", image.clone())]);
        }
        for name in &self.guest {
            ensure!(
                GUESTS.iter().any(|(known, _)| known == name)
                    || foreign::GUESTS.iter().any(|guest| guest.name == name),
                "no guest is named {name}; see --help"
            );
        }
        let is_wanted = |name: &str| match self.guest.as_slice() {
            [] => by_default(name),
            named => named.iter().any(|wanted| wanted == name),
        };
        let wanted = GUESTS.iter().filter(|(name, _)| is_wanted(name));
        wanted
            .map(|(name, suite)| Ok((*name, kernels::image(suite)?)))
            .collect()
    }
}
