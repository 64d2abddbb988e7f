//! Leaving out wrong cases would certify any cut, so a set is held against those that were searched
//! or tuned on before.

use laas_counts::{Selection, Truth};
use laas_engine::text::counted;
use laas_evalset::{CaseOutcome, Query, Reading};
use laas_evidence::{Digest, Section};
use laas_registry::{Event, Ledger};

use crate::analysis::Input;
use crate::overlap::{self, Overlap};
use crate::{Error, Workspace};

/// Cases are in the order of their hashes, so the first are a random sample, and this many are enough.
const MOST_KEPT: usize = 200_000;

/// Keeps a list of these cases' labels, for later sets to be held against.
pub(crate) fn keep_labels(workspace: &Workspace, cases: &[CaseOutcome]) -> Result<Digest, Error> {
    workspace.keep_list(&overlap::encode(cases.get(..MOST_KEPT).unwrap_or(cases)))
}

/// What an input's files lack of an earlier set, whichever rows and verifiers are selected now. `own`
/// has the lists of this very set.
pub(crate) fn fault(
    workspace: &Workspace,
    ledger: &Ledger,
    input: &Input,
    own: &[Digest],
) -> Option<String> {
    let lists = ledger.entries().iter().filter_map(|entry| match &entry.event {
        Event::Searched(search) => Some(search.labels),
        Event::Tuned { labels, .. } => *labels,
        _ => None,
    });
    let mut lists = lists.filter(|list| !own.contains(list)).peekable();
    lists.peek()?;
    let dataset = input.open().ok()?;
    let read = |selection| {
        let query = Query { reading: Reading::Outputs, selection, ..Query::default() };
        dataset.cases(&query).ok()?.outcomes().ok()
    };
    // Rows that are told apart only by a selection make no one set without it.
    let cases = read(Selection::default()).or_else(|| read(input.selection.clone()))?;
    let gone = lists.filter_map(|list| workspace.kept_list(list)).find_map(|list| {
        let overlap = Overlap::new(&list, &cases);
        let dropped = overlap.dropped(|cell| cell.truth == Truth::Wrong);
        dropped.filter(|_| overlap.has_same_cases(Section::Backtest))
    })?;
    let gone = counted(gone, "wrong action");
    Some(format!("keeps other cases of an earlier search or tuning, but leaves out {gone}"))
}

/// Refuses such an input.
pub(crate) fn check(
    workspace: &Workspace,
    ledger: &Ledger,
    input: &Input,
    own: &[Digest],
) -> Result<(), Error> {
    let help = "put them back, with new labels if the old were wrong, and narrow with `--where`; or draw a new set";
    fault(workspace, ledger, input, own)
        .map_or(Ok(()), |fault| Err(Error::request(format!("the set {fault}"), help)))
}
