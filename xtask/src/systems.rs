//! The guest that runs real systems: its root disk, and the programs that each system adds.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::apt::{self, Suite, Tool};
use crate::manifest::HELM;
use crate::shell::{Run, cached, step};
use crate::{conda, kernels};

const TOOLS: &[Tool] = &[("mmdebstrap", "mmdebstrap"), ("mkfs.ext4", "e2fsprogs")];
pub const SUITE: &str = "trixie";
/// The kernel has the root disk's drivers built in, so the quickest initramfs will do: none is used.
const PACKAGES: &str = "\
    linux-image-cloud-amd64 tiny-initramfs kmod systemd-sysv dbus procps iproute2 busybox-static \
    curl openssl jq python3 nodejs rpm \
    containerd runc containernetworking-plugins iptables prometheus promtool tinyproxy-bin \
    slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge \
    earlyoom systemd-oomd libbpf-tools bpftrace";

/// Docker, Compose and Podman, with the libraries that the root disk lacks.
const CONTAINER_PACKAGES: &str = "\
    docker.io docker-cli docker-compose tini podman conmon crun catatonit netavark \
    golang-github-containers-common golang-github-containers-image \
    libatomic1 libglib2.0-0t64 libyajl2 libassuan9 libgpgme11t64 libsubid5";

/// Runs on the host, with the new root as `$1`. No service is left enabled: a system starts its own.
const CUSTOMIZE: &str = r#"cd "$1"
rm -rf etc/systemd/system/*.wants usr/lib/systemd/system-generators/* boot/initrd.img*
echo node1 >etc/hostname
echo '127.0.0.1 localhost node1' >etc/hosts
echo 0123456789abcdef0123456789abcdef >etc/machine-id
: >etc/resolv.conf
chroot . useradd --create-home --uid 1000 user
for unit in getty.target timers.target systemd-logind.service systemd-journal-flush.service \
    systemd-random-seed.service systemd-binfmt.service systemd-firstboot.service ldconfig.service \
    systemd-sysusers.service systemd-journal-catalog-update.service systemd-update-done.service \
    systemd-modules-load.service systemd-tmpfiles-setup-dev-early.service modprobe@.service \
    systemd-tmpfiles-setup-dev.service kmod-static-nodes.service sys-kernel-config.mount \
    sys-fs-fuse-connections.mount dev-hugepages.mount tmp.mount; do
    ln -s /dev/null etc/systemd/system/$unit
done
mkdir -p opt/lab etc/systemd/system/multi-user.target.wants
cat >etc/systemd/system/guest-shell.service <<'END'
[Service]
Environment=HOME=/root PATH=/opt/lab/bin:/usr/local/bin:/usr/sbin:/usr/bin
ExecStart=sh -ec 'modprobe -a virtio_pci virtio_blk; mount -o ro /dev/vda /opt/lab; exec 3<>/dev/ttyS1; stty raw -echo <&3; exec guest-shell <&3 >&3'
StandardError=journal+console
OOMPolicy=continue
TasksMax=infinity
END
ln -s ../guest-shell.service etc/systemd/system/multi-user.target.wants/
"#;

/// Copies the modules that are unpacked in `$1` into the root `$2`, and indexes them.
const ADD_MODULES: &str = r#"modules=$(find "$1" -path '*/lib/modules/*' -prune)
cp -r "$modules" "$2/usr/lib/modules"
chroot "$2" depmod "${modules##*/}"
"#;

/// What a system needs besides Debian's packages. The guest has it at `/opt/lab/SYSTEM`.
pub fn folder(system: &str) -> Result<Option<PathBuf>> {
    Ok(match system {
        "kubernetes" => Some(conda::programs(
            &format!(
                "kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3 {HELM} etcd=3.4.16"
            ),
            "kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl helm etcd",
        )?),
        "ray" => Some(crate::ray::packages()?),
        "containers" => Some(container_engines()?),
        "monitoring" => Some(conda::programs(HELM, "helm")?),
        _ => None,
    })
}

/// They are large, so they are apart from the root disk, which every run needs.
fn container_engines() -> Result<PathBuf> {
    let recipe = Sha256::digest([SUITE, CONTAINER_PACKAGES].concat());
    cached(&format!("containers-{recipe:.12x}"), |folder| {
        step("Fetching Docker and Podman");
        let scratch = folder.join("scratch");
        let suite = Suite::open(SUITE, "amd64", &scratch)?;
        for package in CONTAINER_PACKAGES.split_whitespace() {
            suite.unpack(package, folder)?;
        }
        Ok(fs::remove_dir_all(scratch)?)
    })
}

/// Fills the cache with all that the real systems need, apart from Ray, Docker and Podman.
pub fn fetch() -> Result<()> {
    image(SUITE)?;
    folder("kubernetes").map(drop)
}

/// A folder with `root.img`, and with the `vmlinuz` of the Debian suite `kernel_suite`.
pub fn image(kernel_suite: &str) -> Result<PathBuf> {
    let other_kernel = Some(kernel_suite).filter(|suite| *suite != SUITE);
    let recipe = Sha256::digest([SUITE, PACKAGES, CUSTOMIZE, other_kernel.unwrap_or("")].concat());
    cached(&format!("systems-{recipe:.12x}"), |folder| {
        build(folder, other_kernel)
    })
    .context("can't build the real-systems guest")
}

fn build(folder: &Path, other_kernel: Option<&str>) -> Result<()> {
    apt::ensure_tools(TOOLS)?;
    step(format_args!("Building a Debian {SUITE} guest"));
    let root = folder.join("root");
    apt::as_root("mmdebstrap --quiet --variant=minbase --architectures=amd64")
        .arg(format!("--include={PACKAGES}"))
        .arg("--aptopt=Acquire::Retries \"3\"")
        .args([
            "--dpkgopt=force-unsafe-io",
            "--dpkgopt=path-exclude=/usr/share/doc/*",
        ])
        .arg(SUITE)
        .arg(&root)
        .arg(apt::source(SUITE, "amd64")?)
        .run()?;
    apt::as_root("sh -ec")
        .args([CUSTOMIZE, "customize"])
        .arg(&root)
        .run()?;
    match other_kernel {
        Some(suite) => add_kernel(suite, &root, &folder.join("vmlinuz"))?,
        None => drop(fs::copy(root.join("vmlinuz"), folder.join("vmlinuz"))?),
    }
    apt::as_root("mkfs.ext4 -q -O ^has_journal -d root root.img 6G")
        .current_dir(folder)
        .run()?;
    apt::as_root("rm -rf").arg(root).run()
}

/// Copies the kernel of another suite to `image`, and puts its modules into `root`.
fn add_kernel(suite: &str, root: &Path, image: &Path) -> Result<()> {
    let scratch = root.with_file_name("scratch");
    let suite = Suite::open(suite, "amd64", &scratch)?;
    if let Some(modules) = kernels::unpack(&suite, kernels::PACKAGE, &scratch, image)? {
        suite.unpack(&modules, &scratch)?;
    }
    apt::as_root("sh -ec")
        .args([ADD_MODULES, "add-modules"])
        .args([&scratch, root])
        .run()?;
    Ok(fs::remove_dir_all(scratch)?)
}
