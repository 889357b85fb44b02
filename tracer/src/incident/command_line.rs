//! A process's arguments and environment, as they lie in its memory.

use std::collections::BTreeMap;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CommandLine {
    pub arguments: Vec<String>,
    pub truncated: bool,
}

impl CommandLine {
    /// Splits NUL-terminated arguments. A process that sets its title pads the rest with NULs or
    /// spaces, and padding that was cut is no loss.
    pub fn parse(bytes: &[u8], cut: bool) -> Option<Self> {
        let end = bytes.iter().rposition(|&byte| byte != 0 && byte != b' ')? + 1;
        let (text, padding) = bytes.split_at(end);
        let is_cut_among_spaces = cut && text.contains(&0) && !padding.contains(&0);
        let is_title = padding.len() > 2 && !is_cut_among_spaces;
        let kept = if is_title {
            text
        } else {
            bytes.strip_suffix(b"\0").unwrap_or(bytes)
        };
        Some(Self {
            arguments: kept
                .split(|&byte| byte == 0)
                .map(|argument| String::from_utf8_lossy(argument).into_owned())
                .collect(),
            // Without a final NUL, a title has overflowed into the environment.
            truncated: !is_title && (cut || !padding.ends_with(b"\0")),
        })
    }

    /// Keeps at most `max_bytes`, counting one for the end of each argument.
    pub fn truncate(&mut self, max_bytes: usize) {
        let mut room = max_bytes;
        for (index, argument) in self.arguments.iter_mut().enumerate() {
            if argument.len() >= room {
                let whole = argument.len() == room;
                argument.truncate(argument.floor_char_boundary(room));
                self.truncated |= !whole || index + 1 < self.arguments.len();
                self.arguments.truncate(index + 1);
                return;
            }
            room -= argument.len() + 1;
        }
    }
}

/// The only variables that are kept. Only a job's name is published as it is.
const ALLOWED: &[&str] = &[
    "CUDA_VISIBLE_DEVICES",
    "GOMEMLIMIT",
    "JAVA_TOOL_OPTIONS",
    "JDK_JAVA_OPTIONS",
    "NODE_OPTIONS",
    "NVIDIA_VISIBLE_DEVICES",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "RANK",
    "ROCR_VISIBLE_DEVICES",
    "SLURM_ARRAY_JOB_ID",
    "SLURM_ARRAY_TASK_ID",
    "SLURM_CPUS_ON_NODE",
    "SLURM_GPUS_ON_NODE",
    "SLURM_HET_SIZE",
    "SLURM_JOB_GPUS",
    "SLURM_JOB_ID_HET_GROUP_0",
    "SLURM_JOB_NAME",
    "SLURM_JOB_NUM_NODES",
    "SLURM_NTASKS",
    "SLURM_PROCID",
    "SLURM_STEP_GPUS",
    "SLURM_SUBMIT_DIR",
    "TORCHELASTIC_RUN_ID",
    "_JAVA_OPTIONS",
];

/// Slurm has a memory request for each unit, and for each component of a job.
fn is_allowed(name: &str) -> bool {
    ALLOWED.contains(&name) || name.starts_with("SLURM_MEM_PER_")
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// Picks the allowed variables out of NUL-terminated `NAME=value` entries.
    pub fn parse(bytes: &[u8]) -> Self {
        let mut variables = BTreeMap::new();
        for entry in bytes.split(|&byte| byte == 0) {
            let entry = String::from_utf8_lossy(entry);
            if let Some((name, value)) = entry.split_once('=').filter(|it| is_allowed(it.0)) {
                // As with getenv, the first of two entries counts.
                variables.entry(name.into()).or_insert_with(|| value.into());
            }
        }
        Self(variables)
    }

    /// Every name and value.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .flat_map(|(name, value)| [name.as_str(), value])
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        debug_assert!(is_allowed(name), "{name} is never kept");
        self.0.get(name).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(bytes: &[u8], cut: bool) -> (Vec<String>, bool) {
        let line = CommandLine::parse(bytes, cut).unwrap();
        (line.arguments, line.truncated)
    }

    #[test]
    fn empty_arguments_survive() {
        assert_eq!(parse(b"a\0\0b\0\0", false).0, ["a", "", "b", ""]);
    }

    #[test]
    fn a_title_loses_its_padding_and_is_not_cut() {
        assert_eq!(
            parse(b"ray::A\0\0\0\0", true),
            (vec!["ray::A".into()], false)
        );
        assert_eq!(
            parse(b"ray::A    \0", false),
            (vec!["ray::A".into()], false)
        );
    }

    #[test]
    fn a_cut_is_marked() {
        assert!(parse(b"a\0b\0", true).1);
        assert!(parse(b"python\0-c\0if x:\n    ", true).1);
        assert!(parse(b"a title that overflo", false).1);
        assert!(!parse(b"a\0b\0", false).1);
    }

    #[test]
    fn nothing_is_no_command_line() {
        assert_eq!(CommandLine::parse(b"\0\0", false), None);
    }

    #[test]
    fn truncation_respects_characters() {
        let mut line = CommandLine::parse("ab\0cé\0d\0".as_bytes(), false).unwrap();
        line.truncate(5);
        assert_eq!(line.arguments, ["ab", "c"]);
        assert!(line.truncated);
    }

    #[test]
    fn only_allowed_variables_are_kept() {
        let kept = Environment::parse(b"TOKEN=x\0GOMEMLIMITS=2\0GOMEMLIMIT=1GiB\0GOMEMLIMIT=3\0");
        assert_eq!(
            kept.0,
            BTreeMap::from([("GOMEMLIMIT".into(), "1GiB".into())])
        );
    }
}
