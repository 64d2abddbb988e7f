//! A registry's contents.

use laas_registry::{Judged, KeyState, Standing};
use laas_results::{Listing, Recomputed};

use super::*;

impl Report {
    /// Who may gate what. Listings that carry their attempts are shown in detail.
    pub fn listings(listings: &[Listing]) -> Self {
        let none = "No verifier has been put forward yet. `laas qualify PLAN.toml` does that.";
        let content = match listings.iter().any(|listing| !listing.attempts.is_empty()) {
            _ if listings.is_empty() => blocks![Block::line(none)],
            true => blocks![listings.iter().map(detail)],
            false => blocks![table(listings)],
        };
        // A listing's standing is not a verdict on the registry, so it is no check.
        Self { checks: Vec::new(), ..Self::notice("Registry", content) }
    }

    /// Whether stored results follow from their data.
    pub fn recomputed(Results { verdict, results }: &Results<Recomputed>) -> Self {
        let each = results.iter().map(|result| {
            let word = match result.verdict {
                Verdict::Pass => "agrees",
                Verdict::Fail => "DIFFERS",
                Verdict::Indeterminate => "NO DATA",
            };
            let line = format!("{word:8} {}", result.evidence_id);
            [Block::verbatim([line]), Block::items(&result.differences)]
        });
        let none = results.is_empty().then(|| Block::line("There is no result to recompute."));
        Self::short("Recomputation", *verdict, blocks![none, each])
    }

    /// The registry's keys.
    pub fn keys(states: &[&KeyState]) -> Self {
        Self::notice("Keys", keys(states.iter().copied()))
    }
}

pub(super) fn keys<'a>(states: impl Iterator<Item = &'a KeyState>) -> Block {
    Block::verbatim(states.map(|state| {
        let standing = match (state.compromised, state.revoked) {
            (true, _) => "compromised",
            (_, true) => "revoked",
            _ => "current",
        };
        format!("{standing:11} {}", state.key)
    }))
}

pub(super) fn pin(listing: &Listing) -> String {
    code(format!("{}@{}", listing.verifier_id, listing.version))
}

fn table(listings: &[Listing]) -> Table {
    let row = |listing: &Listing| {
        let class = code(&listing.claim_class) + &within(&listing.scope);
        let expiry = or_unknown(listing.expires_at.map(|time| time.strftime("%F")));
        let (actor, ceiling) = (code(&listing.actor_id), or_unknown(listing.ct_ceiling));
        row![pin(listing), actor, class, ceiling, listing.standing, expiry]
    };
    let header = ["Verifier", "Actor", "Claim class", "Ceiling", "Standing", "Expires"];
    Table::new(header, listings.iter().map(row))
}

fn detail(listing: &Listing) -> Vec<Block> {
    let verdict = if listing.standing == Standing::Current { Verdict::Pass } else { Verdict::Fail };
    let (scope, role) = (within(&listing.scope), role(&listing.actor_id, &listing.claim_class));
    let ruling =
        Ruling::worded(verdict, listing.standing, format!("{}{scope} {role}", pin(listing)));
    let facts = Facts::new()
        .with_any("Decides exactly", listing.decides.as_ref().map(literal))
        .with("Ceiling", or_unknown(listing.ct_ceiling))
        .with("Type and lineage", format!("{}, {}", listing.kind, listing.lineage))
        .with("Independence basis", or_unknown(listing.independence_basis))
        .with("Expires", or_unknown(listing.expires_at))
        .with("Barred from", or_unknown(listing.barred_from_ct))
        .with("Fingerprint", listing.fingerprint)
        .with("Actor's fingerprint", listing.actor_fingerprint);
    blocks![ruling, facts, listing.attempts.iter().map(attempt)]
}

fn attempt(Judged { sequence, recorded_at, signer, attempt, .. }: &Judged) -> Block {
    let earned = attempt.grant.as_ref().map_or("nothing".to_owned(), |g| g.ct_ceiling.to_string());
    let sought = attempt.target_ct;
    let event = format!("Event {sequence}, {recorded_at}: sought {sought}, earned {earned}");
    let ids = [&attempt.dossier].into_iter().chain(&attempt.evidence).map(|id| format!("  {id}"));
    let lines = [format!("  signed by {signer}")].into_iter().chain(ids);
    Block::summary([Block::Paragraph(event), Block::verbatim(lines)])
}
