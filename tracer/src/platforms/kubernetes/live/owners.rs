//! Walks from a pod's controller to its top owner, and finds the tool that manages that.

use std::time::Duration;

use anyhow::Result;

use super::manager::manager;
use super::objects::ApiOwner;
use super::store::Store;
use crate::incident::{Manager, Owners, Reference};
use crate::platforms::kubernetes::api::{self, Api, escape};

/// References can form a loop.
const MAX_DEPTH: usize = 6;
/// Every node's agent starts at once when a cluster is upgraded.
const PACE: Duration = Duration::from_millis(50);
/// A failure is most often the whole server's, which more calls would not help.
const FAILURE_PACE: Duration = Duration::from_secs(1);

/// Owners are read ahead of any kill, so that they are known while the API server is away.
pub async fn follow(api: Api, store: Store) {
    let mut has_warned = false;
    loop {
        let (namespace, owner) = store.next_unread_owner().await;
        let mut owners = Owners {
            chain: vec![owner],
            ..Owners::default()
        };
        match walk(&api, &namespace, &mut owners).await {
            Ok(()) => owners.is_whole = true,
            Err(error) if api::is_refusal(&error) => {
                if api::status(&error) == Some(403) && !std::mem::replace(&mut has_warned, true) {
                    log::warn!(
                        "going without some pods' top owners: {}",
                        api::cause(&error)
                    );
                }
            }
            Err(error) => {
                log::debug!("can't read an owner in {namespace}: {}", api::cause(&error));
                store.retry_owners_later(namespace, owners);
                tokio::time::sleep(FAILURE_PACE).await;
                continue;
            }
        }
        store.set_owners(namespace, owners);
        tokio::time::sleep(PACE).await;
    }
}

/// Stops at a custom resource, which the agent has no right to read.
async fn walk(api: &Api, namespace: &str, owners: &mut Owners) -> Result<()> {
    for _ in 0..MAX_DEPTH {
        let Some(owner) = owners.chain.last().filter(|owner| owner.is_built_in()) else {
            break;
        };
        let object: ApiOwner = api.get(&path(namespace, owner)).await?;
        owners
            .template_containers
            .get_or_insert(object.spec.container_names());
        // Only the last one's marks count: a ReplicaSet copies its Deployment's annotations.
        owners.manager = manager(&object.metadata);
        let Some(next) = object.metadata.owner() else {
            break;
        };
        // An operator that uses Helm inside is still changed through its custom resource.
        owners
            .manager
            .take_if(|manager| !matches!(manager, Manager::Olm { .. }));
        owners.chain.push(next.clone());
    }
    Ok(())
}

fn path(namespace: &str, owner: &Reference) -> String {
    let (group, kind) = (owner.group(), owner.kind.to_lowercase());
    format!(
        "/apis/{group}/v1/namespaces/{}/{kind}s/{}",
        escape(namespace),
        escape(&owner.name)
    )
}
