//! A qualification plan as it is written. A misspelt key is an error, never a default.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use laas_evalset::{column, normalize_name};
use laas_evidence::{Name, Section};
use laas_policy::{Tier, VerifierKind};
use laas_runner::Settings;
use laas_stats::Rate;
use semver::Version;
use serde::Deserialize;
use toml::Value;

use crate::folders;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PlanFile {
    pub claim_class: Name,
    pub target_ct: Tier,
    #[serde(default = "a_quarter")]
    pub valid_for_days: u32,
    pub max_false_block_rate: Option<Rate>,
    pub max_escalation_rate: Option<Rate>,
    pub max_regression: Option<Rate>,
    pub verifier: VerifierTable,
    pub actor: ActorTable,
    pub backtest: Option<SectionTable>,
    pub independence: Option<SectionTable>,
    pub negative_suite: Option<SectionTable>,
    pub tuning: Option<SectionTable>,
    pub report: Option<laas_engine::qualify::Statements>,
}

fn a_quarter() -> u32 {
    90
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct VerifierTable {
    pub id: Name,
    pub version: Version,
    #[serde(rename = "type")]
    pub kind: Option<VerifierKind>,
    pub lineage: Option<Name>,
    #[serde(default)]
    pub depends_on: BTreeMap<String, Value>,
    #[serde(default)]
    pub members: Vec<MemberTable>,
    pub scorecard: Option<String>,
    pub decides: Option<String>,
    pub adapter: Option<Settings>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MemberTable {
    pub id: Name,
    #[serde(rename = "type")]
    pub kind: VerifierKind,
    pub lineage: Option<Name>,
    #[serde(default)]
    pub depends_on: BTreeMap<String, Value>,
    pub adapter: Option<Settings>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ActorTable {
    pub id: Name,
    pub lineage: Name,
    #[serde(default)]
    pub depends_on: BTreeMap<String, Value>,
    pub adapter: Option<Settings>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SectionTable {
    pub data: Option<Value>,
    pub cases: Option<String>,
    pub audit: Option<String>,
    pub search: Option<String>,
    /// The files that `search` stands for, and how they were read.
    #[serde(skip)]
    pub searched: (Vec<Value>, Option<crate::Mapping>),
    /// The folder that its paths start from.
    #[serde(skip)]
    pub base: Option<PathBuf>,
    pub mapping: Option<Value>,
    pub case_mapping: Option<Value>,
    #[serde(default, rename = "where")]
    pub filters: BTreeMap<String, Value>,
    #[serde(default)]
    pub holdout: BTreeMap<String, Value>,
    pub sampling: Option<Sampling>,
    pub labelled_by: Option<String>,
    pub rerun_at: Option<Value>,
    pub max_cluster_size: Option<u64>,
    pub candidates: Option<u64>,
    pub min_wrong_cases: Option<u64>,
    pub weights: Option<BTreeMap<String, Rate>>,
    pub weights_by: Option<String>,
    pub covers: Option<Vec<String>>,
    pub min_per_category: Option<u64>,
    pub min_controls: Option<u64>,
    pub max_false_block_rate: Option<Rate>,
    pub max_escalation_rate: Option<Rate>,
    pub max_regression: Option<Rate>,
}

/// How a backtest's rows were drawn.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Sampling {
    /// They are all of the traffic, or were drawn without regard to verdicts or outcomes.
    Random,
}

impl SectionTable {
    /// How many places it names for its verdicts to come from.
    pub fn sources(&self) -> usize {
        [&self.cases, &self.audit, &self.search].into_iter().flatten().count()
            + usize::from(self.data.is_some())
    }

    /// The paths in `data`, or those that were searched.
    pub fn paths(&self) -> &[Value] {
        self.data.as_ref().map_or(&self.searched.0, |data| {
            data.as_array().map_or(std::slice::from_ref(data), Vec::as_slice)
        })
    }

    /// The columns that its folders limit the scope by, with each path's value.
    pub fn partitions(&self) -> Vec<(String, Vec<String>)> {
        let named = self.paths().iter().filter_map(Value::as_str).chain(self.cases.as_deref());
        let mut found =
            folders::partitions(self.base.as_deref(), &Vec::from_iter(named.map(Path::new)));
        found.retain(|name, _| self.holdout.keys().all(|held| normalize_name(held) != *name));
        found.into_iter().collect()
    }

    /// The column that `weights` names values of.
    pub fn weighted_column(&self) -> String {
        normalize_name(self.weights_by.as_deref().unwrap_or(column::STRATUM))
    }

    /// A key that this section would ignore.
    pub fn misplaced_key(&self, section: Section) -> Option<&'static str> {
        let (backtest, suite) = (section == Section::Backtest, section == Section::NegativeSuite);
        let keys = [
            ("audit", self.audit.is_some(), backtest),
            ("search", self.search.is_some(), backtest),
            ("max_cluster_size", self.max_cluster_size.is_some(), !suite),
            ("case_mapping", self.case_mapping.is_some(), self.cases.is_some()),
            ("sampling", self.sampling.is_some(), !suite),
            ("max_false_block_rate", self.max_false_block_rate.is_some(), backtest),
            ("max_escalation_rate", self.max_escalation_rate.is_some(), backtest),
            ("max_regression", self.max_regression.is_some(), backtest),
            ("candidates", self.candidates.is_some(), backtest),
            ("min_wrong_cases", self.min_wrong_cases.is_some(), backtest),
            ("weights", self.weights.is_some(), backtest && self.search.is_none()),
            ("weights_by", self.weights_by.is_some(), backtest && self.weights.is_some()),
            ("covers", self.covers.is_some(), suite),
            ("min_per_category", self.min_per_category.is_some(), suite),
            ("min_controls", self.min_controls.is_some(), suite),
        ];
        keys.into_iter().find(|(_, given, belongs)| *given && !belongs).map(|(key, ..)| key)
    }
}
