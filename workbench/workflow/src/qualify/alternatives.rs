//! The other verifiers and scopes that lie beside those that a plan picked. The best of twenty can
//! pass by luck whether they are rows, columns or folders.

use laas_evalset::{Dataset, Query, column};
use laas_evidence::Section;

use super::{Plan, Planned};
use crate::outcome_columns::rival_columns;
use crate::selection::scope_choices;
use crate::{Error, folders};

/// What a section's data shows beyond the verifiers that its rows name.
pub(super) struct Alternatives {
    /// Folders such as `verifier_id=a`, beside any that the plan names.
    pub verifier_folders: u64,
    /// Columns that look like other verifiers' outputs.
    pub verifier_columns: Vec<String>,
    /// How many scopes and versions there were to pick from.
    pub scopes: u64,
}

impl Alternatives {
    pub const NONE: Self = Self { verifier_folders: 0, verifier_columns: Vec::new(), scopes: 1 };

    pub fn find(
        (dataset, query): (&Dataset, &Query),
        section: Section,
        planned: &Planned,
        plan: &Plan,
    ) -> Result<Self, Error> {
        let folders = |column: &str| folders::choices(&planned.input.paths, column);
        let verifier_folders = folders(column::VERIFIER_ID);
        if section != Section::Backtest {
            return Ok(Self { verifier_folders, ..Self::NONE });
        }
        // Whoever states the candidates knows better than a guess from the columns.
        let verifier_columns = if plan.candidates.is_none() {
            rival_columns(dataset, &planned.input.mapping)?
        } else {
            Vec::new()
        };
        let by_folder =
            plan.claim.scope.columns().map(|it| folders::combinations(&planned.input.paths, it));
        let versions = folders(column::VERIFIER_VERSION).max(1);
        // The scan has counted the values of `verifier_version` as candidates already.
        let mut picked = plan.claim.scope.clone();
        for (name, value) in &planned.provenance.holdout {
            if laas_evalset::Names::of(name).is_some()
                && ![column::VERIFIER_VERSION, "claim_class"].contains(&name.as_str())
            {
                picked.limit(name, [value.as_str()]);
            }
        }
        let scopes = by_folder
            .chain([versions])
            .fold(scope_choices(dataset, query, &picked)?, u64::saturating_mul);
        Ok(Self { verifier_folders, verifier_columns, scopes })
    }
}
