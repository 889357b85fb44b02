//! How many threads a process has, and the name that most of them share.

use std::collections::BTreeMap;
use std::fs;

use crate::inspector::ProcessFiles;
use crate::sources::contents::process::all_or_some;

const MAX_THREADS: usize = 65_536;
const MAX_NAMES_READ: u64 = 256;
/// The kernel cuts a name to this many bytes.
const MAX_NAME_BYTES: usize = 15;

pub struct ThreadNames {
    pub threads: u64,
    /// A pattern such as `pool-N-thread-1`, and how many have it. It is set if half of them do.
    pub commonest: Option<(String, u64)>,
}

pub fn read(pid: u32) -> Option<ThreadNames> {
    let folder = ProcessFiles::of(pid).path("task");
    let entries = fs::read_dir(&folder).ok()?.flatten().take(MAX_THREADS);
    let ids: Vec<u32> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    let threads = Some(ids.len() as u64).filter(|&threads| threads > 0)?;
    let chosen = all_or_some(threads, MAX_NAMES_READ);
    let chosen = chosen.filter_map(|index| ids.get(usize::try_from(index).ok()?).copied());
    let name_of = |id: u32| {
        let name = fs::read(folder.join(format!("{id}/comm"))).ok()?;
        Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned())
    };
    let names: Vec<_> = chosen.filter_map(name_of).collect();
    // A thread that was given no name has that of its process.
    let commonest = commonest(&names).filter(|(pattern, _)| name_of(pid).as_ref() != Some(pattern));
    Some(ThreadNames {
        threads,
        commonest: commonest
            .map(|(pattern, count)| (pattern, threads * count as u64 / names.len() as u64)),
    })
}

/// Its numbers, and the text between them.
fn parts(name: &str) -> Vec<&[u8]> {
    let is_same_kind = |a: &u8, b: &u8| a.is_ascii_digit() == b.is_ascii_digit();
    name.as_bytes().chunk_by(is_same_kind).collect()
}

fn without_numbers(name: &str) -> Vec<u8> {
    let parts = parts(name).into_iter();
    let plain = parts.map(|part| if part[0].is_ascii_digit() { b"N" } else { part });
    plain.collect::<Vec<_>>().concat()
}

fn commonest(names: &[String]) -> Option<(String, usize)> {
    let shapes: Vec<_> = names.iter().map(|name| without_numbers(name)).collect();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (name, shape) in names.iter().zip(&shapes) {
        // A longer number pushes the end of a name out: `pool-9-thread-1`, but `pool-871-thread`.
        let is_cut = name.len() == MAX_NAME_BYTES;
        let longer = shapes
            .iter()
            .filter(|other| is_cut && other.starts_with(shape));
        let whole = longer.max_by_key(|other| other.len()).unwrap_or(shape);
        groups.entry(whole).or_default().push(parts(name));
    }
    let largest = groups.into_values().max_by_key(Vec::len)?;
    let longest =
        (largest.iter()).max_by_key(|parts| (parts.len(), parts.last().map(|it| it.len())))?;
    let pattern = longest.iter().enumerate().map(|(index, &part)| {
        let mut others = largest.iter().filter_map(|parts| parts.get(index));
        if part[0].is_ascii_digit() && others.any(|&other| other != part) {
            b"N"
        } else {
            part
        }
    });
    let pattern = String::from_utf8_lossy(&pattern.collect::<Vec<_>>().concat()).into_owned();
    (2 * largest.len() >= names.len()).then_some((pattern, largest.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(names: impl Iterator<Item = String>) -> Vec<String> {
        let cut = |name: String| name.chars().take(MAX_NAME_BYTES).collect();
        names.map(cut).collect()
    }

    #[test]
    fn names_that_the_kernel_has_cut_at_different_places_are_one_pattern() {
        let pools = (1..200).map(|number| format!("pool-{number}-thread-1"));
        let names = cut(pools.chain(["java", "", "GC Thread#0"].map(String::from)));
        assert_eq!(commonest(&names), Some(("pool-N-thread-1".into(), 199)));
    }

    #[test]
    fn a_name_that_under_half_have_is_none() {
        let names = ["a-1", "a-2", "b", "c", "d"].map(String::from);
        assert_eq!(commonest(&names), None);
    }
}
