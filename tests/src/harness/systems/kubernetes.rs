//! Kubernetes.

use super::System;

pub const SYSTEM: System = System {
    name: "kubernetes",
    set_up: |_| (),
    begin: |lab| lab.begin(),
    scenarios: &[],
};
