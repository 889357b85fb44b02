//! The lines of code that took memory, as people read them.

use std::cmp::Reverse;

use super::frames::{file_name, leading_frame, library_frame, library_name, python_package};
use super::names::shell_word;
use super::size::{Size, whole};
use crate::event::{Allocations, Frame, Language, Site};

const CALLERS_SHOWN: usize = 2;
const OFFSETS_NAMED: usize = 4;
/// A longer name of a native function is shown without the arguments of its templates.
const MAX_PLAIN_NAME_BYTES: usize = 48;
/// A share is from a few hundred samples, and no more exact than this.
const PERCENT_STEP: u64 = 5;

/// The sites that have the same leading frame, in any process and from any caller.
pub struct CodeLine<'a> {
    pub bytes: u64,
    /// How long ago its memory was first touched, on average.
    pub age_ms: Option<u64>,
    /// The one block that its largest site was filling.
    pub requested_bytes: Option<u64>,
    pub frame: &'a Frame,
    /// Those that all of its sites share, innermost first.
    callers: &'a [Frame],
    /// The function of a Python package that all of its sites call.
    callee: Option<String>,
    /// The library whose own threads took its largest site, while the main thread was at this line.
    threads_of: Option<String>,
}

/// Largest first.
pub fn code_lines(sites: &[Site]) -> Vec<CodeLine<'_>> {
    let mut lines = Vec::<CodeLine>::new();
    for new in sites.iter().filter_map(CodeLine::of) {
        let is_same = |line: &&mut CodeLine| reads_the_same(line.frame, new.frame);
        match lines.iter_mut().find(is_same) {
            Some(line) => line.add(&new),
            None => lines.push(new),
        }
    }
    lines.sort_by_key(|line| Reverse(line.bytes));
    lines
}

/// One sentence on the largest line, for where there is little room.
pub fn largest_code_line(allocations: &Allocations) -> Option<String> {
    let (sites, sampled, kind, verb) = match &allocations.shared_memory {
        Some(shared) if shared.sampled_bytes > allocations.sampled_bytes => (
            &shared.sites,
            shared.sampled_bytes,
            " of shared memory",
            "written",
        ),
        _ => (&allocations.sites, allocations.sampled_bytes, "", "touched"),
    };
    let line = code_lines(sites).into_iter().next()?;
    let percent = sampled_percent(line.bytes, sampled)?;
    let (name, sampled) = (line.name(), Size(sampled));
    let block = line.block();
    let sentence =
        format!("Of {sampled}{kind} sampled, {percent}% was first {verb} by {name:.160}{block}.");
    Some(sentence).filter(|_| percent > 0)
}

/// `part` of `whole` in percent, rounded to what samples can tell, and at most 100.
pub fn sampled_percent(part: u64, whole: u64) -> Option<u64> {
    let steps =
        u128::from(part.min(whole)) * u128::from(100 / PERCENT_STEP) + u128::from(whole / 2);
    Some(u64::try_from(steps.checked_div(whole.into())?).ok()? * PERCENT_STEP)
}

/// The mean of two ages, each weighed by its bytes.
pub fn mean_age(ages: [(Option<u64>, u64); 2]) -> Option<u64> {
    let [(first, first_bytes), (second, second_bytes)] = ages;
    let share = first_bytes as f64 / (first_bytes as f64 + second_bytes as f64);
    Some(whole(
        first? as f64 * share + second? as f64 * (1.0 - share),
    ))
}

impl<'a> CodeLine<'a> {
    fn of(site: &'a Site) -> Option<Self> {
        let (inner, rest) = site.frames.split_at(leading_frame(&site.frames));
        let (frame, callers) = rest.split_first()?;
        Some(Self {
            bytes: site.bytes,
            age_ms: site.age_ms,
            requested_bytes: site.requested_bytes,
            frame,
            callers,
            callee: inner.last().and_then(package_call),
            threads_of: (inner.first())
                .filter(|it| {
                    it.language != frame.language && frame.language == Some(Language::Python)
                })
                .and_then(|it| Some(library_name(&library_frame(it.file.as_ref()?))?.into())),
        })
    }

    fn add(&mut self, other: &Self) {
        self.age_ms = mean_age([(self.age_ms, self.bytes), (other.age_ms, other.bytes)]);
        if other.bytes > self.bytes {
            self.requested_bytes = other.requested_bytes;
            self.threads_of.clone_from(&other.threads_of);
        }
        self.bytes = self.bytes.saturating_add(other.bytes);
        // A stack that merely ends sooner was cut, and says nothing against the other's callers.
        let mut pairs = self.callers.iter().zip(other.callers);
        if let Some(shared) = pairs.position(|(ours, theirs)| !reads_the_same(ours, theirs)) {
            self.callers = &self.callers[..shared];
        }
        self.callee
            .take_if(|callee| Some(&*callee) != other.callee.as_ref());
    }

    /// `load_shard (data.py:88)`, or `pandas.concat, called by merge_all (etl.py:12)`
    pub fn name(&self) -> String {
        let name = frame_name(self.frame);
        let call = match &self.callee {
            _ if self.is_unnamed() => format!("a place in {} that has no name", self.file()),
            Some(callee) => format!("{callee}, called by {name}"),
            None => name,
        };
        match &self.threads_of {
            Some(library) => format!("threads of {library}, while the main thread was in {call}"),
            None => call,
        }
    }

    pub fn is_unnamed(&self) -> bool {
        self.frame.function.is_none() && self.frame.offset.is_some()
    }

    fn file(&self) -> &str {
        file_name(self.frame.file.as_deref().unwrap_or("?"))
    }

    /// For a stripped program: a sentence, and the command that names the place and its callers.
    pub fn how_to_name(&self) -> Option<(String, String)> {
        let in_same_file = |it: &&Frame| it.file == self.frame.file;
        let frames = std::iter::once(self.frame)
            .chain(self.callers)
            .take_while(in_same_file);
        let offsets = frames.map_while(|it| Some(format!("{:#x}", it.offset?)));
        let offsets = offsets.take(OFFSETS_NAMED).collect::<Vec<_>>().join(" ");
        let build = (self.frame.build_id.as_ref())
            .map(|id| format!(", whose build id starts with {id:.8}"));
        let symbols = shell_word(&format!("./{}.debug", self.file())).to_string();
        self.is_unnamed().then(|| {
            (
                format!(
                    "Name it with the unstripped {}{}:",
                    self.file(),
                    build.unwrap_or_default()
                ),
                format!("addr2line -fCe {symbols} {offsets}"),
            )
        })
    }

    /// Its name, and then ` ← run (actor.py:41)` for each of the nearest callers.
    pub fn name_with_callers(&self) -> String {
        let known = self.callers.iter().take_while(|it| it.function.is_some());
        let callers = known.take(CALLERS_SHOWN).map(frame_name);
        let names: Vec<_> = std::iter::once(self.name()).chain(callers).collect();
        names.join(" ← ") + &self.block()
    }

    fn block(&self) -> String {
        let block = |bytes| format!(", filling one block of {}", Size(bytes));
        self.requested_bytes.map(block).unwrap_or_default()
    }
}

/// The innermost frame of the user's own code, and its caller.
pub fn frames_with_callers(frames: &[Frame]) -> String {
    let shown = frames[leading_frame(frames)..].iter().take(2);
    shown.map(frame_name).collect::<Vec<_>>().join(" ← ")
}

/// A function that has a name and no lines is one place, at whichever offset.
fn reads_the_same(one: &Frame, other: &Frame) -> bool {
    (&one.function, &one.file, one.line) == (&other.function, &other.file, other.line)
        && (one.function.is_some() || one.offset == other.offset)
}

/// `pandas.concat`
fn package_call(frame: &Frame) -> Option<String> {
    if frame.language != Some(Language::Python) {
        return None;
    }
    let package = python_package(frame.file.as_ref()?)?;
    match frame.function.as_deref()? {
        "<module>" => Some(format!("import {package}")),
        // A decorator's wrapper is not what the user wrote.
        function if function.contains('<') => Some(package.into()),
        function => Some(format!("{package}.{function}")),
    }
}

/// `load_shard (data.py:88)`, `load_mesh (solver)` or `solver+0x1a2b`
pub fn frame_name(frame: &Frame) -> String {
    let file = library_name(frame).or(frame.file.as_deref().map(file_name));
    let place = match (file, frame.line, frame.offset) {
        (Some(file), Some(line), _) => Some(format!("{file}:{line}")),
        (Some(file), None, Some(offset)) if frame.function.is_none() => {
            Some(format!("{file}+{offset:#x}"))
        }
        _ => file.map(Into::into),
    };
    let function = frame.function.as_ref().map(|name| {
        let is_long = frame.language == Some(Language::Native) && name.len() > MAX_PLAIN_NAME_BYTES;
        if is_long {
            without_templates(name)
        } else {
            name.clone()
        }
    });
    match (function, place) {
        (Some(function), Some(place)) => format!("{function} ({place})"),
        (function, place) => function.or(place).unwrap_or_else(|| "unknown".into()),
    }
}

/// Rust's `<Table as Clone>::clone` keeps its outer brackets, which follow no name.
fn without_templates(name: &str) -> String {
    let (mut short, mut depth) = (String::new(), 0);
    for character in name.chars() {
        let follows_a_name = short.ends_with(|it: char| it.is_alphanumeric() || it == '_')
            && !short.ends_with("operator");
        match character {
            '<' if depth > 0 || follows_a_name => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => short.push(character),
            _ => {}
        }
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_lose_their_arguments() {
        for (long, short) in [
            ("db::Scan<db::Less<int>, 4>::Next<true>", "db::Scan::Next"),
            ("<Vec<T> as Extend<U>>::extend", "<Vec as Extend>::extend"),
            ("Log<char>::operator<<", "Log::operator<<"),
        ] {
            assert_eq!(without_templates(long), short);
        }
    }
}
