//! Reads a plan's data. This is the slow part, so it is done before the registry is locked.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use laas_counts::{Cell, Counts, Sample};
use laas_engine::audit::Audit;
use laas_engine::independence;
use laas_engine::negative;
use laas_engine::qualify::Treatment;
use laas_evalset::{CaseId, CaseOutcome, Cases, ContentDigests, Dataset, Query, Reading, column};
use laas_evidence::{Digest, Section};
use laas_policy::VerifierKind;
use laas_registry::{Event, Ledger, SectionRecord};

use super::alternatives::Alternatives;
use super::beside::CrossChecks;
use super::{Plan, reading, whose};
use crate::analysis::{LISTED_CASES, has_made_up_cases, sliced_columns};
use crate::overlap::Overlap;
use crate::selection::check_against_others;
use crate::{Error, Workspace, dating};

/// A `rerun_at` may be this far ahead, since clocks differ.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// One section's data.
pub(super) struct Scanned {
    pub counts: Counts,
    /// What the rows say, as far as whoever counted them could tell.
    pub rows: Digest,
    /// Nothing, when an outside engine counted.
    pub cases: Option<Vec<CaseOutcome>>,
    /// The same without their ids' leading zeros, if they have any.
    pub unpadded: Option<Vec<CaseOutcome>>,
    /// The same by input. Empty when the set shows none.
    pub inputs: Vec<CaseOutcome>,
    /// Every hash that its ids, inputs and clusters may have been recorded under, sorted.
    pub marks: Option<Vec<CaseId>>,
    /// The digest of the rows in each other way that version 0.1.0 may have hashed their ids.
    first_released: Vec<Digest>,
    /// What its files show beside the rows that are judged.
    pub beside: CrossChecks,
    /// For a model's backtest that has `verifier_truth` too, the counts for phi.
    pub attempts: Option<Counts>,
    /// The audit that labelled them.
    pub audit: Option<Audit>,
    /// What else the plan could have picked.
    pub alternatives: Alternatives,
    /// The earliest time that a column, a folder or a search gives its verdicts, and its name.
    pub dated: Option<(Timestamp, String)>,
    /// For a deterministic check, how many inputs got two verdicts.
    pub inputs_with_two_verdicts: u64,
    /// What they have in common with each kept list. Many rules ask, about many attempts.
    pub overlaps: RefCell<BTreeMap<Digest, Option<Overlap>>>,
}

impl Scanned {
    /// `counts` are of the audit's labelled rows, and `drawn` has all that it drew.
    pub fn of_audit(audit: Audit, counts: Counts, drawn: &Cases) -> Result<Self, Error> {
        Ok(Self {
            counts,
            rows: drawn.content()?.verdicts,
            cases: Some(drawn.outcomes()?),
            unpadded: None,
            inputs: drawn.outcomes_by_input()?,
            marks: Some(drawn.marks()?),
            first_released: Vec::new(),
            beside: CrossChecks::default(),
            attempts: None,
            audit: Some(audit),
            alternatives: Alternatives::NONE,
            dated: None,
            inputs_with_two_verdicts: 0,
            overlaps: RefCell::default(),
        })
    }

    pub fn count(&self, wanted: impl Fn(Cell) -> bool) -> u64 {
        self.counts.groups.iter().map(|group| group.sample.tally.count(&wanted)).sum()
    }

    /// Its distinct cases, and how many of them are independent: no two in one cluster, or of one input.
    pub fn independent_cases(&self) -> [u64; 2] {
        let units = |sample: &Sample| match sample.clusters.is_empty() {
            true => sample.cases.total,
            false => sample.clusters.iter().map(|(_, copies)| copies).sum(),
        };
        let groups = || self.counts.groups.iter();
        let fewest =
            groups().map(|group| units(&group.without_copies.as_deref().unwrap_or(group).sample));
        [groups().map(|group| group.sample.cases.total).sum(), fewest.sum()]
    }

    /// The digest of how many rows say each thing.
    pub fn tally(&self) -> Digest {
        let mut tally = BTreeMap::new();
        for (cell, rows) in self.counts.groups.iter().flat_map(|group| group.sample.tally.iter()) {
            let said = if self.counts.has_own_truth {
                cell.own_truth.label()
            } else {
                Some(cell.answer.label())
            };
            *tally.entry((cell.truth.label(), said)).or_insert(0) += rows;
        }
        Digest::of_json(&Vec::from_iter(tally))
    }

    /// Where either side has no ids, equal tallies may be the same rows, and are taken to be.
    pub fn could_be(&self, record: &SectionRecord) -> bool {
        match self.cases {
            Some(_) => {
                let earlier = self.first_released.iter().copied();
                earlier.chain([self.rows, self.tally()]).any(|rows| rows == record.rows)
            }
            None => self.tally() == record.tally.unwrap_or(record.rows),
        }
    }

    /// What the registry keeps of them.
    pub fn record(&self, recorded_at: Timestamp, valid_until: Timestamp) -> SectionRecord {
        let (tally, escapes) = (self.tally(), Some(self.count(Cell::escaped)));
        let (rows, tally) =
            if self.cases.is_some() { (self.rows, Some(tally)) } else { (tally, None) };
        let [cases, independent] = self.independent_cases();
        SectionRecord {
            rows,
            tally,
            cases: None,
            unpadded: None,
            inputs: None,
            all_cases: None,
            all_cases_fail: false,
            real_escapes: None,
            files: Some(self.counts.origin.dataset_sha256),
            independent_cases: (independent < cases && self.audit.is_none()).then_some(independent),
            first_event: None,
            escapes,
            recorded_at,
            valid_until,
        }
    }
}

/// Reads every section that has results. `audited` is the backtest, if an audit is that.
pub(super) fn scan(
    workspace: &Workspace,
    plan: &Plan,
    path: &Path,
    audited: Option<Scanned>,
) -> Result<BTreeMap<Section, Scanned>, Error> {
    let mut scanned = BTreeMap::from_iter(audited.map(|data| (Section::Backtest, data)));
    let snapshot = workspace.snapshot()?;
    let needs_other_spellings =
        plan.tuned_on.is_some() || may_hold_other_spellings(snapshot.ledger());
    for (&section, planned) in &plan.sections {
        if planned.rerun_at > Timestamp::now().checked_add(CLOCK_SKEW).ok() {
            return Err(Error::content(
                path,
                format!("`rerun_at` in `[{section}]` is in the future"),
                "say when the verifier was run",
            ));
        }
        let unlimited = plan.unlimited_columns.get(&section).map(Vec::as_slice).unwrap_or_default();
        let too_wide = |name: &String| {
            let fault = format!("the scope limits `{name}`, and `[{section}]` does not");
            Error::content(
                path,
                fault,
                "a bound on all rows is not one on some of them; select the same there, or pick rows by `holdout`",
            )
        };
        if let Some(name) = unlimited.first().filter(|_| section == Section::Backtest) {
            return Err(too_wide(name));
        }
        if planned.input.paths.is_empty() {
            continue;
        }
        let (dataset, stratum) = (planned.input.open()?, vec![column::STRATUM.to_owned()]);
        let table = dataset.count_table()?;
        let has = |name: &str| {
            dataset.has_column(name) || table.as_ref().is_some_and(|table| table.has_column(name))
        };
        if let Some(name) =
            unlimited.iter().find(|name| section == Section::Independence && has(name))
        {
            return Err(too_wide(name));
        }
        let (reading, slice_by) = match section {
            Section::Backtest if has(column::STRATUM) => {
                (Reading::Verdicts, sliced_columns(&stratum, &plan.backtest))
            }
            Section::Backtest => (Reading::Verdicts, sliced_columns(&[], &plan.backtest)),
            Section::Independence => (Reading::Attempts, Vec::new()),
            Section::NegativeSuite => {
                let origin = dataset.has_column(negative::ORIGIN).then(|| negative::ORIGIN.into());
                (Reading::PooledVerdicts, stratum.into_iter().chain(origin).collect())
            }
        };
        let query = planned.input.query(reading, None, slice_by);
        let mut query = Query { listed: LISTED_CASES, ..query };
        // Another version's rows say nothing of this one. A stack's members have no versions.
        let verifier = &plan.claim.verifier;
        if has(column::VERIFIER_VERSION) && verifier.members.is_empty() {
            let version = query.selection.filters.entry(column::VERIFIER_VERSION.to_owned());
            let selected = version.or_insert_with(|| verifier.version.to_string());
            if *selected != verifier.version.to_string() {
                let fault = format!(
                    "`[{section}]` selects version `{selected}`, and the plan is for {}",
                    verifier.version
                );
                return Err(Error::content(path, fault, "only the plan's own version counts"));
            }
        }
        let (mut dated, mut inputs_with_two_verdicts) = (None, 0);
        whose::check_folders(planned, &plan.claim)?;
        if table.is_none() {
            whose::check((&dataset, &query), &planned.input.mapping, &plan.claim)?;
            if section != Section::Independence && plan.verifier_adapter.is_some() {
                reading::check_own_verdicts(&planned.input, path)?;
            }
            dated = dating::earliest(
                (&dataset, &query),
                &planned.input.paths,
                planned.rerun_at.is_some(),
            )?;
            if section == Section::Backtest && has_made_up_cases(&dataset, &query)? {
                let fault = "`[backtest]` has cases that `laas suite` made up";
                return Err(Error::content(path, fault, "they belong in `[negative_suite]` alone"));
            }
        }
        if section == Section::Independence {
            query = least_independent(&dataset, query, plan, workspace)?;
        }
        let (mut inputs, mut marks) = (Vec::new(), None);
        let ((counts, content), cases) = match &table {
            Some(table) => (table.count(&query)?, None),
            None => {
                let cases = dataset.cases(&query)?;
                check_against_others(&cases, &query)?;
                let outcomes = cases.outcomes()?;
                marks = Some(cases.marks_with(outcomes.iter().map(|case| case.id).collect())?);
                inputs = cases.outcomes_by_input()?;
                if verifier.whole.kind == VerifierKind::Deterministic {
                    inputs_with_two_verdicts = cases.inputs_with_two_verdicts()?;
                }
                ((cases.counts()?, cases.content()?), Some(outcomes))
            }
        };
        if counts.groups.is_empty() && dataset.rows() > 0 {
            let fault =
                format!("no row of `[{section}]` is of both the plan's verifier and its actor");
            return Err(Error::content(path, fault, "check the ids, and any `where`"));
        }
        let said = |content: ContentDigests| {
            if counts.has_own_truth { content.attempts } else { content.verdicts }
        };
        let (rows, mut first_released) = (said(content), Vec::new());
        if let Some(marks) = marks.as_mut().filter(|_| needs_other_spellings) {
            for earlier in dataset.cases_in_other_spellings(&query)? {
                first_released.push(said(earlier.content()?));
                marks.extend(earlier.ids()?);
            }
            // This sort merges what is in order already.
            marks.sort();
        }
        let alternatives = match section {
            Section::NegativeSuite => Alternatives::NONE,
            _ if cases.is_none() => Alternatives::NONE,
            _ => Alternatives::find((&dataset, &query), section, planned, plan)?,
        };
        let beside = match cases {
            Some(_) => CrossChecks::read((&dataset, &query), section, planned, &plan.claim)?,
            None => CrossChecks::default(),
        };
        let searched = dating::first_searched(snapshot.ledger(), counts.origin.dataset_sha256);
        let dated = dated.into_iter().chain(searched.filter(|_| planned.rerun_at.is_none())).min();
        let mut data = Scanned {
            counts,
            rows,
            unpadded: cases.as_ref().and_then(|_| dataset.unpadded_outcomes(&query)),
            cases,
            inputs,
            marks,
            first_released,
            beside,
            attempts: None,
            audit: None,
            alternatives,
            dated,
            inputs_with_two_verdicts,
            overlaps: RefCell::default(),
        };
        if section == Section::Backtest
            && plan.claim.treatment() == Treatment::Model
            && dataset.has_column(column::VERIFIER_TRUTH)
        {
            let query =
                Query { reading: Reading::Attempts, slice_by: Vec::new(), listed: 0, ..query };
            let query = least_independent(&dataset, query, plan, workspace)?;
            data.attempts = Some(dataset.count(&query)?);
            data.beside.add_attempts((&dataset, &query), planned, &plan.claim);
        }
        scanned.insert(section, data);
    }
    Ok(scanned)
}

/// Each other spelling of the ids takes another scan. Only lists of marks, and the records of version
/// 0.1.0, can be found by one.
fn may_hold_other_spellings(ledger: &Ledger) -> bool {
    ledger.entries().iter().any(|entry| match &entry.event {
        Event::Attempted(it) => {
            it.tuned_on.is_some() || it.sections.values().any(|record| record.files.is_none())
        }
        Event::Tuned { .. } | Event::Searched(_) => true,
        _ => false,
    })
}

/// A scorecard may commit on one member's word, so each model in it must be independent by itself.
fn least_independent(
    dataset: &Dataset,
    asked: Query,
    plan: &Plan,
    workspace: &Workspace,
) -> Result<Query, Error> {
    let verifier = &plan.claim.verifier;
    if !verifier.is_scorecard() && verifier.members.len() != 1 {
        return Ok(asked);
    }
    let (bundle, mut judged) = (&workspace.bundle()?, Vec::new());
    for member in verifier.members.iter().filter(|it| it.kind == VerifierKind::Model) {
        let selection = asked.selection.clone().of_only(vec![member.id.to_string()]);
        let query = Query { selection, ..asked.clone() };
        let counts = dataset.count(&query)?;
        let result = independence::one(
            &counts,
            counts.verifiers.first().and_then(Option::as_deref),
            bundle,
            plan.independence,
        )?;
        judged.push((
            (result.is_above_limit(), result.verdict),
            result.phi_upper.unwrap_or(1.0),
            query,
        ));
    }
    let worst = judged.into_iter().max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    Ok(worst.map_or(asked, |(.., query)| query))
}
