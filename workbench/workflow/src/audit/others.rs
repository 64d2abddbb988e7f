//! What the audits in one workspace have to do with each other. An action is wrong in all of
//! them or in none.

use std::collections::{BTreeSet, HashSet};

use laas_counts::Truth;
use laas_counts::canonical::canonical;
use laas_engine::audit::{Design, Labels, Reason, Step};
use laas_evidence::{Digest, EvidenceId};
use laas_registry::may_be_one;

use super::folder::{Folder, State};
use super::pool::Row;
use crate::{Error, Workspace, verification};

impl State {
    /// Whether it is another audit of the same verifier.
    pub(super) fn is_beside(&self, other: &Design) -> bool {
        self.design.name != other.name && may_be_one(&self.design.verifier_id, &other.verifier_id)
    }

    /// Whether it is another audit whose labels answer the same question, whoever the verifier.
    fn shares_labels_with(&self, other: &Design) -> bool {
        let may_be = |own: &Option<String>, its: &Option<String>| {
            own.as_ref().zip(its.as_ref()).is_none_or(|(own, its)| may_be_one(own, its))
        };
        self.is_beside(other)
            || self.design.name != other.name
                && may_be(&self.design.claim_class, &other.claim_class)
                && may_be(&self.design.actor_id, &other.actor_id)
    }

    /// Whether it has labelled as wrong this action of another audit.
    pub(super) fn has_as_wrong(&self, row: &Row, other: &Design) -> bool {
        let Some(content) = self.wrong.get(&row.id) else { return false };
        let is_one_pool = self.design.origin.dataset_sha256 == other.origin.dataset_sha256;
        // An export may have gained or lost columns.
        let has_its_values = |then: &BTreeSet<Digest>| {
            let now = row.values();
            let shared = then.intersection(&now).count();
            shared > 0 && 4 * shared >= 3 * then.len().min(now.len())
        };
        self.shares_labels_with(other)
            && (is_one_pool && (self.is_beside(other) || content.is_none())
                || content.is_some() && *content == row.content()
                || self.wrong_values.get(&row.id).is_some_and(has_its_values))
    }
}

/// The audits here. Refuses if one that found escapes in the same pool is missing, since new labels
/// could not be held to it.
pub(super) fn all_here(workspace: &Workspace, own: &Design) -> Result<Vec<State>, Error> {
    let states = workspace.audit_states()?;
    if !workspace.registry().exists() {
        return Ok(states);
    }
    let (snapshot, here) = (
        workspace.snapshot()?,
        HashSet::<_>::from_iter(states.iter().map(|it| it.design.document().id().digest)),
    );
    for (_, result) in snapshot.ledger().audit_results() {
        if result.shows.has_escapes
            && !here.contains(&result.design.digest)
            && may_be_one(&result.subject.verifier, &own.verifier_id)
            && verification::typed::<Design>(&snapshot, result.design)?.origin.dataset_sha256
                == own.origin.dataset_sha256
        {
            let fault = format!(
                "the audit `{}` found escapes in this pool, and has no folder here",
                result.name
            );
            return Err(Error::request(fault, "put it back in `audits/`; nothing was added"));
        }
    }
    Ok(states)
}

/// Why an audit with no seeded faults cannot pass.
pub(super) fn untested(tested: &str) -> String {
    format!(
        "The labellers of the audit `{tested}` missed seeded faults, and this one allows for none. Audit again with `--seeded-faults`."
    )
}

/// Gives an audit's wrong labels, as a second opinion, to each other audit that has those actions as correct.
pub(super) fn dispute(workspace: &Workspace, own: &State) -> Result<(), Error> {
    for other in workspace.audit_states()?.iter().filter(|it| it.shares_labels_with(&own.design)) {
        let mut folder = Folder::open(workspace, &other.design.name)?;
        let (labeller, mut wrong) =
            (folder.labeller(format!("audit {}", own.design.name)), Vec::new());
        for (item, at) in folder.audit.items().iter().zip(0..) {
            if matches!(item.reason, Reason::Passed { .. })
                && item.labels.values().any(|it| *it == Truth::Correct)
                && folder.audit.truth(item) != Truth::Wrong
                && !item.labels.contains_key(&labeller)
                && own.has_as_wrong(&folder.row(item)?, &other.design)
            {
                wrong.push(at);
            }
        }
        if !wrong.is_empty() {
            let labels = vec![Labels { labeller: Some(labeller), wrong, ..Labels::default() }];
            folder.take(Step { labels, ..Step::default() }, None, &workspace.bundle()?)?;
            folder.sign(workspace)?;
        }
    }
    Ok(())
}

/// The verifier's audits that showed a failure, each with the ids of the actions that it drew.
pub(super) fn failed(
    workspace: &Workspace,
    design: &Design,
) -> Result<Vec<(EvidenceId, HashSet<String>)>, Error> {
    let states = workspace.audit_states()?;
    let bad =
        states.iter().filter(|it| it.is_beside(design) && it.shows().failed_from_ct.is_some());
    let ids = |State { design, .. }: &State| {
        let rows = Folder::open(workspace, &design.name)?.drawn_rows()?;
        Ok((
            design.document().id(),
            rows.iter().map(|row| canonical(&row.id).into_owned()).collect(),
        ))
    };
    bad.map(ids).collect()
}
