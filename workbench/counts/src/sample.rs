//! An eval set, reduced to counts.

use std::collections::BTreeMap;

use derive_more::{AddAssign, Mul};
use laas_evidence::Digest;
use laas_policy::Tier;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{OutsideCount, Scorecard, Split, Tally, Truth};

/// Which rows of a set were counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    /// Only this verifier's rows. With `all_of`, or no `verifier_id` column, it names the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verifier: Option<String>,
    /// These verifiers' rows, joined into one check that passes when all of them do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub all_of: Vec<String>,
    /// Only this actor's rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actor: Option<String>,
    /// Only rows that have each of these values in these columns.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", rename = "where")]
    pub filters: BTreeMap<String, String>,
    /// How the rows of `all_of` are joined, if not as a stack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scorecard: Option<Box<Scorecard>>,
    /// With a scorecard, only the cases that this did not learn from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<Split>,
}

impl Selection {
    /// The same rows of a scorecard's members, joined by it.
    #[must_use]
    pub fn joined_by(self, card: Scorecard, split: Option<Split>) -> Self {
        Self { all_of: card.ids(), scorecard: Some(Box::new(card)), split, ..self }
    }

    /// The same rows of one verifier, or of a stack of several.
    #[must_use]
    pub fn of_only(self, mut ids: Vec<String>) -> Self {
        let verifier = if ids.len() == 1 { ids.pop() } else { None };
        Self { verifier, all_of: ids, scorecard: None, split: None, ..self }
    }
}

/// Distinct cases, where a case is one actor's `action_id` however often it was repeated.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, AddAssign, Mul,
)]
pub struct CaseCounts {
    /// All of them.
    pub total: u64,
    /// Those labelled wrong in some epoch.
    pub wrong: u64,
    /// Those labelled correct in some epoch.
    pub correct: u64,
    /// Those with a verdict in two epochs or more.
    pub repeated: u64,
    /// Those of the repeated ones whose verdict changed.
    pub flipped: u64,
}

/// The rows behind one bound.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    /// All rows.
    pub tally: Tally,
    /// Their distinct cases.
    pub cases: CaseCounts,
    /// Each kind of cluster with its number of copies, sorted. Empty when every row stands alone.
    pub clusters: Vec<(Tally, u64)>,
}

impl Sample {
    /// Rows that are each a case of their own.
    pub fn independent(tally: Tally) -> Self {
        let labelled = |truth: Truth| tally.count(|cell| cell.truth == truth);
        let (wrong, correct) = (labelled(Truth::Wrong), labelled(Truth::Correct));
        let cases = CaseCounts { total: tally.rows(), wrong, correct, ..CaseCounts::default() };
        Self { tally, cases, clusters: Vec::new() }
    }
}

/// The rows that share a value in one column.
#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    /// The column.
    pub column: String,
    /// The value, or nothing where it is missing.
    pub value: Option<String>,
    /// The rows.
    pub sample: Sample,
}

/// Cases on which a stack's members all gave a verdict, by which of them passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackPattern {
    /// Whether the action was wrong.
    pub wrong: bool,
    /// Bit i is set when member i passed it.
    pub passed: u32,
    /// How many such cases there are.
    pub rows: u64,
}

/// One verifier's rows at one tier.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VerifierCounts {
    /// Nothing when the set does not name its verifier.
    pub verifier: Option<String>,
    /// Nothing when the set has no tiers, or they were pooled.
    pub tier: Option<Tier>,
    /// The rows.
    pub sample: Sample,
    /// The same rows, once over for each column that was sliced by.
    pub slices: Vec<Slice>,
    /// Empty unless the verifier is a stack.
    pub stack: Vec<StackPattern>,
    /// The same with one case for each distinct input, where some inputs were seen to be copies.
    pub without_copies: Option<Box<VerifierCounts>>,
}

/// Where counts came from: enough to make them again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    /// The digest of the bytes that were counted or, with `counted_by`, of the count table's lines.
    pub dataset_sha256: Digest,
    /// Which rows were counted.
    pub selection: Selection,
    /// How the file's columns and values were mapped, as TOML, if they were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mapping: Option<String>,
    /// The engine that counted the rows, if `laas` did not read them itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counted_by: Option<Box<OutsideCount>>,
}

/// All that the engine learns from an eval set.
#[derive(Clone, Debug, PartialEq)]
pub struct Counts {
    /// Where they came from.
    pub origin: Origin,
    /// How many verifiers the set holds, selected or not.
    pub verifiers_in_set: u64,
    /// The selected verifiers, including any with no rows at the selected tier.
    pub verifiers: Vec<Option<String>>,
    /// Whether the counts are split by a `ct` column.
    pub has_tiers: bool,
    /// Whether verdicts were read.
    pub has_verdicts: bool,
    /// Whether a `verifier_truth` column was read.
    pub has_own_truth: bool,
    /// Sorted by verifier, then tier.
    pub groups: Vec<VerifierCounts>,
    /// Empty unless cases were asked for.
    pub listed: Vec<crate::ListedCase>,
}

impl Counts {
    /// A verifier's rows for a tier. Without tiers, all its rows stand for every tier.
    pub fn at(&self, verifier: Option<&str>, tier: Tier) -> Option<&VerifierCounts> {
        self.find((verifier, self.has_tiers.then_some(tier)))
    }

    /// A verifier's rows, in counts that are not split by tier.
    pub fn pooled(&self, verifier: Option<&str>) -> Option<&VerifierCounts> {
        self.find((verifier, None))
    }

    fn find(&self, wanted: (Option<&str>, Option<Tier>)) -> Option<&VerifierCounts> {
        let at = self.groups.binary_search_by(|g| (g.verifier.as_deref(), g.tier).cmp(&wanted));
        self.groups.get(at.ok()?)
    }
}
