//! Scans the heap until the holders of some classes are known, or that has taken long enough.

use std::rc::Rc;

use super::classes::Classes;
use super::collectors::Generations;
use super::holders::{self, Certainty, Holders};
use super::referrers::Referrers;
use super::structs::VmStructs;

const SAMPLES_PER_CLASS: usize = 60;
/// The scans end after this many times the heap, or after this many bytes if that is more.
const MAX_PASSES: u64 = 2;
const LEAST_SCANNED_BYTES: u64 = 768 << 20;
/// After each so many bytes, a scan asks whether it has found enough.
const BYTES_BETWEEN_LOOKS: u64 = 32 << 20;

struct Search<'a> {
    classes: &'a Classes<'a>,
    structs: &'a VmStructs,
    names: &'a [&'a str],
    /// The class and the address of each object that was sampled.
    sampled: &'a [(Rc<str>, u64)],
    /// The best so far, for each of `names`.
    found: Vec<Holders>,
    loose_shares: Vec<f64>,
    scanned: u64,
}

/// For each of the classes with these names: its holders, and the share of it that nothing in the heap
/// keeps, or 0 if that is unknown.
pub fn holders(
    classes: &Classes,
    structs: &VmStructs,
    names: &[&str],
    sampled: &[(Rc<str>, u64)],
) -> Vec<(Holders, f64)> {
    let mut search = Search {
        classes,
        structs,
        names,
        sampled,
        found: names.iter().map(|_| Holders::default()).collect(),
        loose_shares: vec![0.0; names.len()],
        scanned: 0,
    };
    // A collection during a scan breaks the chains that lead through young objects, so it begins anew.
    let mut collections = None;
    loop {
        classes.target.memory.forget();
        let heap = Generations::read(classes, structs).filter(|it| !it.is_z && !names.is_empty());
        let heap = heap.filter(|it| collections.replace(it.collections) != Some(it.collections));
        if heap.and_then(|heap| search.scan(&heap)).is_none() {
            return search.found.into_iter().zip(search.loose_shares).collect();
        }
    }
}

impl Search<'_> {
    /// Returns when a whole pass has found nothing new. `None` says not to try again.
    fn scan(&mut self, heap: &Generations) -> Option<()> {
        let mut referrers = Referrers::new(self.classes, heap);
        self.loose_shares.fill(0.0);
        let mut samples: Vec<_> = self
            .names
            .iter()
            .map(|name| self.samples_of(name, &mut referrers))
            .collect();
        referrers.scan_neighbourhoods();
        self.look(&referrers, &samples)?;

        let most = LEAST_SCANNED_BYTES.max(heap.bytes().saturating_mul(MAX_PASSES));
        let (mut last_news, mut last_look) = (self.scanned, self.scanned);
        let (pass, mut scanned_nodes) = (referrers.pieces().count(), referrers.nodes.len());
        for (index, piece) in referrers.pieces().cycle().enumerate() {
            if index > 0 && index % pass == 0 && self.is_unmoved(heap) {
                self.leave_out_loose(&mut samples, |it| referrers.is_loose(it, scanned_nodes));
                scanned_nodes = referrers.nodes.len();
            }
            let known = referrers.nodes.len();
            self.scanned += piece.end - piece.start;
            let is_over = referrers.scan(piece).is_none() || self.scanned > most;
            if referrers.nodes.len() > known {
                last_news = self.scanned;
            }
            let is_exhausted = self.scanned - last_news > heap.bytes();
            if is_over || is_exhausted || self.scanned - last_look > BYTES_BETWEEN_LOOKS {
                last_look = self.scanned;
                self.look(&referrers, &samples).filter(|()| !is_over)?;
            }
            if is_exhausted {
                return Some(());
            }
        }
        None
    }

    /// During or after a collection, the scan may have missed what refers to an object.
    fn is_unmoved(&self, heap: &Generations) -> bool {
        self.classes.target.memory.forget();
        Generations::read(self.classes, self.structs)
            .is_some_and(|it| it.collections == heap.collections && !heap.is_collecting)
    }

    fn leave_out_loose(&mut self, samples: &mut [Vec<usize>], is_loose: impl Fn(usize) -> bool) {
        for (share, samples) in self.loose_shares.iter_mut().zip(samples) {
            let all = samples.len();
            samples.retain(|&it| !is_loose(it));
            *share += (1.0 - *share) * (all - samples.len()) as f64 / all.max(1) as f64;
        }
    }

    /// The nodes of those that no collection has moved.
    fn samples_of(&self, name: &str, referrers: &mut Referrers) -> Vec<usize> {
        let is_there = |(class, object): &&(Rc<str>, u64)| {
            &**class == name
                && self
                    .classes
                    .class_of(*object)
                    .is_some_and(|it| it.name == *class)
        };
        let objects = self.sampled.iter().filter(is_there).take(SAMPLES_PER_CLASS);
        objects
            .filter_map(|&(_, object)| referrers.add(object))
            .collect()
    }

    /// `None` once all are settled.
    fn look(&mut self, referrers: &Referrers, samples: &[Vec<usize>]) -> Option<()> {
        for (best, samples) in self.found.iter_mut().zip(samples) {
            let holders = holders::of_samples(&referrers.nodes, samples);
            if holders.certainty >= best.certainty {
                *best = holders;
            }
        }
        let is_open = |holders: &Holders| holders.certainty < Certainty::Settled;
        self.found.iter().any(is_open).then_some(())
    }
}
