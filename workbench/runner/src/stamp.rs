//! The stamp in a run's results, which says who gave their verdicts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use jiff::Timestamp;
use laas_evidence::{Dependency, Digest};
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use serde::{Deserialize, Serialize};

use crate::RunError;

const PLANNED: &str = "laas.run.v1";
const UNPLANNED: &str = "laas.run.unplanned.v1";

/// Whose verdicts a file holds. It guards against mix-ups; it is not a signature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// Who was asked.
    #[serde(flatten)]
    pub asked: Asked,
    /// When the oldest verdict was given.
    pub ran_at: Timestamp,
    /// The model that the verifier's endpoint named in its replies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The same for the members of a stack that was run as one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub member_models: BTreeMap<String, String>,
    /// The same for the actor, where it attempted the cases too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actor_model: Option<String>,
    /// Another model that answered some cases, which therefore have no verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub swapped_to: Option<String>,
}

/// As much as a run knew of its parties.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Asked {
    /// A plan's parties.
    Planned {
        /// The verifier's fingerprint.
        verifier: Digest,
        /// The actor's fingerprint.
        actor: Digest,
    },
    /// A verifier that was described on the spot.
    Unplanned {
        /// Its adapter's dependencies.
        adapter: BTreeMap<String, Dependency>,
        /// The digest of each file that its program names or refers to.
        #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
        files: BTreeSet<Digest>,
    },
}

impl Stamp {
    /// The stamp of a file, if it is Parquet and has one.
    pub fn read(path: &Path) -> Result<Option<Self>, RunError> {
        let file = File::open(path).map_err(RunError::io(path))?;
        let Ok(footer) = ParquetMetaDataReader::new().parse_and_finish(&file) else {
            return Ok(None);
        };
        let mut entries = footer.file_metadata().key_value_metadata().into_iter().flatten();
        let read = |KeyValue { key, value }: &KeyValue| {
            let text = value.as_deref().filter(|_| [PLANNED, UNPLANNED].contains(&&**key));
            text.and_then(|text| serde_json::from_str(text).ok()).ok_or_else(|| {
                RunError::setting(
                    format!("`{}` has a stamp that this version cannot read", path.display()),
                    "run it again, or upgrade laas",
                )
            })
        };
        entries.find(|entry| entry.key.starts_with("laas.run.")).map(read).transpose()
    }

    pub(crate) fn entry(&self) -> KeyValue {
        let key = if let Asked::Planned { .. } = self.asked { PLANNED } else { UNPLANNED };
        KeyValue::new(key.to_owned(), serde_json::to_string(self).ok())
    }
}
