//! The record of an attempt to qualify.

use std::collections::BTreeMap;

use laas_counts::Scope;
use laas_evidence::{Basis, Document, EvidenceId, Section};
use laas_policy::{Criteria, Tier};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Claim, Finding, Level, Offered, Performance, Provenance, TierResult, Treatment};
use crate::backtest::{self, Backtest};
use crate::independence::Independence;
use crate::negative::NegativeSuite;
use crate::{Cited, EscapeRate, Verdict};

/// The name and version of this evidence's format.
pub const SCHEMA: &str = "laas.qualification_dossier/v1";

/// Which escape rate the backtest was decided on, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DecidingRate {
    /// The rate.
    pub rate: EscapeRate,
    /// What the plan said, or did not say, that chose it.
    pub reason: String,
}

impl DecidingRate {
    pub(super) fn of(Offered { settings, provenance, .. }: &Offered<backtest::Settings>) -> Self {
        let reason = match settings.decided_on {
            EscapeRate::EscapesPerCommit
                if provenance.holdout.values().any(|value| value == Scope::ANY) =>
            {
                "Only the rows that have a label count, and blocked actions are often labelled \
                 more than passed ones. That would flatter the standard's rate."
            }
            EscapeRate::EscapesPerCommit => {
                "The plan does not say how the rows were drawn, and extra blocked rows would \
                 flatter the standard's rate. If they are all of the traffic or a random sample \
                 of it, declare `sampling = \"random\"`."
            }
            _ if provenance.audit.is_some() => "An audit drew the rows, each with a known chance.",
            _ if settings.weights.is_some() => "The plan gives each stratum's share of production.",
            _ => {
                "The plan declares that the rows were drawn without regard to verdicts or outcomes."
            }
        };
        Self { rate: settings.decided_on, reason: reason.to_owned() }
    }
}

/// The record of one attempt to qualify.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct Dossier {
    pub schema: String,
    pub verdict: Verdict,
    pub ct_ceiling: Option<Tier>,
    pub independence_basis: Option<Basis>,
    pub barred_from_ct: Option<Tier>,
    #[serde(flatten)]
    pub claim: Claim,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided_on: Option<DecidingRate>,
    pub tiers: Vec<TierResult>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub performance: Vec<Performance>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub section_levels: BTreeMap<Section, Level>,
    pub independence_id: Option<EvidenceId>,
    pub negative_suite_id: Option<EvidenceId>,
    pub provenance: BTreeMap<Section, Provenance>,
    pub findings: Vec<Finding>,
    pub bundle_id: String,
    pub criteria: Criteria,
}

impl Dossier {
    /// Which rules it was held to. A stored dossier may have earned a tier with no bound and no
    /// stated property.
    pub fn treatment(&self) -> Treatment {
        let unbounded = self.tiers.iter().all(|tier| tier.residual_error_bound.is_none());
        match self.claim.treatment() {
            Treatment::SampledCheck if self.ct_ceiling.is_some() && unbounded => {
                Treatment::ExactCheck
            }
            treatment => treatment,
        }
    }
}

/// A dossier and the evidence that it cites.
pub struct Qualification {
    /// The dossier.
    pub dossier: Cited<Dossier>,
    /// One for each tier that has a tolerance.
    pub backtests: Vec<Cited<Backtest>>,
    /// The independence check, if one was offered.
    pub independence: Option<Cited<Independence>>,
    /// The negative suite, if one was offered.
    pub negative_suite: Option<Cited<NegativeSuite>>,
}

impl Qualification {
    /// Everything to be stored, the dossier first.
    pub fn documents(&self) -> Vec<Document> {
        let mut documents = vec![self.dossier.document()];
        documents.extend(self.backtests.iter().map(Cited::document));
        documents.extend(self.independence.iter().map(Cited::document));
        documents.extend(self.negative_suite.iter().map(Cited::document));
        documents
    }
}
