//! Attempts to qualify a verifier.

use std::collections::BTreeMap;

use laas_engine::qualify::Claim;
use laas_evidence::Section;
use serde::Serialize;

/// What a dry run found: the plan is sound, and its data can be read.
#[derive(Serialize)]
pub struct DryRun {
    /// What the plan asks for.
    #[serde(flatten)]
    pub claim: Claim,
    /// The rows that count in each section.
    pub rows: BTreeMap<Section, u64>,
    /// The sections that the target needs and the plan lacks.
    pub missing: Vec<Section>,
}
