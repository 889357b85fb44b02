//! Which of the small guests' scenarios a run is asked for.

use anyhow::{Result, ensure};

#[derive(Default, clap::Args)]
pub struct Selection {
    /// Parts of names. With none, every scenario is wanted
    filters: Vec<String>,
    /// The whole name of a scenario to leave out
    #[arg(long)]
    except: Vec<String>,
}

impl Selection {
    pub fn wants(&self, name: &str) -> bool {
        let matches = self.filters.iter().any(|part| name.contains(part));
        (self.filters.is_empty() || matches) && !self.except.iter().any(|other| other == name)
    }

    /// A word that stands for none of the scenarios that the guests can run is a mistake.
    pub fn check(&self, names: &[&str]) -> Result<()> {
        for filter in &self.filters {
            ensure!(
                (names.iter()).any(|name| name.contains(filter) && self.wants(name)),
                "no scenario matches {filter:?} on these guests"
            );
        }
        for name in &self.except {
            ensure!(
                names.contains(&name.as_str()),
                "--except: no scenario is named {name:?} on these guests"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 3] = ["storm", "stacks_in_a_storm", "spike"];

    fn selection(filters: &[&str], except: &[&str]) -> Selection {
        let owned = |words: &[&str]| words.iter().map(ToString::to_string).collect();
        Selection {
            filters: owned(filters),
            except: owned(except),
        }
    }

    #[test]
    fn only_the_scenario_of_that_very_name_is_left_out() {
        let wanted = |selection: Selection| NAMES.map(|name| selection.wants(name));
        assert_eq!(wanted(selection(&[], &["storm"])), [false, true, true]);
        assert_eq!(
            wanted(selection(&["storm"], &["storm"])),
            [false, true, false]
        );
    }

    #[test]
    fn a_word_that_stands_for_nothing_is_an_error() {
        let accepts = |filters, except| selection(filters, except).check(&NAMES).is_ok();
        assert!(accepts(&["spik"], &["storm"]));
        assert!(!accepts(&["spike", "no_such"], &[]));
        assert!(!accepts(&[], &["spik"]));
        assert!(!accepts(&["spike"], &["spike"]));
    }
}
