//! How a working set came to its limit. The sampler asks where the rise began, and the diagnosis
//! what kind of rise it was.

use std::time::Duration;

use super::curve::{Curve, Growth, Rise};

/// A workload is starting for this long.
const STARTUP: Duration = Duration::from_secs(30);
/// A start has ended sooner once the working set has stood still for this long.
const CALM: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shape {
    pub pattern: Pattern,
    /// For how long it stayed at the top after the rise, as it does while it thrashes.
    pub plateau: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pattern {
    Startup {
        /// The workload's, at the top of the rise.
        age: Duration,
        rise: Option<Rise>,
    },
    Spike {
        rise: Rise,
        /// Growth that came before it, and added less.
        after: Option<Growth>,
    },
    Growth(Growth),
    /// It kept what it took, at no even pace.
    Steps(Rise),
    /// It has been near its limit for as long as is known.
    Level(Rise),
}

/// How long things had been running at the incident.
#[derive(Debug, Clone, Copy)]
pub struct Ages {
    pub workload: Option<Duration>,
    /// Of the process that holds most of the limit, if one does.
    pub holder: Option<Duration>,
}

impl Shape {
    pub fn of(curve: &Curve, ages: Ages) -> Option<Self> {
        let (rising, plateau) = curve.without_plateau();
        let if_young = |age: Option<Duration>| {
            age.map(|age| age.saturating_sub(plateau.unwrap_or_default()))
                .filter(|&age| age <= STARTUP)
        };
        let pattern = match if_young(ages.workload) {
            Some(age) => while_starting(&rising, age),
            None => once_running(&rising, if_young(ages.holder).is_some())?,
        };
        Some(Self { pattern, plateau })
    }
}

fn while_starting(curve: &Curve, age: Duration) -> Pattern {
    match curve.spike_after(CALM) {
        Some(rise) => Pattern::Spike { rise, after: None },
        None => Pattern::Startup {
            age,
            rise: curve.whole(),
        },
    }
}

fn once_running(curve: &Curve, has_new_holder: bool) -> Option<Pattern> {
    let spike = |rise| Pattern::Spike { rise, after: None };
    if let Some(rise) = curve.spike() {
        // Whichever took more of the limit is the cause.
        return Some(match curve.until(rise.from.time).growth() {
            Some(growth) if growth.rise.bytes() > rise.bytes() => Pattern::Growth(growth),
            after => Pattern::Spike { rise, after },
        });
    }
    if let Some(growth) = curve.growth() {
        return Some(Pattern::Growth(growth));
    }
    let whole = curve.whole()?;
    Some(match curve.last_large_rise() {
        // Such as a new worker of an old pool, with one bad input.
        Some(_) if has_new_holder => spike(whole),
        Some(rise) if curve.is_sawtooth() || rise.is_sudden_within(whole) => spike(rise),
        Some(_) => Pattern::Steps(curve.since_lowest()?),
        None => Pattern::Level(whole),
    })
}
