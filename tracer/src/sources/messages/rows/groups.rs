//! The named groups that a row's patterns have matched.

use super::super::text::Hit;
use crate::diagnosis::sizing::larger;
use crate::event::Process;
use crate::format::{MIB, Size};

/// The groups that hold a size. With `_mib` after its name, such a group is a bare number of MiB.
const SIZES: [&str; 5] = ["limit", "usage", "request", "heap", "size"];
const COMM_LEN: usize = 15;

/// Of two groups with one name, the first counts.
pub struct Groups<'a>(pub Vec<Hit<'a>>);

impl Groups<'_> {
    pub fn has(&self, group: &str) -> bool {
        self.0.iter().any(|hit| hit.has(group))
    }

    pub fn get(&self, group: &str) -> Option<&str> {
        self.0.iter().find_map(|hit| hit.get(group))
    }

    pub fn size(&self, group: &str) -> Option<u64> {
        let in_mebibytes = format!("{group}_mib");
        (self.0.iter()).find_map(|hit| hit.size(group).or(hit.size_in(&in_mebibytes, MIB)))
    }

    /// The usual step up from the limit.
    pub fn larger(&self) -> Option<u64> {
        larger(self.size("limit")?, self.size("usage"))
    }

    pub fn victim(&self, program: Option<&str>) -> Process {
        let name = (self.get("program").or(program)).and_then(|path| path.rsplit('/').next());
        Process {
            pid: self.get("pid").and_then(|pid| pid.parse().ok()),
            // As the kernel would name the process.
            comm: name.map(|name| name[..name.floor_char_boundary(COMM_LEN)].into()),
            ..Process::default()
        }
    }

    /// `{name}` stands for a group, `{?name}` needs it and stands for nothing, and `{larger}` is a
    /// number of MiB. Of `<one|another>` it takes the first whose groups have matched, or none.
    pub fn fill(&self, template: &str) -> Option<String> {
        let word = |name: &str| match name {
            "larger" => Some(
                self.larger()
                    .map_or("N".into(), |it| (it / MIB).to_string()),
            ),
            _ if SIZES.contains(&name) => Some(Size(self.size(name)?).to_string()),
            _ if name.starts_with('?') => self.has(&name[1..]).then(String::new),
            _ => self.get(name).map(Into::into),
        };
        let plain = |text: &str| replace(text, ['{', '}'], |text| Some(text.into()), word);
        let choice = |choices: &str| Some(choices.split('|').find_map(plain).unwrap_or_default());
        replace(template, ['<', '>'], plain, choice)
    }
}

fn replace(
    text: &str,
    brackets: [char; 2],
    outside: impl Fn(&str) -> Option<String>,
    inside: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let parts = text.split(brackets).zip([false, true].into_iter().cycle());
    (parts.map(|(part, is_inside)| {
        if is_inside {
            inside(part)
        } else {
            outside(part)
        }
    }))
    .collect()
}
