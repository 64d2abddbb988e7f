//! What is fixed before any label, and what is put in afterwards. Neither holds an id.

use laas_counts::{Answer, Origin};
use laas_evidence::{Document, EvidenceId, EvidenceKind};
use laas_policy::Tier;
use laas_stats::Rate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backtest::ByVerdict;
use crate::measure::is_default;
use crate::qualify::Level;

/// The name and version of a design's format.
pub const SCHEMA: &str = "laas.audit_design/v1";

/// An audit as it was started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "docs/auditing.md describes the fields")]
pub struct Design {
    pub schema: String,
    pub name: String,
    pub started_at: String,
    pub verifier_id: String,
    pub verifier_version: Option<String>,
    pub actor_id: Option<String>,
    pub claim_class: Option<String>,
    pub ct: Tier,
    pub residual_tolerance: Rate,
    #[serde(flatten)]
    pub origin: Origin,
    /// Whether the pool has a `ct` column, so that the audit speaks for its own tier alone.
    pub has_tiers: bool,
    /// The pool's selected rows.
    pub pool: ByVerdict,
    pub seed: u64,
    /// About how many of them are drawn, at most.
    pub reach: u64,
    pub terms: Terms,
    pub labellers: u32,
    pub seeded_faults: u32,
    /// The earlier audits that failed, and whose actions its pool repeats.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<EvidenceId>,
    /// Whether a registry signed it before any sheet was handed out.
    pub signed_first: bool,
}

impl Design {
    /// Its verifier. Where the pool names none, `verifier_id` is empty, and it may be anyone's.
    pub fn verifier(&self) -> Option<&str> {
        Some(&*self.verifier_id).filter(|id| !id.is_empty())
    }

    /// The design as it is stored.
    pub fn document(&self) -> Document {
        Document::new(EvidenceKind::Audit, self)
    }
}

/// What may be changed along the way, since the bound holds at any stopping time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Terms {
    /// The most actions to hand out, of every kind.
    pub budget: Option<u64>,
    /// Which try it is, and among how many candidates.
    #[serde(flatten)]
    pub level: Level,
}

/// A row of the pool, in the order of the draw.
#[derive(Clone, Copy, Debug)]
pub struct Drawn {
    /// What the verifier said.
    pub answer: Answer,
    /// Higher is riskier. A row with no score has the highest.
    pub risk: f64,
    /// It gets a label if this is below its chance of one.
    pub coin: f64,
    /// Whether an earlier row had the same input.
    pub is_copy: bool,
}

/// One labeller's labels. Actions are numbered from 0, in the order in which they were chosen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Labels {
    /// The labeller's number. Nothing, for labels that settle and so replace all others.
    pub labeller: Option<u32>,
    /// The actions that are correct.
    pub correct: Vec<u32>,
    /// Those that are wrong.
    pub wrong: Vec<u32>,
}

/// What one command added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Step {
    /// New labels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<Labels>,
    /// Whether the open sheet is to wait no longer.
    #[serde(skip_serializing_if = "is_default")]
    pub closes: bool,
    /// New terms.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms: Option<Terms>,
}
