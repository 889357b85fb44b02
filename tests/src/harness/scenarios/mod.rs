//! A scenario is a function that provokes something and checks the events. After each one, the
//! victims reported must equal those in the kernel's log.

mod agent;
mod aside;
mod attribution;
mod backlogs;
mod capabilities;
mod causes;
mod command_lines;
mod failures;
mod faults;
mod foreign_stacks;
mod full_node;
mod history;
pub mod inspector;
mod jobs;
mod kernel_log;
mod kills;
mod nodes;
mod notify;
pub mod paths;
mod release_1;
mod run;
mod signals;
mod sizes;
mod stacks;
mod warnings;

use crate::lab::Lab;
use crate::machine::Guest;

/// A guest with an overlay is slow, and gets only those that turn on its kernel's layout.
pub fn of_guest(guest: &Guest) -> Vec<&'static Scenario> {
    let portable = [kills::ALL, attribution::ALL, command_lines::ALL];
    let native = [
        causes::ALL,
        full_node::ALL,
        warnings::ALL,
        failures::ALL,
        signals::ALL,
        run::ALL,
        agent::ALL,
        kernel_log::ALL,
        history::ALL,
        capabilities::ALL,
        faults::ALL,
        backlogs::ALL,
        jobs::ALL,
        notify::ALL,
        sizes::ALL,
        release_1::ALL,
        stacks::ALL,
        nodes::ALL,
        inspector::ALL,
    ];
    let native = native.into_iter().filter(|_| guest.overlay.is_none());
    let foreign = guest.overlay.as_ref().map(|_| foreign_stacks::ALL);
    portable
        .into_iter()
        .chain(native)
        .chain(foreign)
        .flatten()
        .collect()
}

pub struct Scenario {
    pub name: &'static str,
    pub on: On,
    pub start: Start,
    pub run: fn(&mut Lab),
}

/// What runs when a scenario begins.
#[derive(Clone, Copy)]
pub enum Start {
    UsualAgent,
    /// Nothing. Under emulation, it takes seconds to start an agent that is only replaced.
    OwnAgent,
}

/// Which guests a scenario applies to.
#[derive(Clone, Copy)]
pub enum On {
    Every,
    V1,
    V2,
    /// One guest, for what does not depend on the kernel.
    One,
    /// One guest with each version of cgroups, for what is slow or needs NUMA balancing.
    OneOfEach,
    OneV2,
    /// One guest that has `cgroup.kill`, which Linux 5.10 lacks.
    OneRecent,
}

impl Scenario {
    pub fn runs_on(&self, guest: &Guest, booted: &[Guest]) -> bool {
        // Spread over different kernels, so that they run side by side.
        let is_first_of = |names: &[&str], eligible: &dyn Fn(&Guest) -> bool| {
            let rank = |other: &&Guest| {
                names
                    .iter()
                    .position(|name| *name == other.name)
                    .unwrap_or(names.len())
            };
            booted
                .iter()
                .filter(|other| eligible(other))
                .min_by_key(rank)
                .is_some_and(|other| other.name == guest.name)
        };
        match self.on {
            On::Every => true,
            On::V1 => guest.is_v1(),
            On::V2 => !guest.is_v1(),
            On::One => is_first_of(&["6.1"], &|_| true),
            On::OneV2 => is_first_of(&["newest"], &|other| !other.is_v1()),
            On::OneRecent => is_first_of(&["6.12"], &|other| !other.name.starts_with("5.10")),
            On::OneOfEach => is_first_of(&["6.12", "5.10-v1"], &|other| {
                other.is_v1() == guest.is_v1() && !other.is_realtime()
            }),
        }
    }
}

/// Lists a module's scenarios as `ALL`, each with the guests that it applies to, and its `Start`.
macro_rules! scenarios {
    ($($name:ident: $on:ident $(+ $start:ident)?,)+) => {
        pub const ALL: &[$crate::scenarios::Scenario] = &[$($crate::scenarios::Scenario {
            name: stringify!($name),
            on: $crate::scenarios::On::$on,
            start: [$($crate::scenarios::Start::$start,)? $crate::scenarios::Start::UsualAgent][0],
            run: $name,
        }),+];
    };
}
pub(crate) use scenarios;
