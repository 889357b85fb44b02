//! The plain manifest, which is the Helm chart with its default values.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::conda;
use crate::shell::Run;

/// Pinned, since another release may lay the manifest out differently.
pub const HELM: &str = "kubernetes-helm=4.2.0";
const CHART: &str = "deploy/helm/oomwhy";
const MANIFEST: &str = "deploy/oomwhy.yaml";
const PREAMBLE: &str = "\
# Made from deploy/helm/oomwhy by `cargo xtask manifest`: change the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: oomwhy
  labels:
    pod-security.kubernetes.io/enforce: privileged
";

pub fn write() -> Result<()> {
    Ok(fs::write(MANIFEST, render()?)?)
}

/// Also lints the chart.
pub fn check_current() -> Result<()> {
    helm("lint --strict --quiet")?.run()?;
    ensure!(
        fs::read_to_string(MANIFEST)? == render()?,
        "{MANIFEST} differs from the chart: run `cargo xtask manifest` and commit the result"
    );
    Ok(())
}

fn render() -> Result<String> {
    let objects = helm("template oomwhy --namespace oomwhy --kube-version 1.34.0")?.read()?;
    Ok(format!("{PREAMBLE}{objects}"))
}

fn helm(arguments: &str) -> Result<Command> {
    let mut helm = conda::program(HELM, "helm")?;
    helm.args(arguments.split(' ')).arg(CHART);
    Ok(helm)
}
