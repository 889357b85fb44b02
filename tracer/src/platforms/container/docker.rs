//! Docker's own files, which need no access to its socket. They also hold a container's
//! environment, which is skipped while parsing.

use serde::Deserialize;

use super::store::{Record, Store, short, valid_name};
use crate::incident::{ContainerMaker, ContainerSetup, SwapAllowance};

#[derive(Deserialize)]
struct Daemon {
    #[serde(rename = "data-root")]
    data_root: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Container {
    name: String,
    config: Config,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Config {
    image: Option<String>,
    labels: Option<Labels>,
}

#[derive(Default, Deserialize)]
struct Labels {
    #[serde(rename = "com.docker.compose.service")]
    compose_service: Option<String>,
    #[serde(rename = "com.docker.compose.project.config_files")]
    compose_files: Option<String>,
    /// Compose also labels the images that it builds, and a container inherits those labels.
    #[serde(rename = "com.docker.compose.config-hash")]
    compose_hash: Option<String>,
    #[serde(rename = "com.docker.swarm.service.name")]
    swarm_service: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct HostConfig {
    auto_remove: bool,
    memory: u64,
    /// Memory and swap together, or -1 for no limit.
    memory_swap: i64,
}

pub fn read(store: &Store, id: &str) -> Option<Record> {
    let folder = format!("{}/containers/{id}", data_root(store));
    let Container { name, config } = store.json(&format!("{folder}/config.v2.json"))?;
    let host: HostConfig = store
        .json(&format!("{folder}/hostconfig.json"))
        .unwrap_or_default();
    let swap = match u64::try_from(host.memory_swap) {
        Ok(0) => None,
        Ok(both) => both.checked_sub(host.memory).map(SwapAllowance::Bytes),
        Err(_) => Some(SwapAllowance::Unlimited),
    };
    Some(Record {
        name: valid_name(name.trim_start_matches('/'))?,
        image: config.image.and_then(short),
        setup: ContainerSetup {
            maker: maker(config.labels.unwrap_or_default()),
            is_removed_at_exit: host.auto_remove,
            swap,
        },
    })
}

fn data_root(store: &Store) -> String {
    let daemon: Option<Daemon> = store.json(&format!("{}/docker/daemon.json", store.settings));
    daemon.map_or(format!("{}/docker", store.data), |daemon| daemon.data_root)
}

fn maker(labels: Labels) -> ContainerMaker {
    let name = |label: Option<String>| valid_name(&label?);
    if let Some(service) = name(labels.swarm_service) {
        ContainerMaker::Swarm { service }
    } else if let Some(service) = name(labels.compose_hash.and(labels.compose_service)) {
        let files = labels.compose_files.and_then(short);
        ContainerMaker::Compose { service, files }
    } else {
        ContainerMaker::Command
    }
}
