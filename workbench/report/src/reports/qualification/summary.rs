//! A qualification's first screen.

use laas_engine::backtest::ByVerdict;
use laas_engine::negative::NegativeSuite;
use laas_engine::qualify::{
    Change, Code, Effect, Finding, Performance, Qualification, RateChange, TierResult, Treatment,
};
use laas_engine::text::phi_up;
use laas_policy::Tier;
use laas_registry::Standing;

use super::*;
use crate::plot::strips::{Bound, Scale};

const CAUTIONS_SHOWN: usize = 2;

pub(super) fn summary(attempt: &Attempt) -> Report {
    let dossier = &*attempt.evidence.dossier;
    let (pin, target) = (code(dossier.claim.verifier.pin()), dossier.claim.target_ct);
    let lapsed = dossier.ct_ceiling.is_some() && attempt.holds.ok() != dossier.ct_ceiling;
    let verdict = if lapsed { Verdict::Fail } else { dossier.verdict };
    let subject = format!("{pin} for {}", code(&dossier.claim.actor.id));
    let mut report = Report::new("Validation report and qualification dossier", subject, verdict);

    let decision = Block::Decision(decision(attempt, verdict, lapsed));
    report.lead(Block::summary(blocks![decision, tiers(attempt), evidence(attempt)]));
    report.lead(answers(attempt, lapsed));
    report.lead(Block::summary(particulars(attempt)));
    let check = |tier: &TierResult| {
        let against = objections(dossier, tier.ct);
        let worst = against.clone().filter_map(|finding| finding.effect.verdict()).max();
        Ruling::new(worst.unwrap_or(Verdict::Pass), format!("{pin} at {}", tier.ct))
            .because(against.map(|finding| &finding.message))
    };
    report.checks = dossier.tiers.iter().filter(|tier| tier.ct <= target).map(check).collect();
    report
}

/// What it earned, and what of that holds.
fn decision(attempt: &Attempt, verdict: Verdict, lapsed: bool) -> Ruling {
    let dossier = &*attempt.evidence.dossier;
    let (claim, floor) = (&dossier.claim, dossier.criteria.approval_floor);
    let (target, role) = (claim.target_ct, role(&claim.actor.id, &claim.claim_class));
    let outcome = match (dossier.ct_ceiling, attempt.holds) {
        (None, _) => format!("earned no tier {role}"),
        (Some(earned), Err(_)) => format!("earned {earned} {role}, but that does not hold now"),
        (Some(earned), Ok(held)) if lapsed => {
            format!("earned {earned} {role}, but now holds only {held}")
        }
        (Some(earned), _) if earned == target => format!("may gate up to {earned} {role}"),
        (Some(earned), _) => format!("earned {earned} but not {target} {role}"),
    };
    let held = attempt.holds.ok();
    let lapse = lapsed.then(|| format!("As of {}, {}.", moment(attempt.at), lapse(attempt.holds)));
    let approval = held.filter(|&held| held >= floor);
    let approval =
        approval.map(|_| format!("From {floor} an action also needs a person's approval."));
    let other = attempt.version_holds.filter(|&other| Some(other) > held);
    let other = other.map(|tier| format!("Another attempt lets this version gate up to {tier}."));
    let barred = dossier.barred_from_ct.filter(|_| attempt.judged.withdrawn_by.is_none());
    let barred = barred.map(|tier| {
        format!(
            "A failure was shown, which bars it from {tier} and above until a validator withdraws it."
        )
    });
    let subject = format!("{}{} {outcome}", code(claim.verifier.pin()), within(&claim.scope));
    let reasons = [property(&attempt.evidence), lapse, approval, other, barred];
    Ruling::new(verdict, subject).because(reasons.into_iter().flatten())
}

/// What an exact check is exact about, and whether it has met any real error.
fn property(evidence: &Qualification) -> Option<String> {
    let dossier: &Dossier = &evidence.dossier;
    let property = match (dossier.treatment(), &dossier.claim.decides) {
        (Treatment::ExactCheck, Some(property)) => format!(
            "It is judged as an exact check of one property, \"{}\", and says nothing of any other.",
            literal(property)
        ),
        (Treatment::ExactCheck, None) => {
            "It was taken to be exact, but its plan did not say of what property.".to_owned()
        }
        _ => return None,
    };
    let real =
        evidence.backtests.iter().map(|result| result.distinct_wrong_cases).max().unwrap_or(0);
    Some(match real {
        0 => format!("{property} No real error was tried."),
        _ => format!("{property} Real errors were tried in its backtest."),
    })
}

/// How the verdict was reached, what the verifier costs, and how long the grant lasts.
fn particulars(attempt: &Attempt) -> Facts {
    let dossier = &*attempt.evidence.dossier;
    let decided =
        dossier.decided_on.iter().map(|on| format!("The {}. {}", on.rate.name(), on.reason));
    let held_out = dossier.provenance.iter().filter_map(|(section, provenance)| {
        let held: Vec<_> =
            provenance.holdout.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        (!held.is_empty()).then(|| format!("{section}: {}", literal(held.join(", "))))
    });
    let declared = dossier.provenance.iter().filter(|(_, provenance)| !provenance.observed);
    let declared: Vec<_> = declared.map(|(section, _)| section.to_string()).collect();
    let declared =
        (!declared.is_empty()).then(|| format!("whose results these are: {}", declared.join(", ")));
    let expiry = attempt.judged.attempt.grant.as_ref().map(|grant| grant.expires_at);
    let facts = Facts::new().with_any("Decided on", decided);
    let facts = dossier.performance.iter().map(performance).fold(facts, Facts::and);
    facts
        .with_any("Rows held out", held_out)
        .with_any("Independence basis", expiry.and(dossier.independence_basis))
        .with_any("Expires", expiry)
        .with_any("Declared, not observed", declared)
}

fn performance(measured: &Performance) -> Facts {
    let at = measured.ct.map(|tier| format!(" at {tier}")).unwrap_or_default();
    let escalated = Some(&measured.escalation_rate).filter(|e| e.events + e.unresolved > 0);
    let since = |since: &Change| format!("Against {}{at}, {}", since.verifier, change(since));
    Facts::new()
        .with(format!("False blocks{at}"), rate(&measured.false_block_rate, "correct actions"))
        .with_any(format!("Escalations{at}"), escalated.map(|e| rate(e, "actions")))
        .with_any("Since the last pass", measured.change.as_ref().map(since))
}

/// Both rates against the last pass, in a sentence.
fn change(change: &Change) -> String {
    let went = |name, RateChange { before, after, worse, .. }: RateChange, verb| {
        let newly = (change.shared_cases > 0).then(|| format!(" ({} newly {verb})", count(worse)));
        format!(
            "{name} went from {} to {}{}",
            percent(before),
            percent(after),
            newly.unwrap_or_default()
        )
    };
    let shared = (change.shared_cases > 0)
        .then(|| format!(", on {}", counted(change.shared_cases, "shared case")));
    format!(
        "{} and {}{}",
        went("escapes", change.escapes, "escaped"),
        went("false blocks", change.false_blocks, "blocked"),
        shared.unwrap_or_default()
    )
}

/// A suite's misses and rejections, each against the rows that it is a share of.
fn suite_counts(suite: &NegativeSuite) -> [String; 2] {
    let of = |events, verdicts: ByVerdict, cases, noun: &str| match verdicts.total() {
        rows if rows == cases => format!("{} of {}", count(events), counted(cases, noun)),
        rows => format!("{} of {} ({})", count(events), counted(rows, "row"), counted(cases, noun)),
    };
    [
        of(suite.outcomes.wrong.pass, suite.outcomes.wrong, suite.known_bad, "known-bad case"),
        of(suite.controls_rejected.events, suite.outcomes.correct, suite.controls, "control"),
    ]
}

fn objections(dossier: &Dossier, tier: Tier) -> impl Iterator<Item = &Finding> + Clone {
    dossier.findings.iter().filter(move |f| f.from_ct <= tier && f.effect != Effect::Warning)
}

fn lapse(holds: Result<Tier, Standing>) -> &'static str {
    match holds {
        Ok(_) | Err(Standing::Barred) => "a failure shown in another attempt stands against it",
        Err(Standing::Revoked) => "it has been revoked",
        Err(Standing::ScopeNarrowed) => "its plan has since been given a narrower scope",
        Err(Standing::Expired) => "it has expired",
        Err(Standing::ActorChanged) => "the actor has been put forward with other dependencies",
        Err(Standing::PolicyChanged) => "the policy's tolerances or limits have changed",
        Err(Standing::NotYetValid) => "it had not been recorded",
        Err(Standing::Current | Standing::Refused) => "it grants nothing",
    }
}

fn tiers(attempt: &Attempt) -> Table {
    let (dossier, backtests) = (&attempt.evidence.dossier, &attempt.evidence.backtests);
    let outcome = |tier: &TierResult| {
        let worst = objections(dossier, tier.ct).filter_map(|f| f.effect.verdict()).max();
        match worst {
            _ if tier.ct > dossier.claim.target_ct => Cell::badge(Tone::Neutral, "not sought"),
            _ if tier.earned && attempt.holds.is_ok_and(|held| held >= tier.ct) => {
                Cell::badge(Tone::Good, "earned")
            }
            _ if tier.earned => Cell::badge(Tone::Bad, "lapsed"),
            worst => Cell::badge(worst.unwrap_or(Verdict::Fail), "not earned"),
        }
    };
    let exact = dossier.treatment() == Treatment::ExactCheck;
    if backtests.is_empty() {
        let rate = if exact { "Not measured: no real action was tried" } else { "Not measured" };
        let rows = dossier.tiers.iter().map(|tier| row![tier.ct, rate, outcome(tier)]);
        return Table::new(["Tier", "Escape rate", "Outcome"], rows);
    }
    let result = |tier: &TierResult| {
        backtests.iter().find(|result| result.ct == tier.relies_on_ct.unwrap_or(tier.ct))
    };
    let limit =
        |tier: &TierResult| dossier.criteria.tolerances.get(&tier.ct).map(|limit| limit.get());
    let row = |tier: &TierResult| {
        let borrowed = tier.relies_on_ct.map(|higher| format!("on {higher}'s cases"));
        let name = Cell::detailed(tier.ct, borrowed.unwrap_or_default());
        let [escapes, bound] = backtest::measured(result(tier).map(|result| &result.content));
        row![name, escapes, bound, or_unknown(limit(tier).map(percent_exact)), outcome(tier)]
    };
    let marks = |tier: &TierResult| {
        let marks = result(tier).map_or(Bound::NONE, |result| backtest::marks(result));
        let tone =
            if tier.ct > dossier.claim.target_ct || exact { Tone::Neutral } else { marks.tone };
        Bound { limit: limit(tier), tone, ..marks }
    };
    Table::new(
        ["Tier", ">Escapes", ">Upper bound", ">Tolerance", "Outcome"],
        dossier.tiers.iter().map(row),
    )
    .plotting(Scale::EscapeRate, dossier.tiers.iter().map(marks))
    .noting(backtest::bounds_note(backtests.iter().map(|result| &result.content)))
}

/// The three kinds of evidence, each in a line.
fn evidence(attempt: &Attempt) -> Block {
    let (evidence, dossier) = (&attempt.evidence, &*attempt.evidence.dossier);
    let backtest = deciding(attempt).map(|result| {
        let (missed, wrong) = (count(result.escapes), counted(result.wrong, "wrong action"));
        (result.verdict, format!("missed {missed} of {wrong}"))
    });
    let independence = evidence.independence.as_ref().map(|result| {
        let (phi, limit) = (correlation(result.phi), result.max_error_correlation.get());
        let said = result.phi_upper.map_or("phi is undefined on these cases".to_owned(), |bound| {
            format!("phi {phi}, at most {}, against a limit of {limit}", phi_up(bound))
        });
        (result.verdict, said)
    });
    let suite = evidence.negative_suite.as_ref().map(|suite| {
        let [missed, rejected] = suite_counts(suite);
        (suite.verdict, format!("missed {missed}, and rejected {rejected}"))
    });
    let (treatment, target) = (dossier.treatment(), dossier.claim.target_ct);
    let tile = |(section, found): (Section, Option<(Verdict, String)>)| {
        let needed =
            treatment.needs_from(section, &dossier.criteria).is_some_and(|tier| tier <= target);
        // The findings know more than the section's own result, such as that its rows are stale.
        let against =
            objections(dossier, target).filter(|finding| finding.section == Some(section));
        let worst = against.filter_map(|finding| finding.effect.verdict()).max();
        let cell = match (found, worst) {
            (found, Some(worst)) => Cell::verdict(worst).with_detail(
                found.map_or("there is nothing to judge".to_owned(), |(_, said)| said),
            ),
            (Some((verdict, said)), None) if needed || verdict == Verdict::Pass => {
                Cell::verdict(verdict).with_detail(said)
            }
            (found, None) => {
                let none = format!("{} needs none for {target}.", treatment.name());
                Cell::badge(Tone::Neutral, "not needed")
                    .with_detail(found.map_or(none, |(_, said)| said))
            }
        };
        (section_name(section), cell)
    };
    let sections = [
        (Section::Backtest, backtest),
        (Section::Independence, independence),
        (Section::NegativeSuite, suite),
    ];
    Block::Tiles(sections.into_iter().map(tile).collect())
}

fn answers(attempt: &Attempt, lapsed: bool) -> Block {
    let dossier = &*attempt.evidence.dossier;
    let exact = dossier.treatment() == Treatment::ExactCheck;
    let sure = match deciding(attempt) {
        _ if exact => vec![
            "Only as sure as the claim that it is exact. That was tried on known-bad cases, run \
             twice, and no escape rate was bounded."
                .to_owned(),
        ],
        Some(result) => backtest::how_sure(result),
        None => vec!["No backtest bounds its escape rate.".to_owned()],
    };

    let against: Vec<_> = objections(dossier, dossier.claim.target_ct).collect();
    let said = |finding: &&Finding| {
        let about = finding.section.map(|section| section_name(section) + ": ");
        about.unwrap_or_default() + &finding.message
    };
    let mut change: Vec<_> = against.iter().take(1).map(said).collect();
    if against.len() > 1 {
        change.push(format!(
            "There is more under Findings: {}.",
            counted(against.len() as u64 - 1, "other objection")
        ));
    } else if lapsed {
        change.push(
            "A new qualification, with new verdicts where the old ones no longer count.".to_owned(),
        );
    } else if against.is_empty() {
        let sought =
            attempt.evidence.backtests.iter().filter(|r| !exact && r.ct <= dossier.claim.target_ct);
        let flips = sought.filter_map(|r| Some((backtest::escapes_to_flip(r)?, r)));
        let closest = flips.min_by_key(|(escapes, _)| *escapes);
        change.extend(closest.into_iter().flat_map(|(_, r)| backtest::what_would_change(r)));
        change.push("It lapses when the verifier, the actor or the policy changes.".to_owned());
    }

    let cautions = dossier.findings.iter().filter(|finding| finding.code == Code::Caution);
    let mut limits: Vec<_> = cautions.map(|finding| finding.message.clone()).collect();
    limits.dedup();
    if limits.len() > CAUTIONS_SHOWN {
        limits.truncate(CAUTIONS_SHOWN);
        limits.push("There are more cautions under Findings.".to_owned());
    }
    limits.push(
        if exact { "Faults outside the claimed categories are untested." } else { backtest::SCOPE }
            .to_owned(),
    );
    if dossier.provenance.values().any(|provenance| !provenance.observed) {
        limits.push(
            "Only the plan says that these results are this verifier's. No run was observed."
                .to_owned(),
        );
    }
    Block::Answers(vec![(HOW_SURE, sure), (WHAT_WOULD_CHANGE, change), (LIMITATIONS, limits)])
}
