//! The review of a qualification.

use jiff::Timestamp;
use laas_engine::Verdict;
use laas_evidence::{EvidenceId, Name};
use laas_registry::{Review, Scope, Standing};
use serde::Serialize;

use crate::State;

/// One dossier, with its findings and sign-offs.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/review.md describes the fields")]
pub struct Reviewed {
    pub verifier: String,
    pub actor_id: Name,
    pub claim_class: Name,
    pub scope: Scope,
    pub dossier_id: EvidenceId,
    pub author: String,
    pub standing: Standing,
    pub state: Option<State>,
    pub changed: Vec<String>,
    pub doubt: Option<String>,
    #[serde(flatten)]
    pub review: Review,
}

impl Reviewed {
    /// Whether the record or the workspace has put what was reviewed in doubt.
    pub fn is_in_doubt(&self) -> bool {
        !self.changed.is_empty() || self.doubt.is_some() || self.state == Some(State::Unknown)
    }

    /// A pass once it is in force, unchanged and signed, with no finding open.
    pub fn verdict(&self, at: Timestamp) -> Verdict {
        let review = &self.review;
        match self.standing {
            _ if review.open().any(|finding| finding.suspends(at)) => Verdict::Fail,
            _ if self.is_in_doubt() => Verdict::Indeterminate,
            Standing::Current if review.signed().count() > 0 && review.open().count() == 0 => {
                Verdict::Pass
            }
            _ => Verdict::Indeterminate,
        }
    }
}
