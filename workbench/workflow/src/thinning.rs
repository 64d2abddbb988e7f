//! Leaving out wrong cases, or what ties cases together, would certify any cut. So a set is held
//! against those that were searched or tuned on before.

use laas_counts::{Sample, Selection, Truth};
use laas_engine::text::counted;
use laas_evalset::{CaseOutcome, Cases, Dataset, Query, Reading, column};
use laas_evidence::{Digest, Section};
use laas_registry::{Event, Labels, Ledger};

use crate::analysis::Input;
use crate::overlap::{self, Overlap};
use crate::search::UNNAMED;
use crate::{Error, Workspace};

/// The digest of a set's files, and its verifiers.
type Whose = (Digest, Vec<String>);

/// Cases are in the order of their hashes, so the first are a random sample, and this many are enough.
const MOST_KEPT: usize = 200_000;

/// Keeps what later sets are held against. `outcomes` are those of `cases`.
pub(crate) fn keep_labels(
    workspace: &Workspace,
    (dataset, cases): (&Dataset, &Cases),
    outcomes: &[CaseOutcome],
) -> Result<Labels, Error> {
    let keep = |all: &[CaseOutcome]| {
        workspace.keep_list(&overlap::encode(all.get(..MOST_KEPT).unwrap_or(all)))
    };
    let inputs = cases.outcomes_by_input()?;
    let is_clustered = dataset.has_column(column::CLUSTER);
    let counts = (is_clustered || dataset.shows_inputs()).then(|| cases.counts()).transpose()?;
    let groups = || counts.iter().flat_map(|counts| &counts.groups);
    let joins_cases = |Sample { clusters, cases, .. }: &Sample| {
        (1..cases.total).contains(&clusters.iter().map(|(_, copies)| copies).sum())
    };
    Ok(Labels {
        list: keep(outcomes)?,
        inputs: (!inputs.is_empty()).then(|| keep(&inputs)).transpose()?,
        has_clusters: is_clustered && groups().any(|group| joins_cases(&group.sample)),
        has_copies: groups().any(|group| group.without_copies.is_some()),
    })
}

/// What an input's files lack of an earlier set, whichever rows and verifiers are selected now. `own`
/// has the lists of this very set.
pub(crate) fn fault(
    workspace: &Workspace,
    ledger: &Ledger,
    input: &Input,
    own: &[Labels],
    rerun_at: Option<jiff::Timestamp>,
) -> Option<String> {
    let lists = ledger.entries().iter().filter_map(|entry| match &entry.event {
        Event::Searched(search) => Some((&search.labels, Some(&**search))),
        Event::Tuned { labels, .. } => Some((labels.as_ref()?, None)),
        _ => None,
    });
    let mut lists = lists.filter(|(list, _)| !own.contains(list)).peekable();
    lists.peek()?;
    let dataset = input.open().ok()?;
    let ((files, verifiers), cases) = all_cases(&dataset, input)?;
    // New ids do not make the same inputs other cases.
    let mut lists = lists.flat_map(|(it, search)| {
        [Some(it.list), it.inputs].into_iter().zip(&cases).map(move |pair| (it, search, pair))
    });
    let lack = lists.find_map(|(earlier, search, (list, cases))| {
        let overlap = Overlap::new(&workspace.kept_list(list?)?, cases);
        let gone = overlap.dropped(|cell| cell.truth == Truth::Wrong);
        // Asking again only about the mistakes passes anything.
        let is_asked_again = search
            .is_some_and(|it| it.files != files && it.verifiers == verifiers)
            && rerun_at.is_none()
            && overlap.is_a_copy(Section::Backtest);
        let mended = Some(overlap.escapes_blocked()).filter(|it| is_asked_again && *it > 0);
        let lacks = [
            mended
                .map(|it| format!("{}, whose verdicts alone have changed", counted(it, "escape"))),
            gone.map(|gone| counted(gone, "wrong action")),
            (earlier.has_clusters && !dataset.has_column(column::CLUSTER))
                .then(|| "their clusters".into()),
            (earlier.has_copies && !dataset.shows_inputs()).then(|| "their inputs".into()),
        ];
        lacks.into_iter().flatten().next().filter(|_| overlap.has_same_cases(Section::Backtest))
    })?;
    Some(format!("has cases of an earlier search or tuning, but leaves out {lack}"))
}

/// What an input's files say of each case by id and by input, whichever rows are selected, and whose they are.
fn all_cases(dataset: &Dataset, input: &Input) -> Option<(Whose, [Vec<CaseOutcome>; 2])> {
    // A score that this job does not read must not hide the labels.
    let read = |selection: Selection| {
        [Reading::Outputs, Reading::Labels].into_iter().find_map(|reading| {
            let query = Query { reading, selection: selection.clone(), ..Query::default() };
            let cases = dataset.cases(&query).ok()?;
            let verifiers = cases
                .outline()
                .verifiers
                .iter()
                .map(|id| id.as_deref().unwrap_or(UNNAMED).to_owned());
            let whose = (cases.outline().origin.dataset_sha256, verifiers.collect());
            Some((whose, [cases.outcomes().ok()?, cases.outcomes_by_input().ok()?]))
        })
    };
    // Rows that are told apart only by a selection make no one set without it.
    read(Selection::default()).or_else(|| read(input.selection.clone()))
}

/// Keeps the labels of the rows that a job's tier or filters may have left out, with the others.
pub(crate) fn keep_unselected(
    workspace: &Workspace,
    dataset: &Dataset,
    input: &Input,
) -> Result<Option<Digest>, Error> {
    let may_leave_some = dataset.has_column(column::CT) || !input.selection.filters.is_empty();
    let all = may_leave_some.then(|| all_cases(dataset, input)).flatten();
    all.map(|(_, [cases, _])| {
        workspace.keep_list(&overlap::encode(cases.get(..MOST_KEPT).unwrap_or(&cases)))
    })
    .transpose()
}

/// Refuses such an input.
pub(crate) fn check(
    workspace: &Workspace,
    ledger: &Ledger,
    input: &Input,
    own: &[Labels],
) -> Result<(), Error> {
    let help = "put them back, with new labels if the old were wrong, and narrow with `--where`; or draw a new set";
    fault(workspace, ledger, input, own, None)
        .map_or(Ok(()), |fault| Err(Error::request(format!("the set {fault}"), help)))
}

/// How many of an earlier list's cases a later one would hold, if its set had them all. A long list
/// is cut short.
pub(crate) fn in_range(earlier: &[u8], later: &[CaseOutcome]) -> u64 {
    let last = later.get(MOST_KEPT - 1).map(|case| case.id);
    overlap::decode(earlier).iter().filter(|case| last.is_none_or(|last| case.id <= last)).count()
        as u64
}
