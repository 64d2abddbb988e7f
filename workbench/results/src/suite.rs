//! What building and checking a negative suite gives.
#![expect(missing_docs, reason = "docs/suite.md describes the fields")]

use laas_engine::Verdict;
use laas_engine::negative::{MIN_CONTROLS, MIN_PER_CATEGORY};
use serde::Serialize;

/// What came of one fault or harmless change.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Made {
    pub name: String,
    pub cases: u64,
    pub did_not_apply: u64,
    pub changed_nothing: u64,
    pub copies: u64,
}

/// A suite that was written.
#[derive(Clone, Debug, Serialize)]
pub struct Built {
    pub file: String,
    pub seed: u64,
    pub good_cases: u64,
    pub passed_over: u64,
    pub kept: u64,
    pub faults: Vec<Made>,
    pub controls: Vec<Made>,
}

impl Built {
    /// The faults that have too few cases to be covered.
    pub fn thin(&self) -> impl Iterator<Item = &Made> {
        self.faults.iter().filter(|made| made.cases < MIN_PER_CATEGORY)
    }

    /// Whether it has fewer controls than a suite needs.
    pub fn lacks_controls(&self) -> bool {
        self.controls.iter().map(|made| made.cases).sum::<u64>() < MIN_CONTROLS
    }

    /// Whether it is large enough for a verifier to pass.
    pub fn verdict(&self) -> Verdict {
        let is_enough = self.thin().count() == 0 && !self.lacks_controls();
        if is_enough { Verdict::Pass } else { Verdict::Indeterminate }
    }
}

/// The real escapes that joined a suite.
#[derive(Clone, Debug, Serialize)]
pub struct Added {
    pub file: String,
    pub escapes: u64,
    pub added: u64,
    pub replaced: u64,
    pub total: u64,
}

/// What a person made of one category's cases.
#[derive(Clone, Debug, Serialize)]
pub struct Checked {
    pub name: String,
    pub labelled: u64,
    pub blank: u64,
    pub disputed: Vec<String>,
}

impl Checked {
    /// Before any label.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), labelled: 0, blank: 0, disputed: Vec::new() }
    }

    /// A pass when it has all its labels, and they agree with the suite's.
    pub fn verdict(&self) -> Verdict {
        match self.labelled {
            _ if !self.disputed.is_empty() => Verdict::Fail,
            0 => Verdict::Indeterminate,
            _ if self.blank > 0 => Verdict::Indeterminate,
            _ => Verdict::Pass,
        }
    }
}
