//! The registry's contents and their state.

use laas_engine::Verdict;
use laas_registry::{Judged, KeyState};
use laas_workflow::analysis::Results;
use laas_workflow::audit::Recomputed;
use laas_workflow::lifecycle::Listing;
use laas_workflow::status::Statuses;

use crate::page::{Page, or_none, within};

/// Who may gate what. Listings that carry their attempts get a block each.
pub fn listings(listings: &[Listing]) -> String {
    let mut page = Page::default();
    let pin = |listing: &Listing| format!("{}@{}", listing.verifier_id, listing.version);
    if listings.is_empty() {
        page.line("No verifier has been put forward yet. `laas qualify PLAN.toml` does that.");
    } else if listings.iter().all(|listing| listing.attempts.is_empty()) {
        let row = |l: &Listing| {
            let expiry = or_none(l.expires_at.map(|time| time.strftime("%F")));
            [
                pin(l),
                l.actor_id.to_string(),
                format!("{}{}", l.claim_class, within(&l.scope)),
                or_none(l.ct_ceiling),
                l.standing.to_string(),
                expiry,
            ]
        };
        page.table(
            ["verifier", "actor", "claim class", "ceiling", "standing", "expires"],
            listings.iter().map(row),
        );
    }
    for listing in listings.iter().filter(|listing| !listing.attempts.is_empty()) {
        page.heading(
            listing.standing,
            format!(
                "{}{} for `{}` on `{}`",
                pin(listing),
                within(&listing.scope),
                listing.actor_id,
                listing.claim_class
            ),
        );
        listing.decides.iter().for_each(|property| page.field("Decides exactly", property));
        page.field("Ceiling", or_none(listing.ct_ceiling));
        page.field("Type and lineage", format!("{}, {}", listing.kind, listing.lineage));
        page.field("Independence basis", or_none(listing.independence_basis));
        page.field("Expires", or_none(listing.expires_at));
        page.field("Barred from", or_none(listing.barred_from_ct));
        page.field("Fingerprint", listing.fingerprint);
        page.field("Actor's fingerprint", listing.actor_fingerprint);
        for Judged { sequence, recorded_at, signer, attempt, .. } in &listing.attempts {
            let earned = attempt
                .grant
                .as_ref()
                .map_or("nothing".to_owned(), |grant| grant.ct_ceiling.to_string());
            page.gap();
            page.paragraph(format!(
                "Event {sequence}, {recorded_at}: sought {}, earned {earned}",
                attempt.target_ct
            ));
            page.verbatim(format!("  signed by {signer}"));
            [attempt.dossier]
                .iter()
                .chain(&attempt.evidence)
                .for_each(|id| page.verbatim(format!("  {id}")));
        }
    }
    page.finish()
}

/// What is stale, and what to run.
pub fn status(outcome: &Statuses) -> String {
    let mut page = Page::default();
    if outcome.results.is_empty() {
        page.line("Nothing is qualified yet. `laas qualify PLAN.toml` qualifies a verifier.");
    }
    for status in &outcome.results {
        page.heading(
            status.state,
            format!(
                "{}{} for `{}` on `{}`",
                status.verifier,
                within(&status.scope),
                status.actor_id,
                status.claim_class
            ),
        );
        status.notes.iter().for_each(|note| page.paragraph(note));
        page.field("Ceiling", or_none(status.ct_ceiling));
        page.field(
            "Expires",
            or_none(status.expires_at) + if status.expiring { ", which is soon" } else { "" },
        );
        if !status.changed.is_empty() {
            page.field("Changed", status.changed.join(", "));
        }
        if !status.rerun.is_empty() {
            let sections: Vec<_> = status.rerun.iter().map(ToString::to_string).collect();
            page.field("Needs new verdicts", sections.join(", "));
        }
        status.commands.iter().for_each(|command| page.verbatim(format!("$ {command}")));
    }
    for fault in &outcome.rules {
        page.heading(fault.state, "the live gate's rules");
        page.paragraph(&fault.note);
        fault.commands.iter().for_each(|command| page.verbatim(format!("$ {command}")));
    }
    page.finish()
}

/// Whether stored results follow from their data.
pub fn recomputed(outcome: &Results<Recomputed>) -> String {
    let mut page = Page::default();
    if outcome.results.is_empty() {
        page.line("There is no result to recompute.");
    }
    for result in &outcome.results {
        let word = match result.verdict {
            Verdict::Pass => "agrees",
            Verdict::Fail => "DIFFERS",
            Verdict::Indeterminate => "NO DATA",
        };
        page.verbatim(format!("{word:8} {}", result.evidence_id));
        result.differences.iter().for_each(|difference| page.item(difference));
    }
    page.finish()
}

/// The registry's keys.
pub fn keys(keys: &[&KeyState]) -> String {
    let mut page = Page::default();
    for state in keys {
        let standing = match (state.compromised, state.revoked) {
            (true, _) => "compromised",
            (_, true) => "revoked",
            _ => "current",
        };
        page.verbatim(format!("{standing:11} {}", state.key));
    }
    page.finish()
}
