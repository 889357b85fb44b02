//! Names the fields that hold most of the samples of one class.
//!
//! In a tangled heap nearly every object can be reached from many fields. So a field is named only if
//! most samples agree on it.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::rc::Rc;

use super::referrers::{Node, Reference};

/// How many objects are looked at above each sample.
const MAX_VISITS: usize = 200;
const SHARED_BY: usize = 3;
const MIN_SAMPLES: usize = 12;

#[derive(Default)]
pub struct Holders {
    /// Nearest first.
    pub fields: Vec<String>,
    pub certainty: Certainty,
}

#[derive(Default, Clone, Copy, PartialEq, PartialOrd)]
pub enum Certainty {
    #[default]
    Nothing,
    FieldOfJdk,
    NearestField,
    /// The last field is in one object or class, and half of the samples hang from it.
    Root,
    /// Most of them do.
    Settled,
}

/// `samples` are indices of `nodes`.
pub fn of_samples(nodes: &[Node], samples: &[usize]) -> Holders {
    if samples.len() < MIN_SAMPLES {
        return Holders::default();
    }
    let above: Vec<_> = samples
        .iter()
        .map(|&it| references_above(nodes, it))
        .collect();
    let nearest_own = |found: &Vec<(u32, &Reference)>| {
        let (distance, own) = found.iter().find(|(_, it)| !it.is_of_jdk)?;
        Some((*distance, own.field.clone()?))
    };
    let nearest = agreed(above.iter().map(nearest_own), samples.len() / 3);
    let nearest = nearest.into_iter().max_by_key(|vote| vote.samples);

    // The samples of a class can belong to several fields, and only those of the commonest go on.
    let is_under = |found: &&Vec<_>| {
        (nearest.as_ref()).is_none_or(|it| nearest_own(found).is_some_and(|own| own.1 == it.choice))
    };
    let under: Vec<_> = above.iter().filter(is_under).collect();
    let least = if nearest.is_some() {
        under.len() / 2
    } else {
        under.len() / 4 * 3
    };
    let shared = agreed(under.iter().map(|found| found.iter().copied()), least);
    let of_program = shared.iter().filter(|vote| !vote.choice.is_of_jdk);
    let root = of_program.min_by_key(|vote| vote.distance);

    // Where the program has no such field, the JDK's tells at least what kind of collection it is.
    let of_jdk = || {
        let names = under.iter().map(|found| {
            (found.iter()).filter_map(|(distance, it)| Some((*distance, it.field.clone()?)))
        });
        let farthest = agreed(names, under.len() / 2).into_iter();
        farthest
            .max_by_key(|vote| vote.distance)
            .map(|vote| vote.choice)
    };
    let outermost: Option<Rc<str>> = match root {
        Some(root) => root.choice.field.clone(),
        None if nearest.is_none() => of_jdk(),
        None => None,
    };
    let certainty = match root {
        Some(root) if 4 * root.samples >= 3 * under.len() => Certainty::Settled,
        Some(_) => Certainty::Root,
        None if nearest.is_some() => Certainty::NearestField,
        None if outermost.is_some() => Certainty::FieldOfJdk,
        None => Certainty::Nothing,
    };
    let fields = nearest.map(|vote| vote.choice).into_iter().chain(outermost);
    let mut fields: Vec<_> = fields.map(|field| field.to_string()).collect();
    fields.dedup();
    Holders { fields, certainty }
}

/// The fields from which a node can be reached, nearest first, each with its distance.
fn references_above(nodes: &[Node], start: usize) -> Vec<(u32, &Reference)> {
    let (mut seen, mut ahead) = (HashSet::from([start]), VecDeque::from([(1, start)]));
    let mut found = Vec::new();
    while let Some((distance, index)) = ahead.pop_front() {
        let referrers = &nodes[index].referrers;
        // What many objects share is reachable from each of them, and held by none.
        let is_shared = referrers.iter().filter(|it| !it.is_of_jdk).count() >= SHARED_BY;
        for reference in referrers.iter().filter(|_| !is_shared || distance == 1) {
            found.extend(reference.field.is_some().then_some((distance, reference)));
            let next =
                (reference.from).filter(|&next| seen.len() < MAX_VISITS && seen.insert(next));
            ahead.extend(next.map(|next| (distance + 1, next)));
        }
    }
    found
}

struct Vote<T> {
    choice: T,
    samples: usize,
    /// On average.
    distance: u32,
}

/// The choices that more than `least` samples make. Each sample has its choices, nearest first.
fn agreed<T: Ord + Clone>(
    samples: impl Iterator<Item = impl IntoIterator<Item = (u32, T)>>,
    least: usize,
) -> Vec<Vote<T>> {
    let mut votes = BTreeMap::<T, (u32, u32)>::new();
    for choices in samples {
        let mut made = BTreeSet::new();
        for (distance, choice) in choices {
            if made.insert(choice.clone()) {
                let (count, sum) = votes.entry(choice).or_default();
                (*count, *sum) = (*count + 1, *sum + distance);
            }
        }
    }
    let votes = votes.into_iter().map(|(choice, (count, sum))| Vote {
        choice,
        samples: count as usize,
        distance: sum / count,
    });
    votes.filter(|vote| vote.samples > least).collect()
}
