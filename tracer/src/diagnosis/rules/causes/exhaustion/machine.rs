//! What kind of machine ran out, and whether it went down with that.

use crate::diagnosis::facts::Facts;
use crate::diagnosis::finding::{Finding, Premise, Strength};
use crate::event::WarningKind;
use crate::format::Size;
use crate::incident::Kind;

/// Its owner may not know that it is a VM, with less memory than the computer.
pub fn desktop_vm(facts: &Facts) -> Option<Finding> {
    let release = facts.incident.node.as_ref()?.kernel_release.as_deref()?;
    let text = if release.contains("microsoft-standard") {
        "This node is WSL2's VM, which by default gets half of the PC's memory, and which Docker \
         Desktop shares. Raise memory= under [wsl2] in %UserProfile%\\.wslconfig, and then run \
         `wsl --shutdown`."
    } else if release.contains("linuxkit") {
        "This node is Docker Desktop's VM, which all containers share. Raise its memory under \
         Settings, Resources."
    } else {
        return None;
    };
    Some(Finding::new(Premise::Beside("relieve_node")).advise(Strength::Usual, "larger_vm", text))
}

pub fn guest_of_proxmox(facts: &Facts) -> Option<String> {
    let cgroup = facts.incident.victims.first()?.facts.cgroup.as_deref()?;
    let id = cgroup
        .strip_prefix("/qemu.slice/")?
        .strip_suffix(".scope")?;
    Some(format!(
        "The victim was Proxmox's VM {id}. It was the host that ran out, not that VM."
    ))
}

pub fn with_panic(facts: &Facts, mut finding: Finding) -> Finding {
    if facts.incident.kind != Kind::Failure(WarningKind::Panic) {
        return finding;
    }
    let size = (facts.limit).map_or("memory".into(), |bytes| Size(bytes).to_string());
    let mut reason = "with no process left that it could kill";
    if (facts.incident.node.as_ref()).is_some_and(|node| node.panics_on_oom) {
        reason = "as vm.panic_on_oom asks";
        let text = "With vm.panic_on_oom=0, the kernel kills one process and goes on.";
        finding = finding.advise(Strength::Aside, "panic_on_oom", text);
    }
    let opening = format!("The node used up its {size}, and the kernel panicked {reason}");
    finding.opening.get_or_insert(opening);
    finding
}
