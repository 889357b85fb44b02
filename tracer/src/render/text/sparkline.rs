//! A timeline in one line.

use std::time::Duration;

use super::page::glued;
use crate::event::Point;
use crate::format::{Size, span};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const COLUMNS: i128 = 24;

/// `▁▂▂▃▄▄▅▆▇█  310 MiB → 2.0 GiB in 14 min`. A full bar is the limit, or else the peak.
pub fn describe(timeline: &[Point], limit: Option<u64>) -> Option<String> {
    let points = without_cache(timeline);
    let [(start, first), .., (end, last)] = points[..] else {
        return None;
    };
    let full = limit
        .map(i128::from)
        .or(points.iter().map(|point| point.1).max())?
        .max(1);
    let edge = |column| start + (end - start) * column / COLUMNS;
    let bars: String = (0..COLUMNS)
        .map(|column| {
            let (from, to) = (edge(column), edge(column + 1));
            let inside = points.iter().filter(|(time, _)| (from..=to).contains(time));
            let bytes = inside
                .map(|point| point.1)
                .max()
                .unwrap_or_else(|| interpolate(&points, to));
            BARS[usize::try_from(bytes * 8 / full).unwrap_or(0).min(7)]
        })
        .collect();
    let size = |bytes: i128| Size(bytes.try_into().unwrap_or(0));
    let length = span(Duration::from_millis((end - start).try_into().ok()?));
    Some(format!(
        "{bars}  {}",
        glued(format_args!("{} → {} in {length}", size(first), size(last)))
    ))
}

/// Page cache would draw a full cgroup for any job that reads files. A point that was not sampled
/// is taken to have no more of it than the last one that was.
fn without_cache(timeline: &[Point]) -> Vec<(i128, i128)> {
    let mut cache = 0;
    let points = timeline.iter().map(|point| {
        let usage = i128::from(point.usage_bytes);
        cache = point
            .working_set_bytes
            .map_or(cache, |working_set| usage - i128::from(working_set));
        (point.offset_ms.into(), (usage - cache).max(0))
    });
    points.collect()
}

fn interpolate(points: &[(i128, i128)], time: i128) -> i128 {
    let around = points
        .array_windows()
        .find(|[before, after]| before.0 <= time && time < after.0);
    around.map_or(0, |[before, after]| {
        let share = (time - before.0) * 1000 / (after.0 - before.0);
        before.1 + (after.1 - before.1) * share / 1000
    })
}
