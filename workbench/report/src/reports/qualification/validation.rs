//! The validation report's sections.

use laas_engine::qualify::{Effect, Finding};
use laas_engine::text::{counted, percent_up};
use laas_registry::Judged;

use super::*;
use crate::plot::strips::{Bound, Scale};

const ATTEMPTS_SHOWN: usize = 20;

pub(super) fn identity(attempt: &Attempt) -> [Block; 1] {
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
    let mut facts = vec![
        (
            "Verifier",
            party(
                format!("{}, of type {}", code(verifier.pin()), verifier.whole.kind),
                verifier.fingerprint(),
            ),
        ),
        ("Actor", party(code(&actor.id), actor.fingerprint())),
        ("Claim class", code(&dossier.claim.claim_class).into()),
        (
            "Scope",
            if dossier.claim.scope.is_unlimited() {
                "All actions of that class".into()
            } else {
                code(&dossier.claim.scope).into()
            },
        ),
        ("Policy", code(&dossier.bundle_id).into()),
        (
            "Recorded",
            format!("{}, as event {}", moment(judged.recorded_at), judged.sequence).into(),
        ),
        ("Expires", expiry.unwrap_or("Nothing was granted".to_owned()).into()),
        ("Signed by", Cell::detailed(holder, code(judged.signer))),
    ];
    facts.extend(attempt.reason.as_ref().map(|reason| ("Signer's reason", reason.into())));
    facts.push((
        "Standing checked",
        format!(
            "As of {}, against a log of {}",
            moment(attempt.at),
            counted(attempt.events, "event")
        )
        .into(),
    ));
    [Block::facts(facts)]
}

pub(super) fn data(attempt: &Attempt) -> Vec<Block> {
    let evidence = &attempt.evidence;
    let backtests = distinct_backtests(attempt);
    let balance = |rows: u64, wrong: u64| {
        let text = format!(
            "{}, of which {} ({}) are labelled wrong",
            count(rows),
            count(wrong),
            share(wrong, rows)
        );
        ("Rows", Cell::from(text))
    };
    let backtest = backtests.first().map(|first| {
        let (rows, wrong) = backtests.iter().fold((0, 0), |sum, r| (sum.0 + r.n, sum.1 + r.wrong));
        let method = backtest::method(first).into_iter().filter(|(label, _)| *label != "Bound");
        (&first.origin, [balance(rows, wrong)].into_iter().chain(method).collect())
    });
    let independence = evidence.independence.as_ref().map(|result| {
        let wrong = result.table.both_wrong + result.table.actor_only_wrong;
        (&result.origin, vec![balance(result.n, wrong), data::clusters(result.clusters)])
    });
    let suite = evidence.negative_suite.as_ref().map(|suite| {
        let cases = format!(
            "{} and {}",
            counted(suite.known_bad, "known-bad case"),
            counted(suite.controls, "control")
        );
        (&suite.origin, vec![("Cases", cases.into())])
    });
    let sections = [
        (Section::Backtest, backtest),
        (Section::Independence, independence),
        (Section::NegativeSuite, suite),
    ];
    let mut blocks = Vec::new();
    for (section, found) in sections {
        let Some(((origin, mut facts), provenance)) =
            found.zip(evidence.dossier.provenance.get(&section))
        else {
            continue;
        };
        let labeller = provenance.labelled_by.as_ref().map(capitalized);
        facts.push((
            "Labelled by",
            labeller.map_or(Cell::badge(Tone::Neutral, "not provided"), Cell::from),
        ));
        let whose = match provenance.observed {
            true => "Observed: the run stamped them with the plan's fingerprints",
            false => "Declared: only the plan says whose they are",
        };
        let rerun = provenance
            .rerun_at
            .as_ref()
            .map(|time| format!("Obtained on {}", time.parse().map_or(time.clone(), moment)));
        facts.push(("Verdicts", Cell::detailed(whose, rerun.unwrap_or_default())));
        // The plan always chooses its own verifier and actor.
        let chosen = !origin.selection.filters.is_empty();
        facts.extend(
            data::facts(&[], origin)
                .into_iter()
                .filter(|(label, _)| chosen || *label != "Rows counted"),
        );
        blocks.extend([Block::Heading(section_name(section)), Block::facts(facts)]);
        blocks.extend(data::mapping(origin));
    }
    blocks
}

pub(super) fn outcomes(attempt: &Attempt, result: &Backtest) -> Vec<Block> {
    use backtest::outcomes::{cases, outcomes, slices, stack};
    let mut blocks = [outcomes(result), stack(result), slices(result)].concat();
    match attempt.listed.get(&Section::Backtest) {
        Some(listed) => blocks.extend(cases(result, listed).into_iter().map(Block::Cases)),
        None if result.escapes + result.unresolved > 0 => blocks.push(Block::aside(
            "The registry stores no case ids. `laas backtest` with `--report cases.csv` lists the \
             escaped cases from the data.",
        )),
        None => {}
    }
    blocks
}

pub(super) fn independence(attempt: &Attempt) -> Vec<Block> {
    let claim = &attempt.evidence.dossier.claim;
    let (verifier, actor) = (code(&claim.verifier.whole.lineage), code(&claim.actor.lineage));
    let lineage =
        ("Lineage", format!("The verifier's is {verifier}, and the actor's is {actor}.").into());
    let Some(result) = &attempt.evidence.independence else {
        return vec![Block::facts([
            lineage,
            ("Design", "No independence run was offered.".into()),
        ])];
    };
    let mut blocks = vec![
        Block::Paragraph(result.notes.notes.join(" ")),
        Block::facts([lineage, super::independence::design(result)]),
        super::independence::bounds(&[result], 1).into(),
    ];
    blocks.extend(super::independence::joint_errors(result));
    blocks
}

pub(super) fn history(attempt: &Attempt) -> Vec<Block> {
    if attempt.earlier.is_empty() {
        return vec![Block::paragraph(
            "This is the verifier's first attempt for this actor and claim class.",
        )];
    }
    let changed: Vec<_> = attempt.changed.iter().map(code).collect();
    let mut blocks = vec![Block::Paragraph(match changed.is_empty() {
        true => "Neither party's declared dependencies have changed since the attempt before."
            .to_owned(),
        false => format!("Changed since the attempt before: {}.", changed.join(", ")),
    })];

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
        row![
            Cell::detailed(code(&judged.attempt.verifier.version), when),
            result.map_or(UNKNOWN.into(), |r| backtest::escapes(
                r.escapes,
                r.unresolved,
                r.denominator()
            )),
            or_unknown(result.and_then(|r| r.residual_error_bound).map(percent_up)),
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
    blocks.push(table.into());
    for compared in attempt.comparison.iter().flat_map(|outcome| &outcome.results) {
        blocks.push(Block::Heading("Case by case against the last pass".to_owned()));
        blocks.push(comparison::changes(&compared.comparison).into());
        blocks.extend(comparison::cases(compared).into_iter().map(Block::Cases));
    }
    blocks
}

pub(super) fn findings(dossier: &Dossier) -> Block {
    if dossier.findings.is_empty() {
        return Block::paragraph("No rule raised an objection or a caution.");
    }
    let row = |finding: &Finding| {
        let (tone, effect) = match finding.effect {
            Effect::Warning => (Tone::Neutral, "note"),
            Effect::Indeterminate => (Tone::Open, "open"),
            Effect::Fail => (Tone::Bad, "fails"),
            Effect::ShownFailure => (Tone::Bad, "bars"),
        };
        let about = finding.section.map(|section| section_name(section) + ", ").unwrap_or_default();
        row![
            Cell::badge(tone, effect).with_detail(format!("from\u{a0}{}", finding.from_ct)),
            Cell::detailed(&finding.message, about + &code(finding.code)),
        ]
    };
    Table::new(["Effect", "Finding"], dossier.findings.iter().map(row)).into()
}
