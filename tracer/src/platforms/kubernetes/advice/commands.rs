//! A change of memory, as a kubectl command or as YAML.

use std::collections::BTreeMap;

use serde_json::json;

use crate::format::shell_word;
use crate::incident::{Pod, PodContainer, Reference, Resources};

/// The parts of `resources`, such as `limits`, whose memory gets one new size.
pub struct Edit<'a> {
    pub parts: &'a [&'a str],
    pub size: &'a str,
}

impl Edit<'_> {
    /// Without a container, it changes the pod's own resources.
    pub fn command(
        &self,
        pod: &Pod,
        owner: &Reference,
        container: Option<&PodContainer>,
    ) -> String {
        let object = format!("{}/{}", owner.kind.to_lowercase(), owner.name);
        let target = format!("{} -n {}", shell_word(&object), shell_word(&pod.namespace));
        let parts = self.parts.iter();
        if let Some(container) = container {
            let flags: Vec<_> = parts
                .map(|part| format!("--{part}=memory={}", self.size))
                .collect();
            let name = shell_word(&container.name);
            return format!(
                "kubectl set resources {target} -c {name} {}",
                flags.join(" ")
            );
        }
        let resources: serde_json::Value = parts
            .map(|part| (*part, json!({ "memory": self.size })))
            .collect();
        let mut patch = json!({ "spec": { "template": { "spec": { "resources": resources } } } });
        if owner.kind == "CronJob" {
            patch = json!({ "spec": { "jobTemplate": patch } });
        }
        format!(
            "kubectl patch {target} -p {}",
            shell_word(&patch.to_string())
        )
    }

    /// The whole block, on one line so that it can be pasted at any depth.
    pub fn fragment(&self, resources: &Resources) -> String {
        let part = |name, quantities: &BTreeMap<String, String>| {
            let mut quantities = quantities.clone();
            if self.parts.contains(&name) {
                quantities.insert("memory".into(), self.size.into());
            }
            let pairs: Vec<_> = (quantities.iter())
                .map(|(key, value)| format!("{key}: {value:?}"))
                .collect();
            (!pairs.is_empty()).then(|| format!("{name}: {{{}}}", pairs.join(", ")))
        };
        let parts = [
            part("limits", &resources.limits),
            part("requests", &resources.requests),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        format!("resources: {{{}}}", parts.join(", "))
    }
}
