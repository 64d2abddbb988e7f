//! What a plan claims, and what is offered for it.

use std::collections::BTreeMap;

use laas_counts::{Counts, Scope};
use laas_evidence::{Actor, EvidenceId, Name, Section, Verifier};
use laas_policy::{Tier, VerifierKind};
use laas_stats::Rate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Finding, LastPass, Level, Statements, Treatment};
use crate::measure::is_default;
use crate::{backtest, independence, negative};

/// A plan's acceptance criteria. Each is held against an upper bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Acceptance {
    /// The share of correct actions that may be blocked.
    pub max_false_block_rate: Option<Rate>,
    /// The share of actions that may get neither `pass` nor `fail`.
    pub max_escalation_rate: Option<Rate>,
    /// How far a rate may have risen since the last pass.
    pub max_regression: Option<Rate>,
}

/// What a plan asks to have granted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    /// The verifier.
    pub verifier: Verifier,
    /// The actor whose actions it is to gate.
    pub actor: Actor,
    /// The kind of claim that it checks.
    pub claim_class: Name,
    /// The actions that it speaks for.
    #[serde(default, skip_serializing_if = "Scope::is_unlimited")]
    pub scope: Scope,
    /// The property that a deterministic check decides exactly.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decides: Option<String>,
    /// The plan's own limits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub acceptance: Acceptance,
    /// The tier sought. Higher ones are only reported.
    pub target_ct: Tier,
    /// How long verdicts stay good.
    pub valid_for_days: u32,
    /// What a person says of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<Statements>,
}

impl Claim {
    /// Which rules it is to be held to.
    pub fn treatment(&self) -> Treatment {
        match self.verifier.whole.kind {
            VerifierKind::Deterministic if self.decides.is_some() => Treatment::ExactCheck,
            VerifierKind::Deterministic => Treatment::SampledCheck,
            VerifierKind::Model => Treatment::Model,
            VerifierKind::Human => Treatment::Human,
        }
    }
}

/// What the plan says of a section's data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Provenance {
    /// Who or what labelled it.
    pub labelled_by: Option<String>,
    /// What its files are called, from the plan's folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// When the verdicts were obtained, where that is known.
    pub rerun_at: Option<String>,
    /// Whether a run's stamp says whose verdicts they are. If not, only the plan does.
    pub observed: bool,
    /// The values that picked its rows without limiting the scope.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub holdout: BTreeMap<String, String>,
    /// The audit that drew and labelled its rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audit: Option<String>,
    /// The model that the verifier's endpoint named in its replies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The same for each member that was run by itself.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub member_models: BTreeMap<String, String>,
}

/// One section's data.
pub struct Offered<Settings> {
    /// The plan's verifier and actor only.
    pub counts: Counts,
    /// How to judge it.
    pub settings: Settings,
    /// What the plan says of it.
    pub provenance: Provenance,
    /// What the registry holds against it.
    pub objections: Vec<Finding>,
    /// Whether the verdicts were given by another version of either party, and so cannot show
    /// that this one fails.
    pub foreign: bool,
}

impl Offered<()> {
    /// Adds the settings.
    pub fn with<Settings>(self, settings: Settings) -> Offered<Settings> {
        let Self { counts, provenance, objections, foreign, settings: () } = self;
        Offered { counts, settings, provenance, objections, foreign }
    }
}

/// Everything that a qualification is judged on.
pub struct Application {
    /// What is asked.
    pub claim: Claim,
    /// The backtest. Its level is replaced tier by tier.
    pub backtest: Option<Offered<backtest::Settings>>,
    /// The audit that the backtest's rows were labelled in. Its bound then decides.
    pub audit: Option<crate::audit::Audit>,
    /// What a search certified, if it chose its cut on the backtest's rows. Their own bound is
    /// flattered by that choice.
    pub certified_bound: Option<f64>,
    /// The independence run.
    pub independence: Option<Offered<independence::Settings>>,
    /// The negative suite.
    pub negative_suite: Option<Offered<negative::Settings>>,
    /// The fewest distinct wrong cases in a backtest.
    pub min_wrong_cases: u64,
    /// Which try the backtest is at each tier, and among how many candidates.
    pub levels: BTreeMap<Tier, Level>,
    /// The same for the other sections, where it is not the first try of the only candidate.
    pub section_levels: BTreeMap<Section, Level>,
    /// What the backtest is compared with.
    pub last_pass: Option<LastPass>,
    /// What the registry holds against the verifier, whatever its data.
    pub objections: Vec<Finding>,
    /// Earlier shown failures that still stand: the tier barred, and the dossier that shows it.
    pub bars: Vec<(Tier, EvidenceId)>,
}

impl Application {
    pub(super) fn level(&self, tier: Tier) -> Level {
        self.levels.get(&tier).copied().unwrap_or(Level::FIRST)
    }
}
