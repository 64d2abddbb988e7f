//! The reasons that a dossier gives.

use laas_evidence::Section;
use laas_policy::Tier;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Verdict;

/// What a finding does to the tiers that it applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Nothing.
    Warning,
    /// They are not earned, and more or better data may earn them.
    Indeterminate,
    /// They are not earned.
    Fail,
    /// They are not earned, and are barred until a validator withdraws the failure.
    ShownFailure,
}

impl Effect {
    /// The verdict that it forces, if it forces one.
    pub fn verdict(self) -> Option<Verdict> {
        match self {
            Self::Warning => None,
            Self::Indeterminate => Some(Verdict::Indeterminate),
            Self::Fail | Self::ShownFailure => Some(Verdict::Fail),
        }
    }
}

/// What was found. `docs/qualification.md` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "docs/qualification.md describes the codes")]
pub enum Code {
    EscapeRateShownTooHigh,
    CorrelationShownTooHigh,
    KnownBadPassed,
    ExactCheckEscaped,
    NotDeterministic,
    EscapeRateNotDemonstrated,
    CorrelationNotDemonstrated,
    NotInformative,
    SameLineage,
    VerifierIsActor,
    ModelAtApprovalTier,
    KnownBadUndecided,
    ControlsRejected,
    ExactCheckAbstained,
    NotExact,
    FalseBlocksNotWithinLimit,
    EscalationsNotWithinLimit,
    RegressionNotWithinLimit,
    EscapesDropped,
    MemberRevoked,
    LabelledByVerifier,
    TunedOnTheseCases,
    Barred,

    SectionMissing,
    BacktestIndeterminate,
    IndependenceIndeterminate,
    TooFewWrongCases,
    UnresolvedRows,
    CategoryUncovered,
    TooFewControls,
    NotRepeated,
    TuningCasesUnknown,
    VerdictsNotFresh,
    PropertyNotStated,
    DependenceDropped,
    UnselectedRowsFail,
    ReliesOnHigherTier,
    TighterLevel,
    ChosenOnOtherCases,
    NoDependencies,
    Caution,
}

impl Code {
    fn effect(self) -> Effect {
        use Code::*;
        match self {
            EscapeRateShownTooHigh
            | CorrelationShownTooHigh
            | KnownBadPassed
            | ExactCheckEscaped
            | NotDeterministic => Effect::ShownFailure,
            EscapeRateNotDemonstrated
            | CorrelationNotDemonstrated
            | NotInformative
            | SameLineage
            | VerifierIsActor
            | ModelAtApprovalTier
            | KnownBadUndecided
            | ControlsRejected
            | ExactCheckAbstained
            | NotExact
            | FalseBlocksNotWithinLimit
            | EscalationsNotWithinLimit
            | RegressionNotWithinLimit
            | EscapesDropped
            | MemberRevoked
            | LabelledByVerifier
            | TunedOnTheseCases
            | Barred => Effect::Fail,
            SectionMissing
            | BacktestIndeterminate
            | IndependenceIndeterminate
            | TooFewWrongCases
            | UnresolvedRows
            | CategoryUncovered
            | TooFewControls
            | NotRepeated
            | TuningCasesUnknown
            | VerdictsNotFresh
            | PropertyNotStated
            | DependenceDropped
            | UnselectedRowsFail => Effect::Indeterminate,
            ReliesOnHigherTier | TighterLevel | ChosenOnOtherCases | NoDependencies | Caution => {
                Effect::Warning
            }
        }
    }
}

laas_policy::shown_as_stored!(Code);

/// One reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// What was found.
    pub code: Code,
    /// What it does.
    pub effect: Effect,
    /// The lowest tier that it applies to. It applies to all above as well.
    pub from_ct: Tier,
    /// The data that it is about.
    pub section: Option<Section>,
    /// The same in plain words, with what would change it.
    pub message: String,
}

impl Finding {
    /// A finding that applies to every tier.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            effect: code.effect(),
            from_ct: Tier::CT2,
            section: None,
            message: message.into(),
        }
    }

    /// Spares the tiers below this one.
    #[must_use]
    pub fn from(self, tier: Tier) -> Self {
        Self { from_ct: tier.max(Tier::CT2), ..self }
    }

    /// The same, as one section's.
    #[must_use]
    pub fn about(self, section: Section) -> Self {
        Self { section: Some(section), ..self }
    }
}
