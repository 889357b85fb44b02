//! A QEMU guest without a network card, and the serial line that runs scripts in it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::initramfs;

/// Emulation on a busy host is slow, and only a guest that has hung ever takes this long.
const TIMEOUT: Duration = Duration::from_mins(4);
/// Starts the error of a guest that does not answer.
pub const GUEST_DIED: &str = "the guest has hung or died. Its console:\n";
const DISK_BYTES: u64 = 256 << 20;

/// One thread for both CPUs: with two, QEMU 7.2 races with the kernel patching its own code.
const HARDWARE: &str = "-accel tcg,thread=single -nic none -nodefaults -display none -no-reboot -m 768 \
    -device nvme,serial=disk \
    -drive if=none,id=disk,format=raw,cache=unsafe,file=disk -device nvme-ns,drive=disk \
    -drive if=none,id=swap,format=raw,cache=unsafe,file=swap -device nvme-ns,drive=swap";
/// The log is the reference, so it must stay whole. At a random address, QEMU would translate a
/// program anew each time that it runs. If the host stalls the kernel's check of its timer, the
/// kernel panics.
pub const KERNEL_OPTIONS: &str =
    "loglevel=1 log_buf_len=16M panic=-1 mitigations=off norandmaps no_timer_check";

/// What differs between architectures.
struct Board {
    emulator: &'static str,
    /// The two NUMA nodes, in MiB.
    nodes: [u32; 2],
    console: &'static str,
    line: &'static str,
}

const PC: Board = Board {
    emulator: "qemu-system-x86_64",
    nodes: [576, 192],
    console: "ttyS0",
    line: "ttyS1",
};
const ARM: Board = Board {
    emulator: "qemu-system-aarch64 -M virt -cpu cortex-a57 -device pci-serial,chardev=line",
    console: "ttyAMA0",
    line: "ttyS0",
    ..PC
};
const POWER: Board = Board {
    emulator: "qemu-system-ppc64 -cpu power9 -M pseries,cap-cfpc=broken,cap-sbbc=broken,cap-ibs=broken,cap-ccf-assist=off",
    nodes: [512, 256],
    console: "hvc0",
    line: "hvc1",
};

/// `NAME=KERNEL[=OVERLAY]`. A name that ends in `-v1` has cgroup v1, and `-kprobe` does without
/// fentry. One that starts with another architecture needs an overlay.
#[derive(Clone)]
pub struct Guest {
    pub name: String,
    pub kernel: PathBuf,
    /// A folder whose programs replace this machine's.
    pub overlay: Option<PathBuf>,
}

impl FromStr for Guest {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, kernel) = text.split_once('=').context("a guest is NAME=KERNEL")?;
        let (kernel, overlay) = kernel
            .split_once('=')
            .map_or((kernel, None), |(a, b)| (a, Some(b.into())));
        Ok(Self {
            overlay,
            name: name.into(),
            kernel: fs::canonicalize(kernel)?,
        })
    }
}

impl Guest {
    /// The name of the guest that has systemd and the real systems.
    pub const SYSTEMS: &str = "systems";

    pub fn is_v1(&self) -> bool {
        self.name.ends_with("-v1")
    }

    pub fn runs_systems(&self) -> bool {
        self.name == Self::SYSTEMS
    }

    fn board(&self) -> Board {
        match self.name.split('-').next() {
            Some("arm64") => ARM,
            Some("ppc64le") => POWER,
            _ => PC,
        }
    }

    /// Its kernel has no fentry, so the agent must find its own way to kprobes.
    pub fn lacks_fentry(&self) -> bool {
        ["arm64-6.1", "ppc64le-6.12"].contains(&&*self.name)
    }

    pub fn page_bytes(&self) -> u64 {
        if self.name.starts_with("ppc64le") {
            64 << 10
        } else {
            4 << 10
        }
    }

    /// Two of them run. The kernel gives a per-CPU map its memory for all.
    pub fn possible_cpus(&self) -> u32 {
        let count = self
            .name
            .strip_suffix("cpus")
            .and_then(|name| name.rsplit('-').next());
        count.and_then(|count| count.parse().ok()).unwrap_or(2)
    }

    /// Whether every agent does, as by default. That lengthens each start, so most of the small
    /// guests leave it to the scenarios that ask for it.
    pub fn samples_stacks(&self) -> bool {
        !self.name.starts_with(['5', '6'])
    }

    /// PREEMPT_RT rules out transparent huge pages and NUMA balancing.
    pub fn is_realtime(&self) -> bool {
        self.name.ends_with("-rt")
    }

    pub fn uses_kprobes(&self) -> bool {
        self.name.ends_with("-kprobe")
    }
}

pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub struct Machine {
    power: Power,
    line: BufReader<UnixStream>,
    folder: PathBuf,
}

enum Power {
    /// It ends with this value.
    Own {
        command: Box<Command>,
        qemu: Child,
        _folder: TempDir,
    },
    /// It is paused at the end, through this monitor, for a later run to go on in.
    Kept(UnixStream),
}

impl Machine {
    /// Boots the small guest, with an empty ext4 disk at /disk.
    pub fn boot(guest: &Guest) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let initramfs = initramfs::build(folder.path(), &guest.kernel, guest.overlay.as_deref())?;
        for name in ["disk", "swap"] {
            File::create(folder.path().join(name))?.set_len(DISK_BYTES)?;
        }
        let mkfs = "PATH=$PATH:/usr/sbin:/sbin mkfs.ext4 -q -b 4096 disk";
        let status = Command::new("sh")
            .args(["-c", mkfs])
            .current_dir(&folder)
            .status()?;
        ensure!(status.success(), "mkfs.ext4 failed");

        let cgroup = if guest.is_v1() { "v1" } else { "v2" };
        let Board {
            emulator,
            nodes,
            console,
            line,
        } = guest.board();
        let mut words = emulator.split(' ').chain(HARDWARE.split_whitespace());
        let mut command = Command::new(words.next().unwrap_or_default());
        for (index, size) in nodes.iter().enumerate() {
            command.args([
                "-object",
                &format!("memory-backend-ram,id=m{index},size={size}M"),
            ]);
        }
        command.args(words);
        let cpus = guest.possible_cpus();
        let topology = format!(
            "-smp {cpus},sockets={cpus} -numa node,memdev=m0,cpus=0 -numa node,memdev=m1,cpus=1-{}",
            cpus - 1
        );
        command.args(topology.split(' '));
        command
            .arg("-kernel")
            .arg(&guest.kernel)
            .arg("-initrd")
            .arg(initramfs);
        let running = if cpus > 2 { "maxcpus=2" } else { "" };
        command.arg("-append").arg(format!(
            "console={console} {KERNEL_OPTIONS} {running} oomwhy.cgroup={cgroup} oomwhy.line={line}"
        ));
        Self::start(command, folder)
    }

    /// Starts any guest that runs `guest-shell` on its second serial port. QEMU runs in `folder`.
    pub fn start(mut command: Command, folder: TempDir) -> Result<Self> {
        command.args(
            "-serial file:console -chardev socket,id=line,fd=0 -serial chardev:line".split(' '),
        );
        command.current_dir(&folder);
        let (qemu, line) = power_on(&mut command)?;
        let mut machine = Self {
            line,
            folder: folder.path().into(),
            power: Power::Own {
                command: command.into(),
                qemu,
                _folder: folder,
            },
        };
        machine.read_line().context("the guest did not boot")?;
        Ok(machine)
    }

    /// Like `start`, for a guest that outlives this run. Its pid is in the folder's file `pid`.
    pub fn start_kept(mut command: Command, folder: &Path) -> Result<Self> {
        let detached = "-S -daemonize -pidfile pid -monitor unix:monitor,server=on,wait=off \
            -serial file:console -serial unix:line,server=on,wait=off";
        command
            .args(detached.split_whitespace())
            .current_dir(folder);
        ensure!(command.status()?.success(), "can't start QEMU");
        let mut machine = Self::resume(folder)?;
        machine.read_line().context("the guest did not boot")?;
        Ok(machine)
    }

    pub fn resume(folder: &Path) -> Result<Self> {
        let line = UnixStream::connect(folder.join("line"))?;
        line.set_read_timeout(Some(TIMEOUT))?;
        let mut monitor = UnixStream::connect(folder.join("monitor"))?;
        monitor.write_all(b"cont\n")?;
        Ok(Self {
            power: Power::Kept(monitor),
            line: BufReader::new(line),
            folder: folder.into(),
        })
    }

    /// Pulls the plug, and boots again from the same disk.
    pub fn cut_power(&mut self) -> Result<()> {
        let Power::Own { command, qemu, .. } = &mut self.power else {
            anyhow::bail!("a kept guest can't lose power");
        };
        qemu.kill()?;
        qemu.wait()?;
        (*qemu, self.line) = power_on(command)?;
        self.read_line().map(drop)
    }

    pub fn run(&mut self, script: &str) -> Result<Output> {
        write!(self.line.get_mut(), "{}\n{script}", script.len())?;
        let header = self.read_line()?;
        let numbers: Vec<i32> = header
            .split_whitespace()
            .map(str::parse)
            .collect::<Result<_, _>>()?;
        let [status, out_len, err_len] = numbers[..] else {
            anyhow::bail!("the guest answered {header:?}");
        };
        Ok(Output {
            status,
            stdout: self.read_text(out_len.try_into()?)?,
            stderr: self.read_text(err_len.try_into()?)?,
        })
    }

    fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        let outcome = self.line.read_line(&mut line);
        let console = || fs::read(self.folder.join("console")).unwrap_or_default();
        ensure!(
            matches!(outcome, Ok(1..)),
            "{GUEST_DIED}{}",
            String::from_utf8_lossy(&console())
        );
        Ok(line)
    }

    fn read_text(&mut self, len: usize) -> Result<String> {
        let mut bytes = vec![0; len];
        self.line.read_exact(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn power_on(command: &mut Command) -> Result<(Child, BufReader<UnixStream>)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(TIMEOUT))?;
    let qemu = command
        .stdin(OwnedFd::from(theirs))
        .spawn()
        .context("can't start QEMU")?;
    // Our copy of its end would hide its death.
    command.stdin(std::process::Stdio::null());
    Ok((qemu, BufReader::new(ours)))
}

impl Drop for Machine {
    fn drop(&mut self) {
        match &mut self.power {
            Power::Own { qemu, .. } => drop(qemu.kill().and_then(|()| qemu.wait())),
            Power::Kept(monitor) => {
                let _ = monitor.write_all(b"stop\n");
                // QEMU hangs up once it has read that far.
                let _ = monitor.shutdown(std::net::Shutdown::Write);
                let _ = std::io::copy(monitor, &mut std::io::sink());
            }
        }
    }
}
