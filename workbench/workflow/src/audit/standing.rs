//! Where an audit stands, and the sheets that are due.

use std::collections::BTreeSet;

use laas_engine::audit::{Audit, Ending, Item};
use laas_engine::backtest::Backtest;
use laas_evidence::Digest;
use laas_results::Audited;

use super::folder::{Folder, State};
use super::others;
use crate::{Error, Workspace};

/// How many ids of waiting or disputed actions a summary names.
const IDS_NAMED: usize = 20;

pub(super) fn status(state: &State, audit: &Audit, result: Backtest) -> Audited {
    let record = result.audit.as_deref();
    Audited {
        name: state.design.name.clone(),
        dry_run: false,
        done: audit.ending().is_some(),
        sheet: None,
        labels: record.map_or(0, |record| record.labels),
        passed_labels: record.map_or(0, |record| record.passed_labels),
        waiting: audit.waiting().count() as u64,
        waiting_ids: Vec::new(),
        disagreements: None,
        disputed_ids: Vec::new(),
        shown_columns: state.shown.iter().map(|(_, name)| name.clone()).collect(),
        hidden_columns: state.hidden.clone(),
        result,
    }
}

impl Folder {
    /// Writes the sheets that are due, and says where the audit stands.
    pub(super) fn hand_out(&self, workspace: &Workspace) -> Result<Audited, Error> {
        let (audit, stem) = (&self.audit, |number: usize| format!("sheet-{number:03}"));
        self.sign(workspace)?;
        let items = |wanted: &dyn Fn(&Item) -> bool| -> Vec<_> {
            audit.items().iter().filter(|item| wanted(item)).collect()
        };
        // A batch may choose no row, and then has no sheet.
        let number = BTreeSet::from_iter(audit.items().iter().map(|item| item.sheet)).len();
        let open = audit.open_sheet().map(|open| items(&|item| item.sheet == open));
        let disputed = items(&Item::is_disputed);
        let codes = Digest::of_json(&Vec::from_iter(disputed.iter().map(|item| self.code(item))));
        let to_settle = (!disputed.is_empty()).then(|| format!("disagreements-{:.6}", codes.hex()));
        // In the order of a sheet, since the order of the draw would tell the verdicts.
        let ids = |mut items: Vec<&Item>| {
            items.sort_by_cached_key(|item| self.code(item));
            let ids = items.into_iter().take(IDS_NAMED).map(|item| Ok(self.row(item)?.id));
            ids.collect::<Result<_, Error>>()
        };
        let (mut result, design) = (audit.result(&workspace.bundle()?)?.content, audit.design());
        if design.seeded_faults == 0
            && audit.ending() == Some(Ending::Passed)
            && let Some(tested) = workspace.audit_with_missed_faults(&design.verifier_id)?
        {
            result.withhold(others::untested(&tested));
        }
        Ok(Audited {
            sheet: open.map(|open| self.write_sheet(&stem(number), &open)).transpose()?,
            disagreements: to_settle.map(|stem| self.write_sheet(&stem, &disputed)).transpose()?,
            waiting_ids: ids(audit.waiting().collect())?,
            disputed_ids: ids(disputed)?,
            ..status(&self.state, audit, result)
        })
    }
}
