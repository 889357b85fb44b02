//! The bill of materials.

use anyhow::Result;
use serde_json::json;

use crate::licences::{self, Crate};

/// In CycloneDX 1.5.
pub fn cyclone_dx() -> Result<String> {
    let component = |package: &Crate| {
        json!({
            "type": if package.name == "oomwhy" { "application" } else { "library" },
            "name": package.name,
            "version": package.version,
            "purl": format!("pkg:cargo/{}@{}", package.name, package.version.replace('+', "%2B")),
            "licenses": [{ "expression": package.licence }],
        })
    };
    let crates = licences::shipped()?;
    let (own, others): (Vec<_>, Vec<_>) =
        crates.iter().partition(|package| package.name == "oomwhy");
    let mut components: Vec<_> = others.into_iter().map(component).collect();
    components.push(json!({ "type": "library", "name": "glibc", "licenses": [{ "expression": "LGPL-2.1-or-later" }] }));
    let bill = json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": { "component": own.into_iter().map(component).next() },
        "components": components,
    });
    Ok(format!("{bill:#}\n"))
}
