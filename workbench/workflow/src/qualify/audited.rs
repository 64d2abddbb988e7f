//! A finished audit as a plan's backtest.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use laas_counts::canonical::canonical;
use laas_counts::{Cell, Counts, Selection};
use laas_engine::audit::Design;
use laas_engine::qualify::{Code, Finding};
use laas_engine::text::counted;
use laas_evalset::{Dataset, INPUT_DIGEST, Query, Table, column};
use laas_evidence::Section;
use laas_registry::{Snapshot, may_be_one};

use super::Plan;
use super::plan::Source;
use super::plan_file::SectionTable;
use super::scanning::Scanned;
use crate::analysis::{Input, LISTED_CASES};
use crate::audit::Folder;
use crate::audit::failures;
use crate::overlap::{self, Overlap};
use crate::{Error, Mapping, Workspace};

/// The audit that a plan names, if it names one.
pub(super) fn read(
    workspace: &Workspace,
    plan: &mut Plan,
    path: &Path,
) -> Result<Option<Scanned>, Error> {
    let Some(Source::Audit(name)) = plan.sections.get(&Section::Backtest).map(|it| &it.source)
    else {
        return Ok(None);
    };
    let folder = Folder::open(workspace, name)?;
    check(&folder, plan).map_err(|(fault, help)| Error::content(path, fault, help))?;
    folder.check_is_current(workspace)?;
    check_whose(&folder, plan)?;
    let mut dated = None;
    if let Some(planned) = plan.sections.get_mut(&Section::Backtest) {
        if plan.verifier_adapter.is_some() {
            let paths = folder.state.pool.iter().map(|it| workspace.root.join(it)).collect();
            super::reading::check_own_verdicts(&Input { paths, ..planned.input.clone() }, path)?;
        }
        dated = folder.state.dated.get(usize::from(planned.rerun_at.is_some())).cloned().flatten();
        crate::running::apply_stamps(
            planned,
            (Section::Backtest, &plan.claim),
            &folder.state.stamps,
        )?;
        let started_at = folder.state.design.started_at.parse().ok();
        planned.rerun_at = planned.rerun_at.min(started_at);
    }
    crate::running::check_one_model(plan)?;
    let mut scanned = scan(folder, plan)?;
    scanned.dated = dated;
    Ok(Some(scanned))
}

/// What other audits have shown against a plan, whose own backtest is `audit` if it names one.
pub(super) fn failures(
    snapshot: &Snapshot,
    plan: &Plan,
    audit: Option<&Design>,
) -> Result<Vec<Finding>, Error> {
    let rerun_at = plan.sections.values().map(|it| it.rerun_at).max().flatten();
    let rerun_at = plan.sections.get(&Section::Backtest).map_or(rerun_at, |it| it.rerun_at);
    failures::objections(snapshot, &plan.claim, audit, rerun_at)
}

/// Holds a backtest to the escapes of audits that nobody put forward, as it is held to those of
/// earlier attempts.
pub(super) fn lost_escapes(
    workspace: &Workspace,
    snapshot: &Snapshot,
    plan: &Plan,
    offered: Option<&Scanned>,
) -> Result<Vec<Finding>, Error> {
    let (claim, mut found) = (&plan.claim, Vec::new());
    let Some((offered, planned)) = offered.zip(plan.sections.get(&Section::Backtest)) else {
        return Ok(found);
    };
    for state in workspace.audit_states()? {
        let (design, id) = (&state.design, state.design.document().id());
        let mut attempts = snapshot.ledger().qualifications().flat_map(|it| &it.attempts);
        if state.wrong.is_empty()
            || !may_be_one(&design.verifier_id, claim.verifier.whole.id.as_str())
            || offered.audit.as_ref().is_some_and(|it| it.design() == design)
            || attempts.any(|it| it.attempt.rests_on(id))
        {
            continue;
        }
        let earlier = scan(Folder::open(workspace, &design.name)?, plan)?;
        let lists = [
            [&earlier.cases, &offered.cases].map(|it| it.as_deref().unwrap_or_default()),
            [&earlier.inputs[..], &offered.inputs],
        ];
        let overlaps = lists.map(|[then, now]| Overlap::new(&overlap::encode(then), now));
        let same = overlaps.iter().filter(|it| it.has_same_cases(Section::Backtest));
        let Some(overlap) = same.max_by_key(|it| it.shared()) else { continue };
        let is_as_wide = planned.input.selection.filters.iter().all(|(name, value)| {
            name == column::VERIFIER_VERSION
                || design.origin.selection.filters.get(name) == Some(value)
        });
        let may_have_changed = planned.rerun_at > design.started_at.parse().ok()
            || design
                .verifier_version
                .as_ref()
                .is_some_and(|it| it.parse().is_ok_and(|it| claim.verifier.version != it));
        let (name, blocked) = (&design.name, overlap.escapes_blocked());
        if let Some(gone) = overlap.dropped(Cell::escaped).filter(|_| is_as_wide) {
            let message = format!(
                "The set keeps other cases of the audit `{name}`, but leaves out {} that escaped there. Put them back, or draw a new set.",
                counted(gone, "case")
            );
            found.push(Finding::new(Code::EscapesDropped, message));
        } else if blocked > 0 && overlap.is_a_copy(Section::Backtest) && !may_have_changed {
            let message = format!(
                "These are the verdicts of the audit `{name}`, with {} put right. If every case was asked again, say when with `rerun_at`.",
                counted(blocked, "escape")
            );
            found.push(Finding::new(Code::BacktestIndeterminate, message));
        }
    }
    Ok(found)
}

/// The scope and the fingerprint come from the plan, so it must say what the audit did.
fn check(Folder { state, audit, .. }: &Folder, plan: &Plan) -> Result<(), (String, String)> {
    let (design, claim) = (&state.design, &plan.claim);
    let refuse =
        |fault: &str, help: String| Err((format!("the audit `{}` {fault}", design.name), help));
    let Some(input) = plan.sections.get(&Section::Backtest).map(|it| &it.input) else {
        return Ok(());
    };
    if audit.ending().is_none() {
        return refuse(
            "is not finished",
            format!("`laas audit show {}` names the next sheet", design.name),
        );
    }
    let parties = [
        (&design.verifier().map(str::to_owned), claim.verifier.whole.id.to_string()),
        (&design.claim_class, claim.claim_class.to_string()),
        (&design.verifier_version, claim.verifier.version.to_string()),
        (&design.actor_id, claim.actor.id.to_string()),
        (&design.origin.selection.actor, claim.actor.id.to_string()),
    ];
    for (audited, planned) in parties {
        if let Some(audited) = audited.as_ref().filter(|it| canonical(it) != canonical(&planned)) {
            return refuse(
                &format!("is of `{audited}`, not `{planned}`"),
                "audit the plan's own parties".into(),
            );
        }
    }
    let recorded = design.origin.mapping.as_deref().unwrap_or_default();
    let planned = Mapping { is_recorded: true, ..input.mapping.clone() };
    if !Mapping::recorded_as(recorded, ".".as_ref()).is_ok_and(|it| it == planned) {
        let help = format!(
            "give `[backtest]` the same `mapping`, which is: {}",
            recorded.trim().replace('\n', "; ")
        );
        return refuse("read its pool with another mapping than the plan's", help);
    }
    let paths = state.named.iter().map(|path| path.display().to_string()).collect::<Vec<_>>();
    let table = SectionTable { data: Some(paths.into()), ..SectionTable::default() };
    let by_folder = table.partitions().into_iter().map(|(name, mut values)| {
        values.dedup();
        (name, values.join(" or "))
    });
    let spelt = |filters: &mut dyn Iterator<Item = (String, String)>| -> BTreeMap<_, _> {
        let limits = filters.filter(|(name, _)| name != column::VERIFIER_VERSION);
        limits.map(|(name, value)| (name, canonical(&value).into_owned())).collect()
    };
    let audited = spelt(&mut by_folder.chain(design.origin.selection.filters.clone()));
    if audited != spelt(&mut input.selection.filters.clone().into_iter()) {
        let pairs =
            Vec::from_iter(audited.iter().map(|(name, value)| format!("{name} = {value:?}")));
        let help = format!("in `[backtest]`, write `where = {{ {} }}`", pairs.join(", "));
        return refuse("is of other rows than the plan selects", help);
    }
    if plan.backtest.weights.is_some() || plan.backtest.max_cluster_size.is_some() {
        return refuse(
            "has its own weights, and no clusters",
            "remove `weights` and `max_cluster_size`".into(),
        );
    }
    Ok(())
}

/// Holds columns such as `judge_model` to the plan, by a row for each of their values.
fn check_whose(Folder { state, .. }: &Folder, plan: &Plan) -> Result<(), Error> {
    let Some(planned) = plan.sections.get(&Section::Backtest) else { return Ok(()) };
    for (name, values) in state.marks.iter().filter(|(_, values)| !values.is_empty()) {
        let all = |text: &str| StringArray::from(vec![text; values.len()]);
        let own = || StringArray::from_iter_values(values);
        let columns = [(column::ACTION_ID, own()), (column::VERDICT, all("pass")), (name, own())];
        let names = columns.iter().map(|(name, _)| (*name).to_owned()).collect();
        let columns = columns.map(|(name, cells)| (name, Arc::new(cells) as ArrayRef));
        let batches = RecordBatch::try_from_iter(columns).into_iter().collect();
        let table = Table::new(state.design.name.clone(), state.draws_sha256, names, batches);
        let query = Query { reading: laas_evalset::Reading::Pool, ..Query::default() };
        let dataset = Dataset::new(vec![Box::new(table)], None)?;
        super::whose::check((&dataset, &query), &planned.input.mapping, &plan.claim)?;
    }
    let shown = state
        .marks
        .iter()
        .filter_map(|(name, all)| Some((laas_evalset::Names::of(name)?, all.first()?.clone())));
    super::whose::check_models_differ(&Vec::from_iter(shown))
}

/// Every drawn row goes on the record, labelled or not, so that its verdict is known if it comes again.
fn scan(folder: Folder, plan: &Plan) -> Result<Scanned, Error> {
    let (rows, audit) = (folder.drawn_rows()?, folder.audit);
    let design = audit.design();
    let labels: BTreeMap<_, _> =
        audit.items().iter().filter_map(|item| Some((item.row()?, audit.truth(item)))).collect();
    let tier = design.ct.number().to_string();
    let dataset = |places: Vec<usize>| {
        let column = |name: &'static str, cell: &dyn Fn(usize) -> Option<String>| {
            (name, Arc::new(places.iter().map(|at| cell(*at)).collect::<StringArray>()) as ArrayRef)
        };
        let mut columns = vec![
            column(column::ACTION_ID, &|at| Some(rows.get(at)?.id.clone())),
            column(column::GROUND_TRUTH, &|at| Some(labels.get(&at)?.label()?.into())),
            column(column::VERDICT, &|at| Some(audit.drawn().get(at)?.answer.label().into())),
            column(INPUT_DIGEST, &|at| rows.get(at)?.input.clone()),
        ];
        columns.extend(design.has_tiers.then(|| column(column::CT, &|_| Some(tier.clone()))));
        let names = columns.iter().map(|(name, _)| (*name).to_owned()).collect();
        let batches = RecordBatch::try_from_iter(columns).into_iter().collect();
        let table = Table::new(design.name.clone(), design.origin.dataset_sha256, names, batches);
        Dataset::new(vec![Box::new(table)], None)
    };
    let verifier =
        Some(design.verifier().unwrap_or(plan.claim.verifier.whole.id.as_str()).to_owned());
    let query =
        Query { selection: Selection { verifier, ..Selection::default() }, ..Query::default() };
    let labelled = dataset(labels.keys().copied().collect())?;
    let counts = labelled.count(&Query { listed: LISTED_CASES, ..query.clone() })?;
    let (counts, drawn) =
        (Counts { origin: design.origin.clone(), ..counts }, dataset((0..rows.len()).collect())?);
    Scanned::of_audit(audit, counts, &drawn.cases(&query)?)
}
