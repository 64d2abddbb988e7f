//! The state of a registry: who may gate what, what expires and what is stale.

use std::collections::BTreeMap;

use laas_evidence::EvidenceId;
use laas_registry::{Entry, Event, Snapshot, Standing};
use laas_results::{Listing, RulesFault, State, Status, Statuses};

use super::glossary::{self, glossary};
use super::registry::{keys, pin};
use super::*;
use crate::plot::strips::{Bound, Scale};

const MOST_LISTINGS: usize = 1000;
const EVENTS_SHOWN: usize = 20;
/// What ends this soon is named in the headline, whether or not a warning was asked for.
const DAYS_OF_NOTICE: f64 = 14.0;
const SECONDS_A_DAY: f64 = 86_400.0;

/// The page on each dossier, by its path from the overview.
pub type Pages = BTreeMap<EvidenceId, String>;

impl Report {
    /// What is stale at some time, and what to run.
    ///
    /// With the registry and its listings at that time, it is an overview of them too.
    pub fn status(
        status: &Statuses,
        at: Timestamp,
        registry: Option<(&Snapshot, &[Listing], &Pages)>,
    ) -> Self {
        let subject = format!("As of {}", moment(at));
        let mut report = Self::new("Registry overview", subject, status.verdict);
        let faults = status.rules.iter().map(fault);
        report.checks = status.results.iter().map(check).chain(faults).collect();
        let none = "Nothing is qualified yet. `laas qualify PLAN.toml` qualifies a verifier.";
        let states = blocks![
            status.results.is_empty().then(|| Block::line(none)),
            status.results.iter().map(state),
            status.rules.iter().map(|found| blocks![fault(found), commands(&found.commands)]),
        ];
        report.section("What has changed", Block::Summary(states));
        let Some((snapshot, listings, pages)) = registry else { return report };

        let (mut current, lapsed): (Vec<_>, Vec<_>) =
            listings.iter().partition(|l| l.standing == Standing::Current);
        current.sort_by_key(|listing| listing.expires_at);
        let mut open = snapshot.ledger().findings();
        open.retain(|finding| finding.closure.is_none());
        report.lead(Block::Decision(decision(status, &current, open.len() as u64, at)));
        if !current.is_empty() {
            report.lead(Block::Heading("Who may gate what".to_owned()));
            report.lead(grants(&current, status, at, (snapshot, pages)));
        }
        report.section(
            "Open findings",
            open.iter().take(MOST_ROWS).map(|it| review::finding(it, at)),
        );
        report.section("Not in force", (!lapsed.is_empty()).then(|| not_in_force(&lapsed, pages)));
        report.section("Latest events", events(snapshot));
        report.section("Keys", keys(snapshot.ledger().keys()));
        report.section("How to check this", how_to_check(snapshot));
        report.section("Glossary", glossary(&[glossary::PARTIES, glossary::QUALIFICATION]));
        report
    }
}

fn decision(status: &Statuses, current: &[&Listing], open_findings: u64, at: Timestamp) -> Ruling {
    let soonest = current.first().and_then(|first| days_left(first, at));
    let troubled: Vec<_> = status.results.iter().filter(|s| s.verdict() != Verdict::Pass).collect();
    let in_force = match current.len() as u64 {
        0 => "No qualification is in force".to_owned(),
        1 => "1 qualification is in force".to_owned(),
        number => format!("{} qualifications are in force", count(number)),
    };
    let decision = match (troubled.len() + status.rules.len()) as u64 {
        0 if current.is_empty() => in_force,
        0 if let Some(days) = soonest.filter(|days| *days <= DAYS_OF_NOTICE) => {
            format!("{in_force}, and the next to expire does so {}", in_days(days))
        }
        0 if open_findings > 0 => {
            format!("{in_force}, with {}", counted(open_findings, "open finding"))
        }
        0 => format!("{in_force}, and nothing needs attention"),
        1 => format!("{in_force}, and 1 needs attention"),
        number => format!("{in_force}, and {} need attention", count(number)),
    };
    let names: Vec<_> =
        troubled.iter().take(LEADING_ROWS).map(|status| code(&status.verifier)).collect();
    let more = if troubled.len() > names.len() { " and others" } else { "" };
    let limit = "Each qualification was compared with its plan and files. What is actually \
                 deployed was not seen.";
    let next = current.first().and_then(|first| {
        Some(format!("The next to expire is {}, on {}.", pin(first), moment(first.expires_at?)))
    });
    Ruling::new(status.verdict, decision)
        .because((!names.is_empty()).then(|| format!("Look at {}{more}.", names.join(", "))))
        .because([limit])
        .because(next)
        .because(status.rules.iter().map(|fault| &fault.note))
}

fn judged(status: &Status) -> Ruling {
    let (scope, role) = (within(&status.scope), role(&status.actor_id, &status.claim_class));
    let subject = format!("{}{scope} {role}", code(&status.verifier));
    Ruling::worded(status.verdict(), status.state, subject).because(&status.notes)
}

fn facts(status: &Status) -> Facts {
    let soon = if status.expiring { ", which is soon" } else { "" };
    let rerun: Vec<_> = status.rerun.iter().map(ToString::to_string).collect();
    let listed = |names: &[String]| (!names.is_empty()).then(|| literal(names.join(", ")));
    Facts::new()
        .with("Ceiling", or_unknown(status.ct_ceiling))
        .with("Expires", or_unknown(status.expires_at) + soon)
        .with_any("Changed", listed(&status.changed))
        .with_any("Needs new verdicts", listed(&rerun))
}

fn state(status: &Status) -> Vec<Block> {
    blocks![judged(status), facts(status), commands(&status.commands)]
}

/// A test case has only its reasons, so the facts join them.
fn check(status: &Status) -> Ruling {
    let facts = facts(status).0.into_iter();
    judged(status).because(facts.map(|(label, value)| format!("{label}: {}", value.text)))
}

fn fault(fault: &RulesFault) -> Ruling {
    Ruling::worded(fault.state.verdict(), fault.state, "the live gate's rules")
        .because([&fault.note])
}

fn commands(commands: &[String]) -> Block {
    Block::verbatim(commands.iter().map(|command| format!("$ {command}")))
}

/// Who has signed off the dossier that a listing rests on.
fn signers(listing: &Listing, snapshot: &Snapshot) -> String {
    let known = snapshot.ledger().qualifications_of(&listing.verifier_id).iter();
    let mut attempts = known.flat_map(|it| &it.attempts);
    let judged = attempts.find(|it| Some(it.attempt.dossier) == listing.dossier_id);
    let review = judged.map(|judged| snapshot.ledger().review_of(judged)).unwrap_or_default();
    match Vec::from_iter(review.signed().map(|it| code(&it.step.by))).as_slice() {
        [] => "not signed off".to_owned(),
        names => format!("signed off by {}", names.join(", ")),
    }
}

fn days_left(listing: &Listing, at: Timestamp) -> Option<f64> {
    listing.expires_at.map(|end| end.duration_since(at).as_secs_f64() / SECONDS_A_DAY)
}

fn in_days(days: f64) -> String {
    if days < 1.0 {
        "within a day".to_owned()
    } else {
        format!("in {}", counted(days as u64, "day"))
    }
}

fn name(listing: &Listing, pages: &Pages) -> Cell {
    let link = listing.dossier_id.and_then(|id| pages.get(&id)).cloned();
    let role = role(&listing.actor_id, &listing.claim_class);
    Cell { link, ..Cell::detailed(pin(listing), role + &within(&listing.scope)) }
}

fn grants(
    current: &[&Listing],
    status: &Statuses,
    at: Timestamp,
    (snapshot, pages): (&Snapshot, &Pages),
) -> Table {
    let state = |listing: &Listing| {
        let pin = format!("{}@{}", listing.verifier_id, listing.version);
        let ours = |s: &&Status| {
            (&s.verifier, &s.actor_id, &s.claim_class, &s.scope)
                == (&pin, &listing.actor_id, &listing.claim_class, &listing.scope)
        };
        match status.results.iter().find(ours).map(|status| (status.state, status.expiring)) {
            None | Some((State::Retired, _)) => (Tone::Open, "replaced"),
            Some((State::Unchanged, false)) => (Tone::Good, "unchanged"),
            Some((State::Unchanged, true)) => (Tone::Open, "expiring"),
            Some((State::Unknown, _)) => (Tone::Open, "unknown"),
            Some((State::RevalidationRequired, _)) => (Tone::Bad, "changed"),
            Some((State::FindingDue, _)) => (Tone::Open, "finding due"),
            Some((State::Unsigned, _)) => (Tone::Open, "unsigned"),
            Some((State::Suspended, _)) => (Tone::Bad, "suspended"),
            Some((State::Stale, _)) => (Tone::Bad, "stale"),
        }
    };
    let shown = current.iter().take(MOST_LISTINGS);
    let row = |listing: &&Listing| {
        let ((tone, state), left) =
            (state(listing), in_days(days_left(listing, at).unwrap_or_default()));
        row![
            name(listing, pages),
            or_unknown(listing.ct_ceiling),
            Cell::detailed(or_unknown(listing.expires_at.map(day)), left),
            Cell::badge(tone, state).with_detail(signers(listing, snapshot))
        ]
    };
    let marks = |listing: &&Listing| Bound {
        observed: Some(0.0),
        upper: days_left(listing, at),
        tone: state(listing).0,
        ..Bound::NONE
    };
    Table::new(["Verifier", "Up to", "Expires", "State"], shown.clone().map(row))
        .plotting(Scale::DaysLeft, shown.map(marks))
        .out_of(current.len())
        .noting("Soonest to expire first. The gate accepts every one of these, whatever its state.")
}

fn not_in_force(lapsed: &[&Listing], pages: &Pages) -> Table {
    let row = |listing: &&Listing| {
        let dossier = listing.dossier_id.map(|id| code(format!("{:.12}", id.digest.hex())));
        let barred = listing.barred_from_ct.map(|tier| format!("barred from {tier}"));
        let standing = Cell::badge(Tone::Bad, spelt_out(listing.standing));
        row![
            name(listing, pages),
            standing.with_detail(barred.unwrap_or_default()),
            or_unknown(dossier)
        ]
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
            Event::Searched(record) => {
                format!("{} at {}", counted(record.verifiers.len() as u64, "verifier"), record.ct)
            }
            Event::Tuned { verifier, .. } => named(verifier),
            Event::AuditStarted { verifier, .. } => code(verifier),
            Event::AuditResult(it) => {
                format!("{} of {}", code(&it.name), code(&it.subject.verifier))
            }
            Event::ReviewRequired { signatures } => counted(u64::from(*signatures), "signature"),
            Event::Reviewed(signed) => {
                let holder = snapshot.ledger().holder(signed.note.by);
                format!("{}, by {}", code(&signed.note.verifier), code(holder))
            }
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

fn how_to_check(snapshot: &Snapshot) -> Vec<Block> {
    let checkpoint = snapshot.checkpoint();
    let how = "This page is not signed, but the log behind it is. Get `trust.pub` from a validator by \
               another route, and run these in the workspace.";
    let commands = ["laas registry verify --trust trust.pub", "laas status --trust trust.pub"];
    let log = Facts::new()
        .with("Events in the log", count(checkpoint.size))
        .with("Root of the log", code(checkpoint.root));
    blocks![Block::paragraph(how), Block::verbatim(commands), log]
}
