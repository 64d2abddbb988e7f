//! What a plan's sections, and the registry, hold against it beyond each section's own result.

use std::collections::BTreeMap;

use laas_engine::qualify::{Claim, Code, Finding};
use laas_engine::text::counted;
use laas_engine::{EscapeRate, independence};
use laas_evidence::Section;
use laas_policy::Bundle;
use laas_registry::Ledger;

use super::Plan;
use super::overlap::{self, Overlap};
use super::scanning::Scanned;
use crate::Error;

pub(super) fn revoked_member(ledger: &Ledger, claim: &Claim) -> Option<Finding> {
    let member = ledger.revoked_member(&claim.verifier, &claim.actor.id, &claim.claim_class)?;
    let message =
        format!("The member `{member}` has been revoked. Qualify it again, or replace it.");
    Some(Finding::new(Code::MemberRevoked, message))
}

/// A bound needs held-out rows, but an exact check may not fail on any.
pub(super) fn escapes_beside(scanned: &BTreeMap<Section, Scanned>) -> Option<Finding> {
    let escapes: u64 = scanned.values().map(|data| data.escapes_beside).sum();
    let message = format!(
        "The check is said to be exact, and it passed {} in rows of the plan's files that were not selected.",
        counted(escapes, "wrong action")
    );
    (escapes > 0).then(|| Finding::new(Code::NotExact, message))
}

/// An error that both parties make is one that the verifier passes. So keeping fewer passes than
/// blocks lowers phi, and no other rate can stand in for it.
pub(super) fn phi_on_undeclared_rows(
    plan: &Plan,
    scanned: &BTreeMap<Section, Scanned>,
) -> Option<Finding> {
    let (backtest, independence) =
        (scanned.get(&Section::Backtest)?, scanned.get(&Section::Independence)?);
    let is_declared =
        plan.backtest.decided_on == EscapeRate::EscapesPerAction && plan.backtest.weights.is_none();
    if is_declared
        || plan.sections.get(&Section::Independence)?.is_random
        || !independence.counts.has_verdicts
    {
        return None;
    }
    let earlier = overlap::encode(backtest.cases.as_ref()?);
    let shared = Overlap::new(&earlier, independence.cases.as_ref()?);
    let message = "These are the backtest's rows, which are not declared to be a random sample, and \
        labelling blocks more often than passes lowers phi. Use other cases or, if these were drawn \
        without regard to verdicts, declare `sampling = \"random\"` in this section.";
    shared
        .is_a_copy(Section::Backtest)
        .then(|| Finding::new(Code::IndependenceIndeterminate, message))
}

/// A backtest that also says how the verifier did by itself may show that it is not independent.
pub(super) fn phi_in_the_backtest(
    plan: &Plan,
    scanned: &BTreeMap<Section, Scanned>,
    bundle: &Bundle,
) -> Result<Option<Finding>, Error> {
    let Some(counts) = scanned.get(&Section::Backtest).and_then(|data| data.attempts.as_ref())
    else {
        return Ok(None);
    };
    let settings = independence::Settings {
        max_cluster_size: plan.backtest.max_cluster_size,
        ..Default::default()
    };
    let result = independence::one(
        counts,
        counts.verifiers.first().and_then(Option::as_deref),
        bundle,
        settings,
    )?;
    let message = format!(
        "The backtest's `verifier_truth` column speaks against it. {}",
        result.notes.reasons().first().map_or("", String::as_str)
    );
    Ok(result.shown_failure.then(|| Finding::new(Code::CorrelationShownTooHigh, message)))
}
