//! What a plan's files hold against calling a deterministic check exact. One slip is enough, so all
//! their rows go on the record, whichever the plan selects and whatever it claims.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use laas_counts::{Answer, Cell, Counts, Sample, Scope, Selection};
use laas_engine::qualify::{Code, Finding};
use laas_engine::text::counted;
use laas_evalset::{Query, Reading, column};
use laas_evidence::Section;
use laas_policy::VerifierKind;
use laas_registry::{Judged, Ledger, Slips};

use super::Plan;
use super::history::History;
use super::scanning::Scanned;
use crate::analysis::Input;
use crate::overlap::{self, Overlap};
use crate::{Error, folders};

/// With more values than this, a column is not recorded.
const MOST_VALUES: usize = 100;

/// The rows that an exact check cannot have: escapes, rows left undecided, and changed verdicts.
fn in_sample(sample: &Sample) -> u64 {
    let is_slip = |cell: Cell| {
        cell.escaped() || matches!(cell.answer, Answer::Abstain | Answer::Indeterminate)
    };
    sample.tally.count(is_slip) + sample.cases.flipped
}

pub(super) fn count(counts: &Counts) -> u64 {
    counts.groups.iter().map(|group| in_sample(&group.sample)).sum()
}

/// Those of the plan's verifier and of each member in one input, whose selection names them. Each
/// comes with where it lies, by the columns that any scope of this claim class has.
pub(super) fn find(input: &Input, plan: &Plan, ledger: &Ledger) -> Result<Vec<Slips>, Error> {
    let (claim, verifier) = (&plan.claim, &plan.claim.verifier);
    let checks = verifier.components().filter(|part| part.kind == VerifierKind::Deterministic);
    let checks = Vec::from_iter(checks);
    if checks.is_empty() {
        return Ok(Vec::new());
    }
    let dataset = input.open()?;
    let table = dataset.count_table()?;
    if table.is_none() && !dataset.has_column(column::VERDICT) {
        return Ok(Vec::new());
    }
    let has = |name: &&str| {
        table.as_ref().map_or_else(|| dataset.has_column(name), |table| table.has_column(name))
    };
    let of_class = ledger.qualifications().filter(|known| known.claim_class == claim.claim_class);
    let scopes = of_class.flat_map(|known| &known.attempts).map(|it| &it.attempt.scope);
    let columns = scopes.chain([&claim.scope]).flat_map(Scope::columns).filter(has);
    let columns = BTreeSet::from_iter(columns.map(str::to_owned));

    let mut all = Selection { actor: None, split: None, ..input.selection.clone() };
    all.filters.retain(|name, _| super::whose::picks_own_rows(name));
    if verifier.members.is_empty() && has(&column::VERIFIER_VERSION) {
        all.filters.insert(column::VERIFIER_VERSION.to_owned(), verifier.version.to_string());
    }
    let mut found = Vec::new();
    for check in checks {
        let member = Some(check.id.clone()).filter(|_| *check != verifier.whole);
        let selection = match &member {
            // A stack that was run as one has no rows of its members.
            Some(_) if all.all_of.is_empty() => continue,
            Some(id) => all.clone().of_only(vec![id.to_string()]),
            None => all.clone(),
        };
        let slice_by = columns.iter().cloned().collect();
        let query = Query { selection, ..input.query(Reading::PooledVerdicts, None, slice_by) };
        let counts = match &table {
            Some(table) => table.count(&query)?.0,
            None => dataset.count(&query)?,
        };
        let (files, rows) = (counts.origin.dataset_sha256, count(&counts));
        let within = whereabouts(&counts, &columns, &input.paths);
        found.extend((rows > 0).then_some(Slips { member, files, rows, within }));
    }
    Ok(found)
}

/// The verdicts that a deterministic check changed other than between epochs: on one input under two
/// ids or in two sections, and on the cases of its earlier attempts.
pub(super) fn changed_verdicts(
    (section, data): (Section, &Scanned),
    later_sections: &BTreeMap<Section, Scanned>,
    history: &History,
) -> Option<Slips> {
    let claim = history.claim;
    if claim.verifier.whole.kind != VerifierKind::Deterministic || section == Section::Independence
    {
        return None;
    }
    let own = overlap::encode(&data.inputs);
    let in_plan = later_sections.values().map(|it| Overlap::new(&own, &it.inputs));
    let earlier = history.attempts.iter().filter(|judged| {
        judged.withdrawn_by.is_none()
            && judged.attempt.claim_class == claim.claim_class
            && judged.attempt.verifier.is_same_as(&claim.verifier)
    });
    let earlier = earlier.flat_map(|Judged { attempt, .. }| {
        attempt.sections.iter().filter_map(move |(&recorded_as, record)| {
            match record.inputs.filter(|_| !data.inputs.is_empty()) {
                Some(list) => history.against(list, data, &data.inputs),
                // An id names the same action only in one section, and in a backtest for one actor.
                None => history.overlap(section, record, data).filter(|it| {
                    recorded_as == section
                        && (section == Section::NegativeSuite || attempt.actor == claim.actor)
                        && it.has_same_labels()
                }),
            }
        })
    });
    let changed = in_plan.chain(earlier).map(|it| it.changed_verdicts());
    let rows = changed.fold(data.inputs_with_two_verdicts, u64::max);
    let files = data.counts.origin.dataset_sha256;
    (rows > 0).then(|| Slips { member: None, files, rows, within: claim.scope.clone() })
}

/// What those mean for a check that is said to be exact.
pub(super) fn objection(changed: &Slips, section: Section) -> Finding {
    let message = format!(
        "The check is said to be exact, and on {} of `[{section}]` it has given two verdicts: under \
         another id, in another section or in an earlier attempt.",
        counted(changed.rows, "case")
    );
    Finding::new(Code::NotExact, message)
}

/// A scope that holds every slip.
fn whereabouts(counts: &Counts, columns: &BTreeSet<String>, paths: &[PathBuf]) -> Scope {
    let (mut within, paths) = (Scope::default(), Vec::from_iter(paths.iter().map(AsRef::as_ref)));
    for (column, values) in folders::partitions(Some(Path::new("")), &paths) {
        within.limit(&column, values.iter().map(String::as_str));
    }
    for column in columns {
        let slices = counts.groups.iter().flat_map(|group| &group.slices);
        let slices = slices.filter(|it| it.column == *column && in_sample(&it.sample) > 0);
        let values: Option<BTreeSet<_>> = slices.map(|it| it.value.as_deref()).collect();
        if let Some(values) = values.filter(|it| (1..=MOST_VALUES).contains(&it.len())) {
            within.limit(column, values);
        }
    }
    within
}
