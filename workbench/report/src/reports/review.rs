//! Findings and sign-offs.

use laas_registry::{Finding, Remark, Review, SignOff, Standing, Step};
use laas_results::Reviewed;

use super::*;

impl Report {
    /// Each dossier's review in full.
    pub fn reviews(Results { verdict, results }: &Results<Reviewed>, at: Timestamp) -> Self {
        let whole = |one: &Reviewed| {
            let dossier = Facts::new().with("Dossier", code(one.dossier_id));
            blocks![
                standing(one, at),
                dossier.with("Author", code(&one.author)),
                record(&one.review, at)
            ]
        };
        let none = results.is_empty().then(|| Block::line("No qualification is up for review."));
        Self::short("Review", *verdict, blocks![none, results.iter().map(whole)])
    }

    /// Only where each stands.
    pub fn review_standings(results: &[Reviewed], at: Timestamp) -> Self {
        Self::notice("Review", results.iter().map(|one| standing(one, at)))
    }
}

fn standing(one: &Reviewed, at: Timestamp) -> Ruling {
    let role = role(&one.actor_id, &one.claim_class);
    let subject = format!("{}{} {role}", code(&one.verifier), within(&one.scope));
    let word = match one.standing {
        Standing::Current if !one.changed.is_empty() => "changed".to_owned(),
        Standing::Current if one.is_in_doubt() => "unknown".to_owned(),
        Standing::Current if one.review.signed().count() > 0 => "signed".to_owned(),
        Standing::Current => "not signed".to_owned(),
        standing => spelt_out(standing),
    };
    let changed = (!one.changed.is_empty()).then(|| {
        let parts = Vec::from_iter(one.changed.iter().map(code)).join(", ");
        format!("Its plan and files now differ in {parts}. This review is not about them.")
    });
    let doubt = changed
        .or(one.doubt.clone())
        .or(one.is_in_doubt().then(|| "`laas status` cannot vouch for it.".into()));
    Ruling::worded(one.verdict(at), word, subject).because(doubt).because(in_brief(&one.review, at))
}

/// Who has signed and on what conditions, and what is open.
pub(super) fn in_brief(review: &Review, at: Timestamp) -> Vec<String> {
    let names: Vec<_> = review.signed().map(|it| code(&it.step.by)).collect();
    let signed = match names.is_empty() {
        true if review.findings.is_empty() && review.signatures.is_empty() => {
            "Nobody has reviewed it.".to_owned()
        }
        true => "Nobody has signed it off.".to_owned(),
        false => format!("Signed off by {}.", names.join(", ")),
    };
    let needed = match review.lacking() {
        0 if names.is_empty() => " The registry requires no sign-off.".to_owned(),
        0 => String::new(),
        lacking => format!(" It needs {}.", counted(lacking, "more signature")),
    };
    let conditions = review.signed().flat_map(|it| &it.conditions);
    let conditions = conditions.map(|condition| format!("On condition: {}", literal(condition)));
    let mut open: Vec<_> = review.open().collect();
    open.sort_by_key(|finding| finding.suspends_from());
    let said = open.iter().take(FEW).map(|finding| {
        let (name, text) = (name(finding), literal(&finding.challenge.text));
        match finding.suspends(at) {
            true => format!("{name} ({}) suspends it: {text}", state(finding, at).1),
            false => {
                format!("{name} is open, and due by {}: {text}", last_moment(finding))
            }
        }
    });
    let more = (open.len() > FEW)
        .then(|| format!("It has {}.", counted((open.len() - FEW) as u64, "more open finding")));
    [signed + &needed].into_iter().chain(conditions).chain(said).chain(more).collect()
}

/// A finding that is due on the 10th is overdue from the first moment of the 11th.
fn last_moment(finding: &Finding) -> String {
    let due = finding.challenge.due;
    moment(due.checked_sub(jiff::SignedDuration::from_secs(1)).unwrap_or(due))
}

fn name(finding: &Finding) -> String {
    format!("Finding {} on {}", finding.number, code(&finding.verifier))
}

fn state(finding: &Finding, at: Timestamp) -> (Tone, &'static str) {
    match finding {
        Finding { closure: Some(_), .. } => (Tone::Neutral, "closed"),
        _ if at >= finding.challenge.due => (Tone::Bad, "overdue"),
        _ if finding.suspends(at) => (Tone::Bad, "blocking"),
        _ if finding.responses.is_empty() => (Tone::Open, "open"),
        _ => (Tone::Open, "answered"),
    }
}

fn step(Step { by, at, event, .. }: &Step) -> String {
    format!("{}, {}, event {event}", code(by), day(*at))
}

fn remark(said: &Remark) -> Cell {
    Cell::detailed(literal(&said.text), step(&said.step))
}

fn signature(signature: &SignOff) -> Facts {
    let key =
        format!("Key {}, added by {}", code(signature.step.key), code(&signature.key_added_by));
    match signature.counts {
        true => Facts::new()
            .with("Signed off by", Cell::detailed(step(&signature.step), key))
            .with_any("On condition", signature.conditions.iter().map(literal)),
        false => Facts::new().with(
            "No longer counts",
            Cell::detailed(
                step(&signature.step),
                "They signed again or took it back, or their key was compromised",
            ),
        ),
    }
}

/// The requirement, every signature and every finding.
pub(super) fn record(review: &Review, at: Timestamp) -> Vec<Block> {
    let why =
        review.requirement.as_ref().map(|it| format!("{}: {}", step(&it.step), literal(&it.text)));
    let required = Cell::detailed(review.required, why.unwrap_or_default());
    let facts = Facts::new().with("Signatures required", required);
    let facts = review.signatures.iter().map(signature).fold(facts, Facts::and);
    blocks![facts, review.findings.iter().map(|it| finding(it, at))]
}

/// One finding, with all that has been said of it.
pub(super) fn finding(finding: &Finding, at: Timestamp) -> Vec<Block> {
    let ((tone, word), said) = (state(finding, at), &finding.challenge);
    let facts = Facts::new()
        .with("State", Cell::badge(tone, word))
        .with("Severity", said.severity)
        .with("Raised", Cell::detailed(literal(&said.text), step(&finding.raised)))
        .with("Owner", code(&said.owner))
        .with("Due by", last_moment(finding))
        .with_any("Response", finding.responses.iter().map(remark))
        .with_any("Closed", finding.closure.iter().map(remark));
    blocks![Block::Heading(name(finding)), facts]
}
