//! The command of `--on-event`, checked when the agent starts and not at the first kill.

use std::path::{self, Path, PathBuf};
use std::{env, fmt};

use anyhow::{Context, Result};
use rustix::fs::Access;

/// The whole environment of a hook.
pub const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Debug, Clone)]
pub struct Program {
    pub(super) path: PathBuf,
    pub(super) arguments: Vec<String>,
}

impl Program {
    /// Splits at spaces and honours quotes, as a shell does. Nothing is expanded.
    pub fn parse(command: &str) -> Result<Self> {
        let words = shlex::split(command).context("a quote is not closed")?;
        let (name, arguments) = words.split_first().context("the command is empty")?;
        let path = find(name).with_context(|| format!("there is no program {name} to run"))?;
        Ok(Self {
            path: path::absolute(path)?,
            arguments: arguments.into(),
        })
    }
}

fn find(name: &str) -> Option<PathBuf> {
    let can_run = |path: &Path| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    if name.contains('/') {
        return can_run(name.as_ref()).then(|| name.into());
    }
    let own = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&own).chain(env::split_paths(PATH));
    folders
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(name))
        .find(|path| can_run(path))
}

/// Without its arguments, which may hold a secret.
impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the hook {}", self.path.display())
    }
}
