//! The ids of Ray's workers, actors, jobs and nodes.

/// One of Ray's ids, at the start of `text`. One that is all `f` stands for none.
pub fn leading_id(text: &str) -> Option<String> {
    const LENGTHS: std::ops::RangeInclusive<usize> = 2..=64;
    let id = text.split(|c: char| !c.is_ascii_hexdigit()).next()?;
    (LENGTHS.contains(&id.len()) && id.contains(|c| c != 'f')).then(|| id.into())
}
