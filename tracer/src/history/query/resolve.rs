//! What a filter needs from this machine before it can be used.

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::filter::Filter;

impl Filter {
    /// Checks its times, and looks up its user. A cluster's nodes have other users than this machine.
    pub fn resolve(&mut self, is_for_cluster: bool) -> Result<()> {
        let until = self.until.unwrap_or_else(Timestamp::now);
        ensure!(
            self.since.is_none_or(|since| since <= until),
            "--since is after --until, which is now unless it is given"
        );
        let Some(user) = &self.user else {
            return Ok(());
        };
        self.uid = (user.parse().ok()).or_else(|| local_uid(user).filter(|_| !is_for_cluster));
        // The agent's machines may know names that this one does not, so Slurm's are still tried.
        if self.uid.is_none() {
            let problem = if is_for_cluster {
                "nothing tells the uid of"
            } else {
                "this machine has no user"
            };
            log::warn!("{problem} {user}, so only Slurm jobs can match; try a uid");
        }
        Ok(())
    }
}

#[cfg(target_os = "linux")]
fn local_uid(name: &str) -> Option<u32> {
    Some(crate::host::users::named(name)?.uid)
}

/// No agent runs here, so this machine's users say nothing of a history's.
#[cfg(not(target_os = "linux"))]
fn local_uid(_: &str) -> Option<u32> {
    None
}
