//! What kind of machine ran out, and whether it went down with that.

use crate::diagnosis::{Case, Finding};
use crate::event::WarningKind;
use crate::format::Size;
use crate::incident::Kind;

pub fn add_notes(case: &Case, finding: &mut Finding) {
    desktop_vm(case, finding);
    guest_of_proxmox(case, finding);
    panic(case, finding);
}

/// Its owner may not know that it is a VM, with less memory than the computer.
fn desktop_vm(case: &Case, finding: &mut Finding) -> Option<()> {
    let release = case.incident.node.as_ref()?.kernel_release.as_deref()?;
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
    let general = finding
        .advice
        .iter()
        .position(|advice| advice.kind == "relieve_node")?;
    finding.advise("larger_vm", text);
    finding.advice[general..].rotate_right(1);
    Some(())
}

fn guest_of_proxmox(case: &Case, finding: &mut Finding) -> Option<()> {
    let cgroup = case.incident.victims.first()?.facts.cgroup.as_deref()?;
    let id = cgroup
        .strip_prefix("/qemu.slice/")?
        .strip_suffix(".scope")?;
    let text =
        format!("The victim was Proxmox's VM {id}. It was the host that ran out, not that VM.");
    finding.observe("guest", text);
    Some(())
}

fn panic(case: &Case, finding: &mut Finding) {
    if case.incident.kind != Kind::Failure(WarningKind::Panic) {
        return;
    }
    let is_by_setting = case
        .incident
        .node
        .as_ref()
        .is_some_and(|node| node.panics_on_oom);
    let size = case
        .limit
        .map_or("memory".into(), |bytes| Size(bytes).to_string());
    let reason = if is_by_setting {
        "as vm.panic_on_oom asks"
    } else {
        "with no process left that it could kill"
    };
    let clause = &finding.clause;
    finding.summary.get_or_insert(format!(
        "The node used up its {size}, and the kernel panicked {reason}{clause}."
    ));
    if is_by_setting {
        finding.advise(
            "panic_on_oom",
            "With vm.panic_on_oom=0, the kernel kills one process and goes on.",
        );
    }
}
