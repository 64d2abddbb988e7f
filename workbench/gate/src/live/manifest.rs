//! What an actor runs with, by digest.

use std::collections::BTreeMap;

use laas_evidence::{Digest, EvidenceId, Name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a proxy says of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunParts {
    /// The model's name.
    pub model: Option<Name>,
    /// The digest of its system prompt.
    pub prompt: Option<Digest>,
    /// The digest of each tool's description and schemas.
    pub tools: BTreeMap<Name, Digest>,
}

/// All that is in force for a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    /// The actor.
    pub actor: Name,
    /// The signed rules.
    pub rules: EvidenceId,
    /// What its proxy said.
    pub run: RunParts,
}

impl Manifest {
    /// The dependency of an actor, and so the end of the fact's name, that holds its digest.
    pub const DEPENDENCY: &str = "run_manifest";

    /// What receipts name it by.
    pub fn digest(&self) -> Digest {
        Digest::of_json(self)
    }

    pub(crate) fn fact_of(actor: &Name) -> String {
        format!("{actor}.{}", Self::DEPENDENCY)
    }
}
