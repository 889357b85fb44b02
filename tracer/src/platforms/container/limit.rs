//! A new limit for a container of Docker's or Podman's, made where it lasts.

use crate::diagnosis::{Change, LimitOwner};
use crate::format::{shell_word, spelled};
use crate::incident::{ContainerMaker, ContainerSetup, SwapAllowance};

pub fn set_limit(owner: &LimitOwner, bytes: u64) -> Change {
    let size = in_flag(bytes);
    let flag = format!("--memory={size}");
    let Some(setup) = owner.container else {
        return Change::in_words(flag);
    };
    match &setup.maker {
        ContainerMaker::Command => Change {
            command: update_command(owner, setup, bytes),
            ..Change::in_words(
                match owner
                    .workload
                    .and_then(|it| it.container.as_ref()?.owner_uid)
                {
                    Some(uid) => format!("{flag}, as the user with uid {uid}"),
                    None => flag,
                },
            )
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
fn update_command(owner: &LimitOwner, setup: &ContainerSetup, bytes: u64) -> Option<String> {
    if setup.is_removed_at_exit && owner.was_killed {
        return None;
    }
    let container = owner.workload?.container.as_ref()?;
    let both = match setup.swap.or_else(|| swap_at_kill(owner))? {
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

fn swap_at_kill(owner: &LimitOwner) -> Option<SwapAllowance> {
    let limited = owner.scope.swap_limit_bytes.map(SwapAllowance::Bytes);
    limited.or(owner.knows_swap_limit.then_some(SwapAllowance::Unlimited))
}

fn in_flag(bytes: u64) -> String {
    spelled(bytes, "").to_lowercase()
}
