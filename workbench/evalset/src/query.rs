//! What to read from an eval set.

use laas_counts::Selection;
pub use laas_counts::normalize_name;
use laas_policy::Tier;

/// The names of an eval set's columns.
#[expect(missing_docs, reason = "docs/eval-sets.md describes the columns")]
pub mod column {
    pub const ACTION_ID: &str = "action_id";
    pub const GROUND_TRUTH: &str = "ground_truth";
    pub const VERDICT: &str = "verifier_verdict";
    pub const VERIFIER_TRUTH: &str = "verifier_truth";
    pub const CT: &str = "ct";
    pub const VERIFIER_ID: &str = "verifier_id";
    /// The verifier that a JSON file names beside its rows.
    pub const STATED_VERIFIER: &str = "file.verifier_id";
    pub const ACTOR_ID: &str = "actor_id";
    pub const CLUSTER: &str = "cluster";
    pub const EPOCH: &str = "epoch";
    pub const STRATUM: &str = "stratum";
    pub const SCORE: &str = "score";
    pub const INPUT: &str = "input";
    pub const ERROR: &str = "error";
    pub const VERIFIER_VERSION: &str = "verifier_version";

    /// The columns that the scan reads by name.
    pub const ALL: [&str; 11] = [
        ACTION_ID,
        VERIFIER_ID,
        ACTOR_ID,
        EPOCH,
        CT,
        CLUSTER,
        STRATUM,
        GROUND_TRUTH,
        VERDICT,
        VERIFIER_TRUTH,
        SCORE,
    ];
}

/// A filter with this value selects the rows that have any value in its column.
pub const ANY_VALUE: &str = "*";

/// Which of the verifier's outputs a job is about.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reading {
    /// Its verdicts, by tier.
    #[default]
    Verdicts,
    /// The same, on rows that need have no labels. Their inputs are not compared.
    Pool,
    /// Its verdicts, all tiers together.
    PooledVerdicts,
    /// Its own attempts, its verdicts or both, all tiers together.
    Attempts,
    /// Its scores, in place of verdicts.
    Scores,
    /// Its verdicts, its scores or both, as the set has them.
    Outputs,
    /// Its verdicts, with this column of times or numbers to put them in order.
    VerdictsOrderedBy(String),
    /// Nothing that it gave: only the labels, by tier.
    Labels,
    /// Only this column of times or numbers, all tiers together.
    Times(String),
}

/// What to count.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Which outputs.
    pub reading: Reading,
    /// Which rows. The others are still checked for bad labels and repeated ids.
    pub selection: Selection,
    /// Only this tier's rows, if the set has tiers.
    pub tier: Option<Tier>,
    /// Columns to slice by, each on its own.
    pub slice_by: Vec<String>,
    /// How many cases to list for each concern, verifier and tier.
    pub listed: usize,
}
