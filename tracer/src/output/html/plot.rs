//! A timeline against its limit, in SVG. Lengths are percentages, so the plot fits any width while
//! its labels keep their size.

use std::time::Duration;

use maud::{Markup, html};

use crate::event::Point;
use crate::words::{Size, span};

/// Leaves room above the highest line for its label.
const HEADROOM: f64 = 1.12;

pub fn figure(timeline: &[Point], limit: Option<u64>) -> Markup {
    let [first, .., last] = timeline else {
        return html! {};
    };
    let peak = timeline.iter().map(|it| it.usage_bytes).max().unwrap_or(0);
    let top = limit.unwrap_or(0).max(peak).max(1);
    let length_ms = last.offset_ms.abs_diff(first.offset_ms).max(1);
    let x =
        |point: &Point| 100.0 * point.offset_ms.abs_diff(first.offset_ms) as f64 / length_ms as f64;
    let y = |bytes: u64| 100.0 - 100.0 * bytes as f64 / top as f64 / HEADROOM;
    let line = |bytes: fn(&Point) -> Option<u64>| {
        let points = timeline
            .iter()
            .filter_map(|it| Some(format!("{:.2},{:.2}", x(it), y(bytes(it)?))));
        points.collect::<Vec<_>>().join(" ")
    };
    let (usage, working_set) = (
        line(|it| Some(it.usage_bytes)),
        line(|it| it.working_set_bytes),
    );
    let level = |class, bytes, label: &str| {
        let height = format!("{:.2}%", y(bytes));
        html! {
            line class=(class) x1="0" x2="100%" y1=(height) y2=(height) {}
            text class=(class) x="0" y=(height) dy="-5" { (Size(bytes)) (label) }
        }
    };
    let length = span(Duration::from_millis(length_ms));
    let description = format!(
        "Memory went from {} to {} in {length}",
        Size(first.usage_bytes),
        Size(last.usage_bytes)
    );
    html! {
        figure {
            svg role="img" aria-label=(description) {
                svg viewBox="0 0 100 100" preserveAspectRatio="none" {
                    polygon.usage points={ "0,100 " (usage) " 100,100" } {}
                    polyline.usage points=(usage) {}
                    polyline.working-set points=(working_set) {}
                }
                (level("grid", top / 2, ""))
                @match limit {
                    Some(limit) => (level("limit", limit, " limit")),
                    None => (level("grid", peak, "")),
                }
            }
            figcaption {
                span { (length) " earlier" }
                span {
                    span.key.usage { "with page cache" }
                    @if working_set.contains(' ') { span.key.working-set { "working set" } }
                }
                span { (Size(last.usage_bytes)) }
            }
        }
    }
}
