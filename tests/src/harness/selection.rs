//! Which scenarios a run is asked for. Each filter is a part of a name.

use anyhow::{Result, ensure};

/// Whether one of the filters, or the lack of any, asks for a scenario. A benchmark runs only when it
/// is asked for as one.
pub fn is_chosen(name: &str, filters: &[String]) -> bool {
    let is_bench = |text: &str| text.contains("bench");
    let matches = |filter: &String| name.contains(filter) && is_bench(filter) == is_bench(name);
    filters.iter().any(matches) || filters.is_empty() && !is_bench(name)
}

/// A filter that stands for none of the scenarios that can run is a mistake.
pub fn check(filters: &[String], names: &[impl AsRef<str>]) -> Result<()> {
    for filter in filters.chunks(1) {
        let is_used = names.iter().any(|name| is_chosen(name.as_ref(), filter));
        ensure!(is_used, "no scenario matches {filter:?}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_filter_must_match() {
        let names = ["storm", "spike", "bench_storm"];
        let filters = ["spik", "bench", "no_such"].map(String::from);
        assert!(check(&filters[..2], &names).is_ok());
        let error = check(&filters, &names).unwrap_err();
        assert_eq!(error.to_string(), r#"no scenario matches ["no_such"]"#);
    }
}
