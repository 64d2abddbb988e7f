//! Attempts to qualify a verifier.

use std::collections::BTreeMap;

use jiff::Timestamp;
use laas_counts::ListedCase;
use laas_engine::Cited;
use laas_engine::backtest::Backtest;
use laas_engine::qualify::{Claim, Qualification};
use laas_evidence::Section;
use laas_policy::Tier;
use laas_registry::{Judged, KeyState, Remark, Review, Standing};
use serde::Serialize;

use crate::Status;
use crate::analysis::{Compared, Results};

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

/// What a report on an attempt was made from, and so what it can know.
pub enum Seen {
    /// The attempt has just been made.
    AsRecorded,
    /// The workspace, with how its plan and files stand now, if they still describe this version.
    InWorkspace(Option<Box<Status>>),
    /// An export, which knows nothing of later events or of any file.
    InExport {
        /// Its name.
        file: String,
        /// The time of the last event that it carries.
        last_event: Timestamp,
    },
}

/// One attempt to qualify, as the registry holds it at some time.
pub struct Attempt {
    /// Its dossier and evidence.
    pub evidence: Qualification,
    /// Its entry in the log.
    pub judged: Judged,
    /// Who signed that.
    pub signer: Option<KeyState>,
    /// The reason that they gave.
    pub reason: Option<String>,
    /// The time that the next three are true of.
    pub at: Timestamp,
    /// How many events the log had. An export may lack later ones.
    pub events: u64,
    /// What its own grant still allows, or why it allows nothing.
    pub holds: Result<Tier, Standing>,
    /// What the best of this version's attempts allows.
    pub version_holds: Option<Tier>,
    /// What the record holds against it, though it stands.
    pub doubt: Option<String>,
    /// The conditions on which its other passes that hold were signed.
    pub other_conditions: Vec<String>,
    /// What else is known of it.
    pub seen: Seen,
    /// Who revoked it or brought its expiry forward, and why.
    pub ending: Option<Remark>,
    /// Its findings and sign-offs.
    pub review: Review,
    /// The attempts before it in the same role, by any version, oldest first.
    pub earlier: Vec<(Judged, Vec<Cited<Backtest>>)>,
    /// The dependencies that differ from those of the last of them.
    pub changed: Vec<String>,
    /// Case by case against the last pass. Only the run that made the attempt knows it.
    pub comparison: Option<Results<Compared>>,
    /// Each section's first cases that are worth looking up. The same goes for these.
    pub listed: BTreeMap<Section, Vec<ListedCase>>,
}
