//! An OCI image that holds the static binary and nothing else. No container engine is needed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::architecture::Architecture;
use crate::shell::{Run, VERSION, command, emptied, step, target_dir};

const MEDIA: &str = "application/vnd.oci.image";

/// Returns the archive.
pub fn build(architecture: Architecture) -> Result<PathBuf> {
    step("Building the image");
    let binary = architecture.build_static(&["oomwhy"])?.join("oomwhy");
    let name = format!("image/oomwhy-{VERSION}-{}.tar", architecture.names().image);
    let archive = target_dir().join(name);
    pack(&[(architecture, binary)], &archive)?;
    Ok(archive)
}

/// An OCI layout in a tar file. An older `docker load` finds the first architecture in it.
pub fn pack(binaries: &[(Architecture, PathBuf)], archive: &Path) -> Result<()> {
    let layout = Layout(emptied(target_dir().join("image/layout"))?);
    fs::create_dir_all(layout.0.join("blobs/sha256"))?;
    let name = format!("localhost/oomwhy:{VERSION}");
    let (mut manifests, mut for_docker) = (Vec::new(), Vec::new());
    for (architecture, binary) in binaries {
        let architecture = architecture.names().image;
        let layer = layout.add("layer.v1.tar", &layer(binary)?)?;
        let config = layout.add_json("config", &config(architecture, &layer))?;
        for_docker
            .push(json!({ "Config": path(&config), "RepoTags": [name], "Layers": [path(&layer)] }));
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": format!("{MEDIA}.manifest.v1+json"),
            "config": config,
            "layers": [layer],
        });
        let mut manifest = layout.add_json("manifest", &manifest)?;
        manifest["platform"] = json!({ "architecture": architecture, "os": "linux" });
        manifests.push(manifest);
    }
    let index = |manifests: &[Value]| json!({ "schemaVersion": 2, "mediaType": format!("{MEDIA}.index.v1+json"), "manifests": manifests });
    let mut image = match &manifests[..] {
        [only] => only.clone(),
        all => layout.add_json("index", &index(all))?,
    };
    image["annotations"] =
        json!({ "io.containerd.image.name": name, "org.opencontainers.image.ref.name": name });
    for (file, content) in [
        ("oci-layout", json!({ "imageLayoutVersion": "1.0.0" })),
        ("index.json", index(&[image])),
        ("manifest.json", json!(for_docker.get(..1))),
    ] {
        fs::write(layout.0.join(file), content.to_string())?;
    }
    tar(
        &layout.0,
        "oci-layout index.json manifest.json blobs",
        archive,
    )
}

struct Layout(PathBuf);

impl Layout {
    /// Returns its descriptor.
    fn add(&self, kind: &str, bytes: &[u8]) -> Result<Value> {
        let digest = format!("sha256:{:x}", Sha256::digest(bytes));
        let descriptor = json!({ "mediaType": format!("{MEDIA}.{kind}"), "digest": digest, "size": bytes.len() });
        fs::write(self.0.join(path(&descriptor)), bytes)?;
        Ok(descriptor)
    }

    fn add_json(&self, kind: &str, value: &Value) -> Result<Value> {
        self.add(&format!("{kind}.v1+json"), value.to_string().as_bytes())
    }
}

fn path(descriptor: &Value) -> String {
    format!(
        "blobs/{}",
        descriptor["digest"]
            .as_str()
            .unwrap_or_default()
            .replace(':', "/")
    )
}

fn layer(binary: &Path) -> Result<Vec<u8>> {
    let root = emptied(target_dir().join("image/root"))?;
    fs::create_dir_all(root.join("usr/bin"))?;
    fs::copy(binary, root.join("usr/bin/oomwhy"))?;
    tar(&root, "usr", &root.join("layer.tar"))?;
    Ok(fs::read(root.join("layer.tar"))?)
}

fn config(architecture: &str, layer: &Value) -> Value {
    json!({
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
    })
}

/// The same files always give the same bytes.
fn tar(folder: &Path, names: &str, archive: &Path) -> Result<()> {
    command("tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX --file")
        .arg(archive)
        .arg("--directory")
        .arg(folder)
        .args(names.split(' '))
        .run()
}
