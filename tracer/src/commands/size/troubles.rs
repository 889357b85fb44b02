//! The signs that a workload may need more than its peak shows. Any of them forbids a lower size.

#[derive(Clone, Copy)]
pub enum Trouble {
    Stalled,
    /// A process failed for memory that it did not get, and that the peak therefore lacks.
    Refused,
    FullHeap,
    /// Any other warning.
    Warned,
    /// A SIGKILL of which nothing tells whether it was for memory.
    MaybeKilled,
    /// An event names only the pod, and its limit is that of another container.
    InItsPod,
    /// A run may have failed.
    UnknownEnding,
    EventsMissing,
}

const SENTENCES: [(Trouble, &str); 8] = [
    (Trouble::Stalled, "It stalled."),
    (Trouble::Refused, "It was refused memory."),
    (Trouble::FullHeap, "It failed at its own heap limit."),
    (Trouble::Warned, "It had a warning."),
    (
        Trouble::MaybeKilled,
        "It had a SIGKILL that may have been for memory.",
    ),
    (Trouble::InItsPod, "Some container of its pod had trouble."),
    (
        Trouble::UnknownEnding,
        "How some run ended is not on record.",
    ),
    (
        Trouble::EventsMissing,
        "Events are missing that may have been about it.",
    ),
];

/// One bit for each.
#[derive(Clone, Copy, Default)]
pub struct Troubles(u8);

impl Troubles {
    pub fn add(&mut self, trouble: Trouble) {
        self.0 |= 1 << trouble as u8;
    }

    pub fn add_all(&mut self, other: Self) {
        self.0 |= other.0;
    }

    pub fn has(self, trouble: Trouble) -> bool {
        self.0 >> trouble as u8 & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn sentences(self) -> impl Iterator<Item = &'static str> {
        (SENTENCES.into_iter())
            .filter_map(move |(trouble, sentence)| self.has(trouble).then_some(sentence))
    }
}
