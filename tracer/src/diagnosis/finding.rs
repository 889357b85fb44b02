//! What the rules have found so far.

use crate::event::{Advice, Cause, Diagnosis, Evidence};

/// A diagnosis in the making.
pub struct Finding {
    pub cause: Cause,
    /// How the summary ends: ` after growing for 14 min`.
    pub clause: String,
    /// The whole summary, where the usual one would be untrue.
    pub summary: Option<String>,
    pub evidence: Vec<Evidence>,
    pub advice: Vec<Advice>,
}

impl Finding {
    pub fn new(cause: Cause, ending: impl Into<String>) -> Self {
        Self {
            cause,
            clause: ending.into(),
            summary: None,
            evidence: Vec::new(),
            advice: Vec::new(),
        }
    }

    pub fn into_diagnosis(self, summary: String) -> Diagnosis {
        Diagnosis {
            cause: self.cause,
            summary,
            evidence: self.evidence,
            advice: self.advice,
        }
    }

    pub fn advises(&self, kind: &str) -> bool {
        self.advice.iter().any(|advice| advice.kind == kind)
    }

    pub fn observe(&mut self, kind: &str, text: impl Into<String>) {
        self.evidence.push(Evidence {
            kind: kind.into(),
            text: text.into(),
        });
    }

    pub fn advise(&mut self, kind: &str, text: impl Into<String>) {
        self.advice.push(Advice::new(kind, text));
    }

    /// For what must be changed before any size can help.
    pub fn advise_first(&mut self, kind: &str, text: impl Into<String>) {
        self.advice.insert(0, Advice::new(kind, text));
    }
}
