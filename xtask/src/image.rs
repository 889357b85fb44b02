//! The static binary, and an OCI image that holds nothing else. No container engine is needed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::shell::{Run, cargo, command, step, target_dir};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const MEDIA: &str = "application/vnd.oci.image";

/// As images name it.
#[derive(Clone, Copy, ValueEnum)]
pub enum Architecture {
    Amd64,
    Arm64,
    Ppc64le,
    S390x,
}

impl Architecture {
    /// Its name in images, and to compilers.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Amd64 => ("amd64", "x86_64"),
            Self::Arm64 => ("arm64", "aarch64"),
            Self::Ppc64le => ("ppc64le", "powerpc64le"),
            Self::S390x => ("s390x", "s390x"),
        }
    }
}

/// Returns the folder that has their programs.
pub fn build_static(architecture: Architecture, packages: &[&str]) -> Result<PathBuf> {
    let target = format!("{}-unknown-linux-gnu", architecture.names().1);
    cargo("build --locked --release --target")
        .arg(&target)
        .arg(format!(
            "--config=target.{target}.rustflags=['-Ctarget-feature=+crt-static']"
        ))
        .args(packages.iter().map(|name| format!("--package={name}")))
        // These would replace the flags above.
        .env_remove("RUSTFLAGS")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .run()?;
    Ok(target_dir().join(target).join("release"))
}

pub fn build(architecture: Architecture) -> Result<()> {
    step("Building the image");
    let programs = build_static(architecture, &["oomwhy"])?;
    println!(
        "{}",
        pack(architecture, &programs.join("oomwhy"))?.display()
    );
    Ok(())
}

/// An OCI layout in a tar file, with the `manifest.json` that an older `docker load` wants.
pub fn pack(architecture: Architecture, binary: &Path) -> Result<PathBuf> {
    let architecture = architecture.names().0;
    let folder = target_dir().join("image").join(architecture);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let (root, layout) = (folder.join("root"), folder.join("layout"));
    fs::create_dir_all(root.join("usr/bin"))?;
    fs::create_dir_all(layout.join("blobs/sha256"))?;
    fs::copy(binary, root.join("usr/bin/oomwhy"))?;
    tar(&root, &["usr"], &folder.join("layer.tar"))?;

    let add = |kind: &str, bytes: &[u8]| -> Result<(Value, String)> {
        let hash = Sha256::digest(bytes);
        let path = format!("blobs/sha256/{hash:x}");
        fs::write(layout.join(&path), bytes)?;
        let descriptor = json!({ "mediaType": format!("{MEDIA}.{kind}"), "digest": format!("sha256:{hash:x}"), "size": bytes.len() });
        Ok((descriptor, path))
    };
    let (layer, layer_path) = add("layer.v1.tar", &fs::read(folder.join("layer.tar"))?)?;
    let config = json!({
        "architecture": architecture,
        "os": "linux",
        "config": {
            "Entrypoint": ["/usr/bin/oomwhy"],
            "Cmd": ["trace"],
            "Env": ["PATH=/usr/bin"],
            "Labels": {
                "org.opencontainers.image.title": "oomwhy",
                "org.opencontainers.image.version": VERSION,
                "org.opencontainers.image.licenses": env!("CARGO_PKG_LICENSE"),
            },
        },
        "rootfs": { "type": "layers", "diff_ids": [layer["digest"]] },
    });
    let (config, config_path) = add("config.v1+json", config.to_string().as_bytes())?;
    let manifest = json!({ "schemaVersion": 2, "mediaType": format!("{MEDIA}.manifest.v1+json"), "config": config, "layers": [layer] });
    let (mut manifest, _) = add("manifest.v1+json", manifest.to_string().as_bytes())?;
    let name = format!("localhost/oomwhy:{VERSION}");
    manifest["platform"] = json!({ "architecture": architecture, "os": "linux" });
    manifest["annotations"] =
        json!({ "io.containerd.image.name": name, "org.opencontainers.image.ref.name": name });

    for (file, content) in [
        ("oci-layout", json!({ "imageLayoutVersion": "1.0.0" })),
        (
            "index.json",
            json!({ "schemaVersion": 2, "manifests": [manifest] }),
        ),
        (
            "manifest.json",
            json!([{ "Config": config_path, "RepoTags": [name], "Layers": [layer_path] }]),
        ),
    ] {
        fs::write(layout.join(file), content.to_string())?;
    }
    let archive = folder.with_file_name(format!("oomwhy-{VERSION}-{architecture}.tar"));
    tar(
        &layout,
        &["oci-layout", "index.json", "manifest.json", "blobs"],
        &archive,
    )?;
    fs::remove_dir_all(folder)?;
    Ok(archive)
}

/// The same files always give the same bytes.
fn tar(folder: &Path, names: &[&str], archive: &Path) -> Result<()> {
    command("tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX --file")
        .arg(archive)
        .arg("--directory")
        .arg(folder)
        .args(names)
        .run()
}
