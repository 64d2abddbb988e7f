//! What one transaction remembers, so that it does not ask or tell the database for every decision.
//!
//! No other writer runs meanwhile, so only the store's own writes can outdate it.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use laas_evidence::{Digest, Name};
use laas_gate::live::Amount;

use crate::tokenizer::Key;

/// The role and the context of each task's open review.
pub(super) type OpenReviews = HashMap<String, (String, Digest)>;

#[derive(Default)]
pub(super) struct Cache {
    /// The highest number that a task has had.
    pub last_task: Option<u64>,
    /// Each window's total: as it is stored, and as it is now.
    pub windows: HashMap<Key, (Amount, Amount)>,
    /// Under this pin, and at this time.
    pub reviews: Option<(Digest, Timestamp, OpenReviews)>,
    /// Keys that have no pending task, refusal, unknown effect or distrust.
    pub unused: HashSet<Key>,
    /// The action that was last found to have no pending task.
    pub not_pending: Option<Key>,
    /// Keys of which no unknown effect was due by this time.
    pub not_due: HashMap<Key, Timestamp>,
    /// What each actor's tool is held to.
    pub definitions: HashMap<(Name, Name), Option<Digest>>,
    /// While it is set, lookups by key are only listed here, and find nothing.
    pub wanted: Option<Vec<Key>>,
}
