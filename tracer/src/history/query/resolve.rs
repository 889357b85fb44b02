//! What a filter needs from this machine before it can be used.

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::filter::Filter;
use crate::host::users;

impl Filter {
    /// Checks its times, and looks up its user.
    pub fn resolve(&mut self) -> Result<()> {
        let until = self.until.unwrap_or_else(Timestamp::now);
        ensure!(
            self.since.is_none_or(|since| since <= until),
            "--since is after --until, which is now unless it is given"
        );
        self.uid = self.user.as_deref().and_then(find_uid);
        Ok(())
    }
}

/// The agent's machines may know names that this one does not, so Slurm's are still tried.
fn find_uid(user: &str) -> Option<u32> {
    let uid = (user.parse().ok()).or_else(|| Some(users::named(user)?.uid));
    if uid.is_none() {
        log::warn!("this machine has no user {user}, so only Slurm jobs can match; try a uid");
    }
    uid
}
