//! What a section's files show beside the rows that are judged. A plan picks rows and members, and
//! must not thereby hide what the same files hold against them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use laas_counts::{Counts, Scope};
use laas_engine::qualify::{Claim, Treatment};
use laas_evalset::{CaseOutcome, Dataset, Query, column};
use laas_evidence::{Name, Section};
use laas_policy::VerifierKind;

use super::Planned;
use super::whose::picks_own_rows;
use crate::analysis::Input;
use crate::selection::check_one_version_each;
use crate::{Error, folders};

#[derive(Default)]
pub(super) struct CrossChecks {
    /// Its rows together with those that `holdout`, `split` or a folder left out, if any were. For an
    /// exact check or a suite, other actors' rows too. Folders that do not make one set with them come apart.
    pub unselected_too: Vec<Counts>,
    /// The same for a backtest's `verifier_truth`.
    pub attempts: Vec<Counts>,
    /// A backtest's rows together with those that its scope leaves out.
    pub unscoped: Option<Counts>,
    /// All the verifier's and actor's cases in those files and folders, where only some are judged.
    pub all_cases: Option<Vec<CaseOutcome>>,
    /// Each member of a stack alone, and the stack without each member.
    pub parts: Vec<(Vec<Name>, Counts)>,
}

impl CrossChecks {
    pub fn read(
        (dataset, asked): (&Dataset, &Query),
        section: Section,
        planned: &Planned,
        claim: &Claim,
    ) -> Result<Self, Error> {
        let query = Query { listed: 0, ..asked.clone() };
        let mut wider = with_held_out_rows(&query, planned, claim);
        // A slip or a miss of a known-bad case counts whoever acted.
        let is_of_any_actor =
            claim.treatment() == Treatment::ExactCheck || section == Section::NegativeSuite;
        if is_of_any_actor && dataset.has_column(column::ACTOR_ID) {
            wider.selection.actor = None;
        }
        let others = sibling_folders(planned, is_of_any_actor);
        let mut unselected_too = with_others(&planned.input, &others, |set| set.count(&wider).ok());
        if wider.selection != query.selection {
            unselected_too.push(dataset.count(&wider)?);
        }
        let mut unscoped = wider.clone();
        unscoped.selection.filters.retain(|name, _| claim.scope.columns().all(|it| it != name));
        // Rows of other scopes may repeat an id, and then make no set to judge.
        let unscoped = (section == Section::Backtest && unscoped.selection != wider.selection)
            .then(|| dataset.count(&unscoped).ok());
        let mut all = query.clone();
        all.selection.filters.retain(|name, _| picks_own_rows(name));
        all.selection.split = None;
        let outcomes = |set: &Dataset| set.cases(&all).ok()?.outcomes().ok();
        let all_cases = with_others(&planned.input, &others, outcomes).pop();
        let all_cases =
            all_cases.or_else(|| (all.selection != query.selection).then(|| outcomes(dataset))?);
        let is_model = |id: &Name| {
            claim.verifier.members.iter().any(|it| it.id == *id && it.kind == VerifierKind::Model)
        };
        let is_judged = |members: &Vec<Name>| match section {
            Section::Independence => matches!(members.as_slice(), [only] if is_model(only)),
            _ => !query.selection.all_of.is_empty() && dataset.has_column(column::VERDICT),
        };
        let parts = parts(claim).into_iter().filter(is_judged).map(|members| {
            let selection =
                query.selection.clone().of_only(members.iter().map(Name::to_string).collect());
            Ok((members, dataset.count(&Query { selection, ..query.clone() })?))
        });
        check_one_version_each(dataset, &query, &query.selection.all_of)?;
        Ok(Self {
            unselected_too,
            unscoped: unscoped.flatten(),
            all_cases,
            parts: parts.collect::<Result<_, Error>>()?,
            attempts: Vec::new(),
        })
    }

    /// `asked` counts the verifier's own attempts in a backtest.
    pub fn add_attempts(
        &mut self,
        (dataset, asked): (&Dataset, &Query),
        planned: &Planned,
        claim: &Claim,
    ) {
        let wider = with_held_out_rows(asked, planned, claim);
        let count = |set: &Dataset| set.count(&wider).ok();
        self.attempts = with_others(&planned.input, &sibling_folders(planned, false), count);
        self.attempts
            .extend((wider.selection != asked.selection).then(|| count(dataset)).flatten());
    }
}

fn with_held_out_rows(asked: &Query, planned: &Planned, claim: &Claim) -> Query {
    let mut wider = asked.clone();
    wider.selection.filters.retain(|name, value| {
        picks_own_rows(name)
            || (value == Scope::ANY && claim.treatment() != Treatment::ExactCheck)
            || !planned.provenance.holdout.contains_key(name)
    });
    wider
}

/// A folder such as `split=test` picks rows as `holdout` does.
fn sibling_folders(
    Planned { input, provenance, .. }: &Planned,
    is_of_any_actor: bool,
) -> Vec<PathBuf> {
    folders::beside(&input.paths, |name| {
        [Scope::SPLIT, column::CT, column::EPOCH].contains(&name)
            || (is_of_any_actor && name == column::ACTOR_ID)
            || (provenance.holdout.contains_key(name) && !picks_own_rows(name))
    })
}

/// Reads the input together with other folders or, if they make no one set, each of those alone.
/// They are not the plan's, so one that cannot be read shows nothing.
fn with_others<T>(
    input: &Input,
    others: &[PathBuf],
    read: impl Fn(&Dataset) -> Option<T>,
) -> Vec<T> {
    if others.is_empty() {
        return Vec::new();
    }
    let read = |paths| read(&Input { paths, ..input.clone() }.open().ok()?);
    let own = input.paths.iter().filter_map(|path| path.canonicalize().ok());
    match read(own.chain(others.iter().cloned()).collect()) {
        Some(together) => vec![together],
        None => others.iter().filter_map(|path| read(vec![path.clone()])).collect(),
    }
}

fn parts(claim: &Claim) -> BTreeSet<Vec<Name>> {
    let ids = || claim.verifier.members.iter().map(|member| member.id.clone());
    let without = |left_out: Name| ids().filter(|id| *id != left_out).collect();
    ids().map(|id| vec![id]).chain(ids().map(without)).filter(|part| !part.is_empty()).collect()
}
