//! The validation report's sections.

use laas_engine::qualify::{Effect, Finding};
use laas_registry::Judged;

use super::*;
use crate::plot::strips::{Bound, Scale};

const ATTEMPTS_SHOWN: usize = 20;

pub(super) fn identity(attempt: &Attempt) -> Facts {
    let (dossier, judged) = (&attempt.evidence.dossier, &attempt.judged);
    let (verifier, actor) = (&dossier.claim.verifier, &dossier.claim.actor);
    let holder = attempt.signer.as_ref().map_or("An unnamed key".to_owned(), |state| {
        let standing = match (state.compromised, state.revoked) {
            (true, _) => ", since found to be compromised",
            (_, true) => ", since retired",
            _ => "",
        };
        format!("The key of {}{standing}", code(&state.key.name))
    });
    let expiry = judged.attempt.grant.as_ref().map(|grant| moment(grant.expires_at));
    let party = |name: String, fingerprint| {
        Cell::detailed(name, format!("Fingerprint {}", code(fingerprint)))
    };
    let kind = format!("{}, of type {}", code(verifier.pin()), verifier.whole.kind);
    let scope = Some(&dossier.claim.scope).filter(|scope| !scope.is_unlimited());
    let (now, log) = (moment(attempt.at), counted(attempt.events, "event"));
    Facts::new()
        .with("Verifier", party(kind, verifier.fingerprint()))
        .with("Actor", party(code(&actor.id), actor.fingerprint()))
        .with("Claim class", code(&dossier.claim.claim_class))
        .with("Scope", scope.map_or("All actions of that class".to_owned(), code))
        .with("Policy", code(&dossier.bundle_id))
        .with("Recorded", format!("{}, as event {}", moment(judged.recorded_at), judged.sequence))
        .with("Expires", expiry.unwrap_or("Nothing was granted".to_owned()))
        .with("Put forward by", Cell::detailed(holder, code(judged.signer)))
        .with_any("Their reason", &attempt.reason)
        .with("Standing checked", format!("As of {now}, against a log of {log}"))
}

pub(super) fn data(attempt: &Attempt) -> Vec<Block> {
    let (evidence, backtests) = (&attempt.evidence, distinct_backtests(attempt));
    let balance = |rows: u64, wrong: u64| {
        let (share, rows, wrong) = (share(wrong, rows), count(rows), count(wrong));
        Facts::new().with("Rows", format!("{rows}, of which {wrong} ({share}) are labelled wrong"))
    };
    let backtest = backtests.first().map(|first| {
        let (rows, wrong) = backtests.iter().fold((0, 0), |sum, r| (sum.0 + r.n, sum.1 + r.wrong));
        (Section::Backtest, &first.origin, balance(rows, wrong).and(backtest::method(first)))
    });
    let independence = evidence.independence.as_ref().map(|result| {
        let wrong = result.table.both_wrong + result.table.actor_only_wrong;
        let facts = balance(result.n, wrong).and(data::clustering(result.clusters));
        (Section::Independence, &result.origin, facts)
    });
    let suite = evidence.negative_suite.as_ref().map(|suite| {
        let (bad, good) =
            (counted(suite.known_bad, "known-bad case"), counted(suite.controls, "control"));
        let facts = Facts::new().with("Cases", format!("{bad} and {good}"));
        (Section::NegativeSuite, &suite.origin, facts)
    });
    let described = |(section, origin, facts): (Section, &Origin, Facts)| {
        let provenance = evidence.dossier.provenance.get(&section)?;
        let labeller = provenance.labelled_by.as_ref().map(|who| capitalized(who).into());
        let whose = match provenance.observed {
            true => "Observed: the run stamped them with the plan's fingerprints",
            false => "Declared: only the plan says whose they are",
        };
        let rerun = provenance.rerun_at.as_ref();
        let rerun =
            rerun.map(|time| format!("Obtained on {}", time.parse().map_or(time.clone(), moment)));
        let facts = facts
            .with("Labelled by", labeller.unwrap_or(Cell::badge(Tone::Neutral, "not provided")))
            .with("Verdicts", Cell::detailed(whose, rerun.unwrap_or_default()))
            .and(data::facts(&provenance.files, origin));
        Some(blocks![Block::Heading(section_name(section)), facts, data::mapping(origin)])
    };
    blocks![[backtest, independence, suite].into_iter().flatten().map(described)]
}

pub(super) fn outcomes(attempt: &Attempt, result: &Backtest) -> Vec<Block> {
    use backtest::outcomes::{cases, figures, outcomes};
    let listed = attempt.listed.get(&Section::Backtest);
    let no_ids = "The registry stores no case ids. `laas backtest` with `--report cases.csv` lists \
                  the escaped cases from the data.";
    let no_ids = (listed.is_none() && result.escapes + result.unresolved > 0).then_some(no_ids);
    let cases = listed.map(|listed| cases(result, listed));
    blocks![figures(result), outcomes(result), cases, no_ids.map(Block::aside)]
}

pub(super) fn independence(attempt: &Attempt) -> Vec<Block> {
    let claim = &attempt.evidence.dossier.claim;
    let (verifier, actor) = (code(&claim.verifier.whole.lineage), code(&claim.actor.lineage));
    let lineage = format!("The verifier's is {verifier}, and the actor's is {actor}.");
    let facts = Facts::new().with("Lineage", lineage);
    let Some(result) = &attempt.evidence.independence else {
        return blocks![facts.with("Design", "No independence run was offered.")];
    };
    blocks![
        Block::paragraph(result.notes.sentences().join(" ")),
        facts.with("Design", independence::design(result)),
        independence::bounds(&[result], 1),
        independence::figures(result),
    ]
}

pub(super) fn history(attempt: &Attempt) -> Vec<Block> {
    if attempt.earlier.is_empty() {
        return vec![Block::paragraph(
            "This is the verifier's first attempt for this actor and claim class.",
        )];
    }
    let changed: Vec<_> = attempt.changed.iter().map(code).collect();
    let changed = match changed.is_empty() {
        true => "Neither party's declared dependencies have changed since the attempt before."
            .to_owned(),
        false => format!("Changed since the attempt before: {}.", changed.join(", ")),
    };

    let target = attempt.evidence.dossier.claim.target_ct;
    let tier = deciding(attempt).map_or(target, |result| result.ct);
    let earlier = attempt.earlier.iter().rev().map(|(judged, backtests)| (judged, backtests));
    let all = [(&attempt.judged, &attempt.evidence.backtests)].into_iter().chain(earlier);
    let shown: Vec<_> = all
        .take(ATTEMPTS_SHOWN)
        .map(|(judged, backtests)| {
            (judged, backtests.iter().find(|r| r.ct == tier).map(|r| &r.content))
        })
        .collect();
    let row = |(judged, result): &(&Judged, Option<&Backtest>)| {
        let when = match judged.sequence == attempt.judged.sequence {
            true => "this attempt".to_owned(),
            false => format!("{}, event {}", day(judged.recorded_at), judged.sequence),
        };
        let earned = judged.attempt.grant.as_ref().map(|grant| grant.ct_ceiling);
        // The first screen says what holds now. This says only what each attempt earned then.
        let earned = earned.map_or("nothing".to_owned(), |tier| tier.to_string());
        let [escapes, bound] = backtest::measured(*result);
        row![
            Cell::detailed(code(&judged.attempt.verifier.version), when),
            escapes,
            bound,
            judged.attempt.target_ct,
            Cell::detailed(earned, if judged.revoked { "since revoked" } else { "" }),
        ]
    };
    let mut table = Table::new(
        ["Version", ">Escapes", ">Upper bound", "Sought", "Earned"],
        shown.iter().map(row),
    )
    .out_of(attempt.earlier.len() + 1)
    .noting("Newest first.");
    if shown.iter().any(|(_, result)| result.is_some()) {
        let marks = shown.iter().map(|(_, result)| result.map_or(Bound::NONE, backtest::marks));
        let bounds = backtest::bounds_note(shown.iter().filter_map(|(_, result)| *result));
        table = table
            .plotting(Scale::EscapeRate, marks)
            .noting(format!("Figures are at {tier}. {bounds}"));
    }
    let compared = attempt.comparison.iter().flat_map(|outcome| &outcome.results).map(|compared| {
        let heading = Block::Heading("Case by case against the last pass".to_owned());
        blocks![heading, comparison::figures(compared)]
    });
    blocks![Block::Paragraph(changed), table, compared]
}

/// Every objection and caution, and where they are on record.
pub(super) fn findings(attempt: &Attempt) -> Block {
    let dossier = &attempt.evidence.dossier;
    let item = |finding: &Finding| {
        let (tone, effect) = match finding.effect {
            Effect::Warning => (Tone::Neutral, "Note".to_owned()),
            Effect::Indeterminate => (Tone::Open, format!("Open from {}", finding.from_ct)),
            Effect::Fail => (Tone::Bad, format!("Fails from {}", finding.from_ct)),
            Effect::ShownFailure => (Tone::Bad, format!("Barred from {}", finding.from_ct)),
        };
        let section = finding.section.map(|section| format!(" ({section})")).unwrap_or_default();
        let said = format!("{} ({})", finding.message, code(finding.code));
        Cell::badge(tone, effect + &section).with_detail(said)
    };
    let none = dossier.findings.is_empty().then_some("No rule raised an objection or a caution.");
    let recorded = format!("Recorded as event {}, with the dossier", attempt.judged.sequence);
    Block::summary(blocks![
        Block::items(dossier.findings.iter().map(item)),
        none.map(Block::aside),
        Block::summary([Block::Paragraph(recorded), Block::Evidence(dossier.evidence_id)]),
    ])
}
