//! A new limit for a container of Docker's or Podman's, made where it lasts.

use crate::diagnosis::Change;
use crate::event::Source;
use crate::format::{shell_word, spelled};
use crate::incident::{ContainerMaker, ContainerSetup, Incident, SwapAllowance};

pub fn set_limit(incident: &Incident, bytes: u64) -> Change {
    let size = in_flag(bytes);
    let flag = format!("--memory={size}");
    let Some(setup) = incident.container.as_deref() else {
        return Change::in_words(flag);
    };
    match &setup.maker {
        ContainerMaker::Command => Change {
            command: update_command(incident, setup, bytes),
            ..Change::in_words(match setup.owner_uid {
                Some(uid) => format!("{flag}, as the user with uid {uid}"),
                None => flag,
            })
        },
        ContainerMaker::Compose { service, files } => Change {
            fragment: Some(format!("mem_limit: {size}")),
            ..Change::in_words(format!(
                "a mem_limit of {size} for service {service} in {}, or its \
                 deploy.resources.limits.memory if it has that, and then `docker compose up -d`",
                files.as_deref().unwrap_or("its Compose file")
            ))
        },
        ContainerMaker::Swarm { service } => Change::in_words(format!(
            "a deploy.resources.limits.memory of {size} for Swarm service {service}"
        )),
    }
}

/// The engines refuse a limit above `--memory-swap`, which counts both. So that moves with it, and
/// the container may swap as much as before.
fn update_command(incident: &Incident, setup: &ContainerSetup, bytes: u64) -> Option<String> {
    if setup.is_removed_at_exit && incident.is_kill() {
        return None;
    }
    let container = incident.workload.as_ref()?.container.as_ref()?;
    let both = match setup.swap.or_else(|| swap_at_kill(incident))? {
        SwapAllowance::Bytes(swap) => in_flag(bytes.checked_add(swap)?),
        SwapAllowance::Unlimited => "-1".into(),
    };
    Some(format!(
        "{} update --memory={} --memory-swap={both} {}",
        container.runtime.as_ref()?,
        in_flag(bytes),
        shell_word(container.name.as_ref()?)
    ))
}

fn swap_at_kill(incident: &Incident) -> Option<SwapAllowance> {
    let scope = &incident.scope;
    let was_read = incident.source == Source::Ebpf && scope.swap_usage_bytes.is_some();
    let limited = scope.swap_limit_bytes.map(SwapAllowance::Bytes);
    limited.or(was_read.then_some(SwapAllowance::Unlimited))
}

fn in_flag(bytes: u64) -> String {
    spelled(bytes, "").to_lowercase()
}
