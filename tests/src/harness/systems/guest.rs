//! The guest's three disks: Debian, the system's own programs, and what was just built.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::Options;
use crate::initramfs::built;
use crate::machine::{KERNEL_OPTIONS, Machine};

/// Only one disk is NVMe, whose namespaces the kernel numbers in the order that they answer.
const HARDWARE: &str = "-cpu Westmere -nic none -nodefaults -display none -no-reboot \
    -m 4096 -device nvme,serial=disk,drive=root \
    -drive if=virtio,format=raw,cache=unsafe,file=lab.img \
    -drive if=virtio,format=raw,cache=unsafe,file=build.tar";
const TWO_CPUS: &str = "-accel tcg,thread=multi -smp 2";
/// Its clock goes on by a nanosecond for each instruction, and skips the time that it idles.
const COUNTING_CPU: &str = "-accel tcg -smp 1 -icount shift=0,sleep=off";
/// Checks that cost much under emulation are off.
const ROOT_OPTIONS: &str = "root=/dev/nvme0n1 rootwait rw oops=panic audit=0 nowatchdog init_on_alloc=0 \
    cryptomgr.notests tsc=reliable systemd.service_watchdogs=0 systemd.default_timeout_start_sec=600";
/// Mitigations make each call and return of a probe dearer, and the other guests turn them off. These come
/// last, and so undo that.
const AS_SHIPPED: (&str, &str) = ("-cpu qemu64", "mitigations=auto init_on_alloc=1");
const BUILD_BYTES: u64 = 256 << 20;

/// Installs what was just built, and gives the node an address that leads nowhere.
pub const PREPARE: &str = "blockdev --flushbufs /dev/vdb; tar -xmf /dev/vdb -C /usr/local
    [ -e /sys/class/net/d0 ] && exit
    ip link add d0 up type dummy; ip address add 10.99.0.1/24 dev d0";

pub fn start(options: &Options, system: &str) -> Result<Machine> {
    let Some(kept) = options.keep.as_ref().map(|folder| folder.join(system)) else {
        let folder = tempfile::tempdir()?;
        pack_build(options, folder.path())?;
        return Machine::start(qemu(options, system, folder.path())?, folder);
    };
    fs::create_dir_all(&kept)?;
    pack_build(options, &kept)?;
    Machine::resume(&kept).or_else(|_| Machine::start_kept(qemu(options, system, &kept)?, &kept))
}

fn qemu(options: &Options, system: &str, folder: &Path) -> Result<Command> {
    let stage = tempfile::tempdir()?;
    copy(&built("guest-shell"), &stage.path().join("bin/guest-shell"))?;
    for (name, source) in options.folder.iter().filter(|(name, _)| name == system) {
        copy(source, &stage.path().join(name))?;
    }
    let mkfs = "PATH=$PATH:/usr/sbin:/sbin; chmod 755 \"$0\"; rm -f lab.img
        mkfs.ext4 -q -O ^has_journal -d \"$0\" lab.img 4G >/dev/null";
    run(Command::new("sh")
        .args(["-ec", mkfs])
        .arg(stage.path())
        .current_dir(folder))?;

    let cpu = if system.starts_with("bench") {
        COUNTING_CPU
    } else {
        TWO_CPUS
    };
    let (model, defaults) = if system == "bench-peers" {
        AS_SHIPPED
    } else {
        ("", "")
    };
    let root = options.image.join("root.img");
    let mut qemu = Command::new("qemu-system-x86_64");
    qemu.arg("-drive")
        .arg(format!(
            "if=none,id=root,format=raw,snapshot=on,file={}",
            root.display()
        ))
        .args(HARDWARE.split_whitespace().chain(cpu.split(' ')))
        .args(model.split_whitespace())
        .arg("-kernel")
        .arg(options.image.join("vmlinuz"))
        .arg("-append")
        .arg(format!(
            "console=ttyS0 {KERNEL_OPTIONS} {ROOT_OPTIONS} {defaults}"
        ));
    Ok(qemu)
}

/// Writes the archive in place, since a kept guest has it open as a disk.
fn pack_build(options: &Options, folder: &Path) -> Result<()> {
    let stage = tempfile::tempdir()?;
    for name in ["oomwhy", "hog"] {
        copy(&built(name), &stage.path().join("bin").join(name))?;
    }
    for (name, source) in &options.share {
        copy(source, &stage.path().join("share").join(name))?;
    }
    let disk = File::options()
        .create(true)
        .write(true)
        .truncate(false)
        .open(folder.join("build.tar"))?;
    disk.set_len(BUILD_BYTES)?;
    run(Command::new("sh")
        .args(["-c", "tar -c --owner=0 --group=0 *"])
        .current_dir(&stage)
        .stdout(disk))
}

fn copy(source: &Path, target: &Path) -> Result<()> {
    fs::create_dir_all(target.with_file_name(""))?;
    run(Command::new("cp").arg("-a").arg(source).arg(target))
}

fn run(command: &mut Command) -> Result<()> {
    ensure!(command.status()?.success(), "{command:?} failed");
    Ok(())
}
