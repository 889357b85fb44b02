//! Memory to take samples of: some ranges of addresses, each of which may stand for more than itself.

use std::ops::Range;

use super::memory::Memory;
use super::presence::WINDOW_PAGES;
use super::regions::Region;
use super::spread::spread;
use crate::format::whole;

/// Of a larger process, only one window in so many is looked up.
const MAX_RESIDENT_WINDOWS: u64 = 2048;
const MAX_WINDOWS: u64 = 8192;
const MAX_RANGES: usize = 32_768;
/// Once its work is used up, a census goes on until it has this part of its samples.
const LEAST_PART: usize = 5;

#[derive(Default)]
pub struct Space {
    /// In order, and apart.
    ranges: Vec<Range<u64>>,
    /// How many bytes each of its bytes stands for.
    scale: f64,
}

impl Space {
    /// These addresses, whether or not they are in RAM.
    pub fn of(mut ranges: Vec<Range<u64>>) -> Self {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| next.start < kept.end);
        Self { ranges, scale: 1.0 }
    }

    /// The anonymous pages in these regions, which the kernel says are `anon_bytes`.
    pub fn resident(memory: &Memory, regions: &[Region], anon_bytes: u64) -> Self {
        let window_bytes = memory.presence.window_bytes();
        let windows_of = |region: &Region| {
            region.addresses.start / window_bytes..region.addresses.end.div_ceil(window_bytes)
        };
        let all: u64 = (regions.iter().map(windows_of))
            .map(|windows| windows.end - windows.start)
            .sum();
        let stride = (anon_bytes / window_bytes / MAX_RESIDENT_WINDOWS).max(all / MAX_WINDOWS) + 1;
        let chosen = spread(stride).zip(0..);
        let mut chosen = chosen
            .map(|(offset, group)| group * stride + offset)
            .peekable();

        let (mut space, mut passed) = (Self::default(), 0);
        for region in regions {
            let windows = windows_of(region);
            let end = passed + (windows.end - windows.start);
            while let Some(index) = chosen.next_if(|&index| index < end) {
                space.add_window(memory, windows.start + (index - passed), &region.addresses);
            }
            passed = end;
        }
        space.scale = anon_bytes as f64 / space.len().max(1) as f64;
        space
    }

    fn add_window(&mut self, memory: &Memory, number: u64, within: &Range<u64>) {
        let (pages, page_bytes) = (
            memory.presence.window(number).anonymous,
            memory.presence.page_bytes,
        );
        let present = (0..WINDOW_PAGES).filter(|page| pages >> page & 1 == 1);
        let starts = present.map(|page| (number * WINDOW_PAGES + page) * page_bytes);
        for start in starts.filter(|start| within.contains(start)) {
            match &mut self.ranges[..] {
                [.., last] if last.end == start => last.end += page_bytes,
                all if all.len() < MAX_RANGES => self.ranges.push(start..start + page_bytes),
                _ => {}
            }
        }
    }

    fn len(&self) -> u64 {
        self.ranges.iter().map(|it| it.end - it.start).sum()
    }

    pub fn bytes(&self) -> u64 {
        whole(self.len() as f64 * self.scale)
    }

    /// Moves what it has of `other`'s addresses into a space of their own.
    pub fn take(&mut self, other: &Self) -> Self {
        let (mut kept, mut taken) = (Vec::new(), Vec::new());
        for mut range in std::mem::take(&mut self.ranges) {
            let first = other.ranges.partition_point(|cut| cut.end <= range.start);
            for cut in &other.ranges[first..] {
                if cut.start >= range.end {
                    break;
                }
                kept.extend((range.start < cut.start).then_some(range.start..cut.start));
                taken.push(range.start.max(cut.start)..range.end.min(cut.end));
                range.start = cut.end;
            }
            kept.extend((!range.is_empty()).then_some(range));
        }
        self.ranges = kept;
        Self {
            ranges: taken,
            scale: self.scale,
        }
    }

    /// Looks at up to `count` addresses, and at fewer if that takes more than `max_work`. Returns what
    /// was found at each, and how many bytes each stands for.
    pub fn sample<T>(
        &self,
        memory: &Memory,
        (count, max_work): (usize, u64),
        mut look: impl FnMut(u64) -> T,
    ) -> (Vec<T>, f64) {
        let mut passed = 0;
        let ends: Vec<u64> = (self.ranges.iter())
            .map(|range| {
                passed += range.end - range.start;
                passed
            })
            .collect();
        let (mut found, work_end) = (Vec::new(), memory.work() + max_work);
        for offset in spread(passed).take(if passed == 0 { 0 } else { count }) {
            let index = ends.partition_point(|&end| end <= offset);
            let sample = look(self.ranges[index].end - (ends[index] - offset));
            if memory.is_late() {
                break;
            }
            found.push(sample);
            if memory.work() > work_end && found.len() >= count / LEAST_PART {
                break;
            }
        }
        let weight = self.bytes() as f64 / found.len().max(1) as f64;
        (found, weight)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_taken_and_what_is_kept_make_up_the_whole() {
        let mut space = Space::of(vec![40..50, 0..10, 20..30, 22..24]);
        let taken = space.take(&Space::of(vec![2..4, 6..25, 60..70]));
        assert_eq!(taken.ranges, [2..4, 6..10, 20..25]);
        assert_eq!(space.ranges, [0..2, 4..6, 25..30, 40..50]);
    }
}
