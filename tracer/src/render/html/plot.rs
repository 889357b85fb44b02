//! A timeline against its limit, in SVG. Lengths are percentages, so the plot fits any width while
//! its labels keep their size.

use std::time::Duration;

use maud::{Markup, html};

use crate::event::Point;
use crate::format::{Size, span, whole};

/// Leaves room above the highest line.
const HEADROOM: f64 = 1.05;
const MAX_TICKS: u64 = 4;
/// In milliseconds, each with its name and the multiples of it that ticks may be apart.
const UNITS: &[(u64, &str, &[u64])] = &[
    (1, "ms", &[1, 2, 5, 10, 20, 50, 100, 200, 500]),
    (1000, "s", &[1, 2, 5, 10, 20, 30]),
    (60_000, "min", &[1, 2, 5, 10, 20, 30]),
    (3_600_000, "h", &[1, 2, 6, 12]),
    (86_400_000, "d", &[1, 2, 7, 30, 100]),
];

pub fn figure(timeline: &[Point], limit: Option<u64>) -> Markup {
    let [first, .., last] = timeline else {
        return html! {};
    };
    let peak = timeline
        .iter()
        .map(|point| point.usage_bytes)
        .max()
        .unwrap_or(0);
    let top = limit.unwrap_or(0).max(peak).max(1);
    let length_ms = last.offset_ms.abs_diff(first.offset_ms).max(1);
    let x =
        |point: &Point| 100.0 * point.offset_ms.abs_diff(first.offset_ms) as f64 / length_ms as f64;
    let y = |bytes: u64| 100.0 - 100.0 * bytes as f64 / top as f64 / HEADROOM;
    let line = |bytes: &mut dyn Iterator<Item = u64>| {
        let points = timeline.iter().zip(bytes);
        let points = points.map(|(point, bytes)| format!("{:.2},{:.2}", x(point), y(bytes)));
        points.collect::<Vec<_>>().join(" ")
    };
    let usage = line(&mut timeline.iter().map(|point| point.usage_bytes));
    let working_set = working_sets(timeline).map(|bytes| line(&mut bytes.into_iter()));
    let level = |class, bytes| {
        let height = format!("{:.2}%", y(bytes));
        html! {
            line class=(class) x1="0" x2="100%" y1=(height) y2=(height) {}
            text.level.(class) x="0" y=(height) dx="-6" dy="4" { (Size(bytes)) }
        }
    };
    let length = span(Duration::from_millis(length_ms));
    let description = format!(
        "Memory went from {} to {} in {length}",
        Size(first.usage_bytes),
        Size(last.usage_bytes)
    );
    html! {
        figure.plot {
            // The labels lie outside, where no curve can cover them.
            svg role="img" aria-label=(description) overflow="visible" {
                svg viewBox="0 0 100 100" preserveAspectRatio="none" overflow="visible" {
                    polygon.usage points={ "0,100 " (usage) " 100,100" } {}
                    polyline.usage points=(usage) {}
                    @if let Some(points) = &working_set { polyline.working-set points=(points) {} }
                }
                @for ago_ms in ticks(length_ms) {
                    @let left = format!("{:.2}%", 100.0 - 100.0 * ago_ms as f64 / length_ms as f64);
                    line.grid x1=(left) x2=(left) y1="0" y2="100%" {}
                    text.time x=(left) y="100%" dy="15" { "−" (tick_label(ago_ms)) }
                }
                (level("grid", top / 2))
                @match limit {
                    Some(limit) => (level("limit", limit)),
                    None => (level("grid", peak)),
                }
            }
            figcaption {
                span { "the last " (length) }
                span {
                    span.key.usage { "with page cache" }
                    @if working_set.is_some() { span.key.working-set { "working set" } }
                    @if limit.is_some() { span.key.limit { "limit" } }
                }
                span { (Size(last.usage_bytes)) }
            }
        }
    }
}

/// The working set at every point, if two or more have one. Between them the page cache is taken
/// to change evenly: a straight line from one to the next would cut across a rise of the usage.
fn working_sets(timeline: &[Point]) -> Option<Vec<u64>> {
    let cache = |point: &Point| {
        let bytes = point.usage_bytes.saturating_sub(point.working_set_bytes?);
        Some((point.offset_ms, bytes as f64))
    };
    let samples: Vec<_> = timeline.iter().filter_map(cache).collect();
    let &[(_, first), .., (_, last)] = &samples[..] else {
        return None;
    };
    let working_set = |point: &Point| {
        let next = samples.partition_point(|&(offset, _)| offset <= point.offset_ms);
        let cache = match (samples[..next].last(), samples.get(next)) {
            (Some(&(from, before)), Some(&(to, after))) => {
                let part = point.offset_ms.abs_diff(from) as f64 / to.abs_diff(from).max(1) as f64;
                before + (after - before) * part
            }
            (None, _) => first,
            (_, None) => last,
        };
        let estimate = point.usage_bytes.saturating_sub(whole(cache));
        point
            .working_set_bytes
            .unwrap_or(estimate)
            .min(point.usage_bytes)
    };
    Some(timeline.iter().map(working_set).collect())
}

/// Round times before the end, few enough that their labels fit a phone.
fn ticks(length_ms: u64) -> impl Iterator<Item = u64> {
    let mut steps = UNITS
        .iter()
        .flat_map(|&(unit, _, steps)| steps.iter().map(move |step| step * unit));
    let step = steps.find(|&step| length_ms / step <= MAX_TICKS);
    let step = step.unwrap_or(length_ms);
    (1..=length_ms / step).map(move |index| index * step)
}

fn tick_label(ms: u64) -> String {
    let unit = UNITS.iter().rfind(|(unit, ..)| ms.is_multiple_of(*unit));
    let (unit, name, _) = unit.unwrap_or(&UNITS[0]);
    format!("{} {name}", ms / unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_working_set_stays_under_a_usage_that_dips_between_samples() {
        let point = |offset_ms, usage_bytes, working_set_bytes| Point {
            offset_ms,
            usage_bytes,
            working_set_bytes,
        };
        let timeline = [
            point(-900, 50, Some(40)),
            point(-600, 20, None),
            point(-300, 2, None),
            point(0, 100, Some(120)),
        ];
        assert_eq!(working_sets(&timeline), Some(vec![40, 13, 0, 100]));
    }

    #[test]
    fn ticks_are_few_and_round() {
        let labels = |ms| ticks(ms).map(tick_label).collect::<Vec<_>>();
        assert_eq!(labels(70), ["20 ms", "40 ms", "60 ms"]);
        assert_eq!(labels(14 * 60_000), ["5 min", "10 min"]);
        assert_eq!(labels(u64::MAX).len(), 1);
    }
}
