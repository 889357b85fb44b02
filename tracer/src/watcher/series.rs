//! Hours of samples in a fixed number of points.

use std::time::Duration;

use crate::event::Point;

/// With the flight recorder's 64 and the kill itself, a timeline has at most 128.
const CAPACITY: usize = 63;

#[derive(Debug, Clone, Copy, PartialEq)]
struct Sample {
    at_ms: i64,
    usage: u64,
    working_set: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Series(Vec<Sample>);

fn millis(time: Duration) -> i64 {
    time.as_millis().try_into().unwrap_or(i64::MAX)
}

impl Series {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, at: Duration, usage: u64, working_set: u64) {
        let is_same = |sample: &Sample| (sample.usage, sample.working_set) == (usage, working_set);
        if matches!(&self.0[..], [.., a, b] if is_same(a) && is_same(b)) {
            self.0.pop();
        }
        self.0.push(Sample {
            at_ms: millis(at),
            usage,
            working_set,
        });
        if self.0.len() > CAPACITY {
            self.thin();
        }
    }

    /// Drops the point that says least: corners outlast straight lines, and the recent past keeps
    /// more detail than the distant.
    fn thin(&mut self) {
        let now = self.0.last().map_or(0, |sample| sample.at_ms);
        let highest = self
            .0
            .iter()
            .map(|sample| sample.working_set)
            .max()
            .unwrap_or(0) as f64;
        let worth = |[before, middle, after]: &[Sample; 3]| {
            let width = (after.at_ms - before.at_ms).max(1) as f64;
            let slope = (after.working_set as f64 - before.working_set as f64) / width;
            let straight = before.working_set as f64 + slope * (middle.at_ms - before.at_ms) as f64;
            // A line is worth a little too, so that it stays evenly spaced.
            let corner = (middle.working_set as f64 - straight).abs() + highest / 50.0;
            corner * width / (now - before.at_ms).max(1) as f64
        };
        let worths = self.0.array_windows().map(worth).enumerate();
        if let Some((index, _)) = worths.min_by(|a, b| a.1.total_cmp(&b.1)) {
            self.0.remove(index + 1);
        }
    }

    /// The samples up to `end`, as offsets from it.
    pub fn points(&self, end: Duration) -> impl Iterator<Item = Point> {
        let points = self.0.iter().map(move |sample| Point {
            offset_ms: sample.at_ms - millis(end),
            usage_bytes: sample.usage,
            working_set_bytes: Some(sample.working_set),
        });
        points.take_while(|point| point.offset_ms <= 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_keeps_its_start_its_last_seconds_and_a_recent_spike() {
        let mut series = Series::default();
        for second in 0..86_400 {
            let bytes = if second == 86_000 {
                1 << 30
            } else {
                second << 10
            };
            series.push(Duration::from_secs(second), bytes, bytes);
        }
        let points: Vec<_> = series.points(Duration::from_secs(86_399)).collect();
        assert_eq!(points.len(), CAPACITY);
        assert_eq!(points[0].offset_ms, -86_399_000);
        assert_eq!(points[CAPACITY - 3].offset_ms, -2000);
        assert!(points.iter().any(|point| point.usage_bytes == 1 << 30));
    }

    #[test]
    fn a_flat_line_takes_two_points() {
        let mut series = Series::default();
        (0..100).for_each(|second| series.push(Duration::from_secs(second), 5, 4));
        assert_eq!(series.0.len(), 2);
    }
}
