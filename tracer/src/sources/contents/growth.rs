//! What has grown between two readings of a process. The largest item is often a model or an index that
//! was always there.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::event::{Contents, Item};

/// A smaller growth than this part of the whole is within the noise of the samples.
const LEAST_PART: u64 = 8;

/// The sizes in an earlier reading, by a hash of each item's name.
pub struct Baseline {
    sampled_bytes: u64,
    items: Vec<(u64, u64)>,
}

impl Baseline {
    pub fn of(contents: &Contents) -> Self {
        Self {
            sampled_bytes: contents.sampled_bytes,
            items: contents
                .items
                .iter()
                .map(|it| (key(it), it.bytes))
                .collect(),
        }
    }

    /// A process that has become smaller starts anew.
    pub fn is_below(&self, contents: &Contents) -> bool {
        self.sampled_bytes <= contents.sampled_bytes
    }

    pub fn add_growth_to(&self, contents: &mut Contents) {
        let growth = contents.sampled_bytes.saturating_sub(self.sampled_bytes);
        contents.growth_bytes = (growth > contents.sampled_bytes / LEAST_PART).then_some(growth);
        for item in &mut contents.items {
            let before = self.items.iter().find(|it| it.0 == key(item));
            let growth = item.bytes.saturating_sub(before.map_or(0, |it| it.1));
            item.growth_bytes = contents.growth_bytes.and(Some(growth));
        }
    }
}

/// A local variable is the same at whichever line its function is.
fn key(item: &Item) -> u64 {
    let function = item
        .frames
        .first()
        .map(|frame| (&frame.function, &frame.file));
    BuildHasherDefault::<DefaultHasher>::new().hash_one((&item.kind, &item.name, function))
}
