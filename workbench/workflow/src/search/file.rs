//! The scorecard file: the card itself, and where its certificate's rows are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use laas_counts::canonical::canonical;
use laas_counts::{Scorecard, Split};
use laas_engine::Cited;
use laas_engine::search::Search;
use laas_evalset::normalize_name;
use laas_evidence::EvidenceId;
use serde::{Deserialize, Serialize};

use crate::analysis::Input;
use crate::files::{folder_of, path_from, read_text};
use crate::{Error, Mapping};

const SCHEMA: &str = "laas.scorecard/v1";
const HEADING: &str = "# An action's risk is `base`, plus its stratum's points, plus each member's.\n\
    # An edited scorecard is no longer certified.\n";

/// How to find the rows that a search certified a card on. The registry has the certificate itself.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Certificate {
    pub evidence: EvidenceId,
    /// From the file's folder.
    pub data: Vec<String>,
    pub max_cluster_size: Option<u64>,
    #[serde(default, rename = "where", skip_serializing_if = "BTreeMap::is_empty")]
    pub filters: BTreeMap<String, String>,
    pub split: Option<Split>,
    pub mapping: Option<Mapping>,
}

/// A scorecard file, read and checked.
pub struct ScorecardFile {
    /// The card.
    pub card: Scorecard,
    pub(crate) certificate: Option<Certificate>,
}

impl ScorecardFile {
    /// Reads one.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let refuse = |fault: &str| Error::content(path, fault, "`laas search` writes a scorecard");
        let unreadable = |cause: toml::de::Error| refuse(cause.message());
        let mut table: toml::Table = read_text(path)?.parse().map_err(unreadable)?;
        if table.remove("schema").as_ref().and_then(toml::Value::as_str) != Some(SCHEMA) {
            return Err(refuse(&format!("its `schema` is not `{SCHEMA}`")));
        }
        let certificate = table.remove("certificate").map(toml::Value::try_into).transpose();
        let (certificate, mut card) =
            (certificate.map_err(unreadable)?, table.try_into::<Scorecard>().map_err(unreadable)?);
        // One that was written by hand may spell names in other ways than the scan does.
        card.members.iter_mut().for_each(|member| member.id = canonical(&member.id).into_owned());
        card.strata.iter_mut().for_each(|strata| strata.column = normalize_name(&strata.column));
        card.fault().map_or(Ok(Self { card, certificate }), |fault| Err(refuse(fault)))
    }
}

/// The text of the file at `path` for a search that found this card.
pub(super) fn text(
    card: &Scorecard,
    search: &Cited<Search>,
    input: &Input,
    path: &Path,
) -> Result<String, Error> {
    let from_here = |file: &PathBuf| {
        path_from(folder_of(path), file).unwrap_or_else(|| file.display().to_string())
    };
    let mut mapping = search.origin.mapping.as_ref().map(|_| input.mapping.clone());
    for labels in mapping.iter_mut().flat_map(|mapping| &mut mapping.labels) {
        labels.file = from_here(&labels.file).into();
    }
    let certificate = Certificate {
        evidence: search.evidence_id,
        data: input.paths.iter().map(from_here).collect(),
        max_cluster_size: search.settings.max_cluster_size,
        filters: search.origin.selection.filters.clone(),
        split: search.split,
        mapping,
    };
    let unwritable =
        |cause: toml::ser::Error| Error::request(cause.to_string(), "nothing was written");
    let card = toml::to_string(card).map_err(unwritable)?;
    let certificate =
        toml::to_string(&BTreeMap::from([("certificate", certificate)])).map_err(unwritable)?;
    Ok(format!("{HEADING}schema = \"{SCHEMA}\"\n{card}\n{certificate}"))
}
