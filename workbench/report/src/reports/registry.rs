//! The overview of a registry: who may gate what, what expires and what is stale.

use laas_engine::text::counted;
use laas_registry::{Entry, Event, KeyState, Snapshot, Standing};

use laas_workflow::lifecycle::{self, Listing};
use laas_workflow::status::{State, Status, Statuses};

use super::glossary::{self, glossary};
use super::*;
use crate::Report;
use crate::document::{Cell, Check, Table, Tone, row};
use crate::page::within;
use crate::plot::strips::{Bound, Scale};

const MOST_LISTINGS: usize = 1000;
const EVENTS_SHOWN: usize = 20;
const SECONDS_A_DAY: f64 = 86_400.0;

impl Report {
    /// A registry at some time, with what [`status`](laas_workflow::status::status) found then.
    pub fn registry(snapshot: &Snapshot, status: &Statuses, at: Timestamp) -> Self {
        let listings = lifecycle::list(snapshot, at);
        let (mut current, lapsed): (Vec<_>, Vec<_>) =
            listings.iter().partition(|l| l.standing == Standing::Current);
        current.sort_by_key(|listing| listing.expires_at);
        let troubled: Vec<_> =
            status.results.iter().filter(|s| s.verdict() != Verdict::Pass).collect();
        let in_force = match current.len() as u64 {
            0 => "No qualification is in force".to_owned(),
            1 => "1 qualification is in force".to_owned(),
            number => format!("{} qualifications are in force", count(number)),
        };
        let decision = match (troubled.len() + status.rules.len()) as u64 {
            0 if current.is_empty() => in_force,
            number if current.is_empty() => format!("{in_force}, and {} lapsed", count(number)),
            0 => format!("{in_force}, and nothing needs attention"),
            1 => format!("{in_force}, and 1 needs attention"),
            number => format!("{in_force}, and {} need attention", count(number)),
        };
        let mut report = Self::new(
            "Registry overview",
            format!("As of {}", moment(at)),
            status.verdict,
            decision,
        );
        let names: Vec<_> =
            troubled.iter().take(LEADING_ROWS).map(|status| code(&status.verifier)).collect();
        let more = if troubled.len() > names.len() { " and others" } else { "" };
        report
            .reasons
            .extend((!names.is_empty()).then(|| format!("Look at {}{more}.", names.join(", "))));
        report.reasons.push(
            "Each qualification was compared with its plan and files. What is actually deployed was not seen.".to_owned(),
        );
        report.reasons.extend(current.first().and_then(|first| {
            Some(format!("The next to expire is {}, on {}.", pin(first), moment(first.expires_at?)))
        }));
        let check = |status: &Status| Check {
            name: title(status),
            verdict: status.verdict(),
            reasons: troubles(status),
        };
        report.checks = status.results.iter().map(check).collect();
        report.reasons.extend(status.rules.iter().map(|fault| fault.note.clone()));
        report.checks.extend(status.rules.iter().zip(1..).map(|(fault, number)| Check {
            name: format!("The live gate's rules, finding {number}"),
            verdict: fault.state.verdict(),
            reasons: vec![fault.note.clone()],
        }));

        if !current.is_empty() {
            report.summary = vec![
                Block::Heading("Who may gate what".to_owned()),
                grants(&current, status, at).into(),
            ];
        }
        let noted =
            status.results.iter().filter(|s| s.verdict() != Verdict::Pass || !s.notes.is_empty());
        let attention = noted.take(MOST_ROWS).flat_map(|status| {
            let commands =
                (!status.commands.is_empty()).then(|| Block::Verbatim(status.commands.clone()));
            [Block::Heading(title(status)), Block::Items(troubles(status))]
                .into_iter()
                .chain(commands)
        });
        report.section("What needs attention", attention);
        report.section("Not in force", (!lapsed.is_empty()).then(|| not_in_force(&lapsed).into()));
        report.section("Latest events", [events(snapshot).into()]);
        report.section("Keys", [Block::Facts(snapshot.ledger().keys().map(key).collect())]);
        report.section("How to check this", how_to_check(snapshot));
        report.section("Glossary", glossary(&[glossary::PARTIES, glossary::QUALIFICATION]));
        report
    }
}

fn pin(listing: &Listing) -> String {
    code(format!("{}@{}", listing.verifier_id, listing.version))
}

fn role(listing: &Listing) -> Cell {
    Cell::detailed(
        pin(listing),
        format!(
            "for {} on {}{}",
            code(&listing.actor_id),
            code(&listing.claim_class),
            in_code(&within(&listing.scope))
        ),
    )
}

fn title(status: &Status) -> String {
    format!(
        "{} for {} on {}{}",
        code(&status.verifier),
        code(&status.actor_id),
        code(&status.claim_class),
        in_code(&within(&status.scope))
    )
}

fn troubles(status: &Status) -> Vec<String> {
    let changed: Vec<_> = status.changed.iter().map(code).collect();
    let mut troubles =
        Vec::from_iter((!changed.is_empty()).then(|| format!("Changed: {}.", changed.join(", "))));
    troubles.extend(status.notes.iter().cloned());
    let expiry = status.expires_at.filter(|_| status.expiring);
    troubles.extend(expiry.map(|time| format!("It expires soon, on {}.", moment(time))));
    if !status.rerun.is_empty() {
        let sections: Vec<_> = status.rerun.iter().map(spelt_out).collect();
        troubles.push(format!("New verdicts are needed for: {}.", sections.join(", ")));
    }
    troubles
}

fn grants(current: &[&Listing], status: &Statuses, at: Timestamp) -> Table {
    let state = |listing: &Listing| {
        let name = format!("{}@{}", listing.verifier_id, listing.version);
        let ours = |s: &&Status| {
            (&s.verifier, &s.actor_id, &s.claim_class, &s.scope)
                == (&name, &listing.actor_id, &listing.claim_class, &listing.scope)
        };
        match status.results.iter().find(ours).map(|status| (status.state, status.expiring)) {
            None | Some((State::Retired, _)) => (Tone::Open, "replaced"),
            Some((State::Unchanged, false)) => (Tone::Good, "unchanged"),
            Some((State::Unchanged, true)) => (Tone::Open, "expiring"),
            Some((State::Unknown, _)) => (Tone::Open, "unknown"),
            Some((State::RevalidationRequired, _)) => (Tone::Bad, "changed"),
            Some((State::Stale, _)) => (Tone::Bad, "stale"),
        }
    };
    let days = |listing: &Listing| {
        listing.expires_at.map(|end| end.duration_since(at).as_secs_f64() / SECONDS_A_DAY)
    };
    let shown = current.iter().take(MOST_LISTINGS);
    let row = |listing: &&Listing| {
        let ((tone, state), left) = (state(listing), days(listing).unwrap_or_default());
        let left = if left < 1.0 {
            "within a day".to_owned()
        } else {
            format!("in {}", counted(left as u64, "day"))
        };
        row![
            role(listing),
            or_unknown(listing.ct_ceiling),
            Cell::detailed(or_unknown(listing.expires_at.map(day)), left),
            Cell::badge(tone, state)
        ]
    };
    let marks = |listing: &&Listing| Bound {
        observed: Some(0.0),
        upper: days(listing),
        tone: state(listing).0,
        ..Bound::NONE
    };
    Table::new(["Verifier", "Up to", "Expires", "State"], shown.clone().map(row))
        .plotting(Scale::DaysLeft, shown.map(marks))
        .out_of(current.len())
        .noting("Soonest to expire first. The gate accepts every one of these, whatever its state.")
}

fn not_in_force(lapsed: &[&Listing]) -> Table {
    let row = |listing: &&Listing| {
        let dossier = listing.dossier_id.map(|id| code(format!("{:.12}", id.digest.hex())));
        let barred = listing.barred_from_ct.map(|tier| format!("barred from {tier}"));
        let standing = Cell::badge(Tone::Bad, spelt_out(listing.standing));
        row![role(listing), standing.with_detail(barred.unwrap_or_default()), or_unknown(dossier)]
    };
    Table::new(["Verifier", "Standing", "Dossier"], lapsed.iter().take(MOST_LISTINGS).map(row))
        .out_of(lapsed.len())
        .noting("`laas report DOSSIER` writes the report on any of them.")
}

fn events(snapshot: &Snapshot) -> Table {
    let entries = snapshot.ledger().entries();
    let row = |entry: &Entry| {
        let about = match &entry.event {
            Event::Attempted(attempt) => code(attempt.verifier.pin()),
            Event::Ended(ending) => code(format!("{}@{}", ending.verifier, ending.version)),
            Event::Withdrawn { verifier, .. } => code(verifier),
            Event::Tuned { verifier, .. } => named(verifier),
            Event::KeyAdded(added) => code(&added.name),
            Event::KeyRevoked { key, .. } => code(key),
            Event::BundlePinned { bundle_id, .. } => code(bundle_id),
            Event::RulesPinned { rules, .. } => code(format!("{:.12}", rules.digest.hex())),
        };
        let what = format!("{}: {about}", capitalized(entry.event.kind().replace('-', " ")));
        row![
            entry.sequence,
            day(entry.recorded_at),
            Cell::detailed(what, entry.reason.as_deref().unwrap_or_default())
        ]
    };
    Table::new(["Event", "Date", "What happened"], entries.iter().rev().take(EVENTS_SHOWN).map(row))
        .out_of(entries.len())
        .noting("Newest first.")
}

fn key(state: &KeyState) -> (String, Cell) {
    let (tone, standing) = match (state.compromised, state.revoked) {
        (true, _) => (Tone::Bad, "compromised"),
        (_, true) => (Tone::Neutral, "revoked"),
        _ => (Tone::Good, "current"),
    };
    (code(&state.key.name), Cell::badge(tone, standing).with_detail(code(state.key.key)))
}

fn how_to_check(snapshot: &Snapshot) -> [Block; 3] {
    let checkpoint = snapshot.checkpoint();
    let how = "This page is not signed, but the log behind it is. Get `trust.pub` from a validator by \
               another route, and run these in the workspace.";
    [
        Block::paragraph(how),
        Block::Verbatim(
            ["laas registry verify --trust trust.pub", "laas status --trust trust.pub"]
                .map(str::to_owned)
                .into(),
        ),
        Block::facts([
            ("Events in the log", count(checkpoint.size).into()),
            ("Root of the log", code(checkpoint.root).into()),
        ]),
    ]
}
