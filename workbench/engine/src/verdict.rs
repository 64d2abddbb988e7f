//! The vocabulary that all results share.

use laas_counts::{Origin, OutsideCount};
use laas_evidence::{Document, EvidenceId, EvidenceKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The answer to a question, from best to worst.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Demonstrated.
    Pass,
    /// This data could not have demonstrated it, or hides the answer.
    Indeterminate,
    /// This data could have demonstrated it, and did not.
    Fail,
}

impl Verdict {
    /// The worst of several. Having no results is not a pass.
    pub fn worst(verdicts: impl IntoIterator<Item = Self>) -> Self {
        verdicts.into_iter().max().unwrap_or(Self::Indeterminate)
    }
}

laas_policy::shown_as_stored!(Verdict);

/// The rule that decided a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Disposition {
    /// The bound is within its limit.
    UpperCiBoundWithinTolerance,
    /// The bound is above its limit.
    UpperCiBoundExceedsTolerance,
    /// There are no rows.
    NoSamplesForCt,
    /// No sample can demonstrate a tolerance of zero.
    RequiresDeterministicOrHumanGate,
    /// Even a flawless result on this much data could not pass.
    InsufficientSampleSize,
    /// Missing labels or verdicts decide the outcome.
    UnresolvedRows,
    /// Clusters differ in size, and nobody has said how large one can be.
    ClusterSizeUndeclared,
    /// No measured method covers weights and clusters together.
    WeightsWithClusters,
    /// A weighted stratum has no rows, or a row has no stratum.
    StrataIncomplete,
    /// A party is always right or always wrong.
    PhiUndefined,
    /// The verifier did not attempt the cases by itself.
    RequiresIndependentRuns,
    /// The escape rate may have risen by more than the margin.
    DifferenceExceedsMargin,
    /// Cases that are in only one set decide the outcome.
    UnmatchedCases,
    /// The escape rate is shown to have risen, and no margin says by how much it may.
    RiseWithoutMargin,
    /// The escape rate has risen.
    DriftAlarm,
    /// Even the lower bound is above the tolerance.
    LowerBoundExceedsTolerance,
    /// More cases may yet demonstrate it.
    NotYetDemonstrated,
    /// The method needs independent cases.
    RequiresIndependentCases,
    /// Too few correct actions are shown to get through.
    ThroughputNotShown,
}

impl Disposition {
    /// The verdict that follows.
    pub fn verdict(self) -> Verdict {
        match self {
            Self::UpperCiBoundWithinTolerance => Verdict::Pass,
            Self::UpperCiBoundExceedsTolerance
            | Self::DifferenceExceedsMargin
            | Self::DriftAlarm
            | Self::ThroughputNotShown
            | Self::LowerBoundExceedsTolerance => Verdict::Fail,
            Self::NoSamplesForCt
            | Self::RequiresDeterministicOrHumanGate
            | Self::InsufficientSampleSize
            | Self::UnresolvedRows
            | Self::ClusterSizeUndeclared
            | Self::WeightsWithClusters
            | Self::StrataIncomplete
            | Self::PhiUndefined
            | Self::RequiresIndependentRuns
            | Self::UnmatchedCases
            | Self::RiseWithoutMargin
            | Self::NotYetDemonstrated
            | Self::RequiresIndependentCases => Verdict::Indeterminate,
        }
    }
}

laas_policy::shown_as_stored!(Disposition);

/// Something a reader should know that does not change the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Warning {
    /// A pass with nothing to catch.
    NoWrongCases,
    /// A pass with little to catch.
    FewWrongCases,
    /// A pass earned by blocking.
    BlocksNearlyEverything,
    /// A pass by a verifier that blocked nothing.
    PassesEverything,
    /// A pass by a verifier not shown to beat chance.
    NotInformative,
    /// A pass that the exact bound would not give.
    WilsonOnly,
    /// A pass at less than the standard's confidence.
    LowConfidence,
    /// A pass among several candidates, with no correction for choosing.
    SeveralCandidates,
    /// A slice is demonstrably worse than the tolerance.
    SliceExceedsTolerance,
    /// The error rates differ so much that phi could not have exceeded its limit.
    PhiLimitVacuous,
    /// Phi was measured by judging, which false rejections flatter.
    JudgingDesign,
    /// A comparison shows a rise that no margin was set to catch.
    Worse,
    /// The rows were counted by another engine, and never read here.
    CountedOutside,
    /// Some cases have the same input, and count once.
    CopiedInputs,
    /// An audit changed labels that nobody had disputed.
    LabelsOverruled,
    /// No registry signed an audit's design before its first label.
    DesignNotSigned,
    /// A pass on the labelled rows alone that escapes per committed action would not give.
    LabelledRowsOnly,
}

/// A result's explanation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "StoredNotes", into = "StoredNotes")]
pub struct Notes {
    reasons: Vec<String>,
    warned: Vec<(Warning, String)>,
}

/// A result's explanation. Each warning has its sentence among the notes.
#[derive(Serialize, Deserialize, JsonSchema)]
struct StoredNotes {
    /// Why the verdict is what it is and what would change it, then one note for each warning.
    notes: Vec<String>,
    /// The warnings, for programs.
    warnings: Vec<Warning>,
}

impl From<Notes> for StoredNotes {
    fn from(notes: Notes) -> Self {
        Self { notes: notes.sentences(), warnings: notes.warnings() }
    }
}

impl From<StoredNotes> for Notes {
    fn from(StoredNotes { mut notes, warnings }: StoredNotes) -> Self {
        let of_warnings = notes.split_off(notes.len().saturating_sub(warnings.len()));
        Self { reasons: notes, warned: warnings.into_iter().zip(of_warnings).collect() }
    }
}

impl Notes {
    pub(crate) fn say(&mut self, note: impl Into<String>) {
        self.reasons.push(note.into());
    }

    pub(crate) fn warn(&mut self, warning: Warning, note: impl Into<String>) {
        self.warned.push((warning, note.into()));
    }

    pub(crate) fn warn_if_counted_outside(&mut self, origin: &Origin) {
        if let Some(counted) = &origin.counted_by {
            self.warn(Warning::CountedOutside, counted_outside(counted));
        }
    }

    /// The notes that explain the verdict.
    pub fn reasons(&self) -> &[String] {
        &self.reasons
    }

    /// Each warning with its note.
    pub fn warned(&self) -> impl Iterator<Item = (Warning, &String)> {
        self.warned.iter().map(|(warning, note)| (*warning, note))
    }

    /// The warnings alone.
    pub fn warnings(&self) -> Vec<Warning> {
        self.warned().map(|(warning, _)| warning).collect()
    }

    /// The reasons, and then the warnings' notes.
    pub fn sentences(&self) -> Vec<String> {
        self.reasons.iter().chain(self.warned().map(|(_, note)| note)).cloned().collect()
    }
}

pub(crate) fn copied_inputs(distinct: u64) -> String {
    format!(
        "Some cases are copies: the set has {}. Equal inputs are one case, so it must also pass \
         with each input once.",
        crate::text::counted(distinct, "distinct input")
    )
}

pub(crate) fn counted_outside(counted: &OutsideCount) -> String {
    format!(
        "{counted}. No row was read here, so this rests on that query having been run as recorded."
    )
}

/// A result and the id that its content gives it.
#[derive(Clone, Debug, Serialize, derive_more::Deref)]
pub struct Cited<T> {
    /// The digest of every other field.
    pub evidence_id: EvidenceId,
    /// The result.
    #[serde(flatten)]
    #[deref]
    pub content: T,
}

impl<T: Serialize> Cited<T> {
    pub(crate) fn new(kind: EvidenceKind, content: T) -> Self {
        Self { evidence_id: Document::new(kind, &content).id(), content }
    }

    /// The result as it is stored.
    pub fn document(&self) -> Document {
        Document::new(self.evidence_id.kind, &self.content)
    }
}
