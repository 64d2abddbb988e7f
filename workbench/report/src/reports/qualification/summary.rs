//! A qualification's first screen.

use laas_engine::qualify::{Effect, Finding, TierResult, Treatment};
use laas_engine::text::{counted, percent_up, phi_up};
use laas_policy::Tier;
use laas_registry::Standing;

use super::*;
use crate::document::Check;
use crate::page::within;
use crate::plot::strips::{Bound, Scale};
use crate::qualification::{change, property, suite_counts};

const CAUTIONS_SHOWN: usize = 2;

pub(super) fn summary(attempt: &Attempt) -> Report {
    let dossier = &*attempt.evidence.dossier;
    let (pin, target) = (code(dossier.claim.verifier.pin()), dossier.claim.target_ct);
    let lapsed = dossier.ct_ceiling.is_some() && attempt.holds.ok() != dossier.ct_ceiling;
    let decision = match (dossier.ct_ceiling, attempt.holds) {
        (None, _) => format!("{pin} earned no tier"),
        (Some(earned), Err(_)) => format!("{pin} earned {earned}, but that does not hold now"),
        (Some(earned), Ok(held)) if lapsed => {
            format!("{pin} earned {earned}, but now holds only {held}")
        }
        (Some(earned), _) if earned == target => format!("{pin} may gate actions up to {earned}"),
        (Some(earned), _) => format!("{pin} may gate actions up to {earned}, but not {target}"),
    };
    let decision = decision + &in_code(&within(&dossier.claim.scope));
    let verdict = if lapsed { Verdict::Fail } else { dossier.verdict };
    let subject = format!("{pin} for {}", code(&dossier.claim.actor.id));
    let mut report =
        Report::new("Validation report and qualification dossier", subject, verdict, decision);

    report.reasons.extend(property(&attempt.evidence, code));
    let expiry = attempt.judged.attempt.grant.as_ref().map(|grant| moment(grant.expires_at));
    report.reasons.push(match (attempt.holds, expiry) {
        (Ok(_), Some(expiry)) => format!("This covers {}, until {expiry}.", role(dossier)),
        _ => format!("It was put forward for {target}, to check {}.", role(dossier)),
    });
    report
        .reasons
        .extend(lapsed.then(|| format!("As of {}, {}.", moment(attempt.at), lapse(attempt.holds))));
    let approval = attempt.holds.ok().filter(|&held| held >= dossier.criteria.approval_floor);
    report.reasons.extend(approval.map(|_| {
        format!(
            "From {} an action also needs a person's approval.",
            dossier.criteria.approval_floor
        )
    }));
    let other = attempt.version_holds.filter(|&held| Some(held) > attempt.holds.ok());
    report
        .reasons
        .extend(other.map(|held| format!("Another attempt lets this version gate up to {held}.")));
    report.reasons.extend(dossier.barred_from_ct.filter(|_| attempt.judged.withdrawn_by.is_none()).map(|tier| {
        format!("A failure was shown, which bars it from {tier} and above until a validator withdraws it.")
    }));

    for measured in &dossier.performance {
        let at = measured.ct.map(|tier| format!(" at {tier}")).unwrap_or_default();
        report.reasons.extend(
            measured
                .change
                .as_ref()
                .map(|since| format!("Since the last pass{at}, {}.", change(since))),
        );
    }
    report.summary = vec![tiers(attempt).into(), evidence(attempt), answers(attempt, lapsed)];
    let sought = dossier.tiers.iter().filter(|tier| tier.ct <= target);
    report.checks.extend(sought.map(|tier| {
        let against = objections(dossier, tier.ct);
        Check {
            name: format!("{pin} at {}", tier.ct),
            verdict: against
                .clone()
                .filter_map(|f| f.effect.verdict())
                .max()
                .unwrap_or(Verdict::Pass),
            reasons: against.map(|finding| finding.message.clone()).collect(),
        }
    }));
    report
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
        row![
            Cell::detailed(tier.ct, borrowed.unwrap_or_default()),
            result(tier).map_or(UNKNOWN.into(), |r| backtest::escapes(
                r.escapes,
                r.unresolved,
                r.denominator()
            )),
            or_unknown(result(tier).and_then(|r| r.residual_error_bound).map(percent_up)),
            or_unknown(limit(tier).map(percent_exact)),
            outcome(tier),
        ]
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
        let blocked = or_unknown(result.false_block_rate.rate.map(percent));
        (
            result.verdict,
            format!("It passed {missed} of {wrong}, and blocked {blocked} of correct ones."),
        )
    });
    let independence = evidence.independence.as_ref().map(|result| {
        let limit = result.max_error_correlation.get();
        let said =
            result.phi_upper.map_or("Phi is undefined on these cases.".to_owned(), |bound| {
                format!(
                    "The correlation of its errors with the actor's may be up to {}. The limit is {limit}.",
                    phi_up(bound)
                )
            });
        (result.verdict, said)
    });
    let suite = evidence.negative_suite.as_ref().map(|suite| {
        let [missed, rejected] = suite_counts(suite);
        (suite.verdict, format!("It missed {missed}, and rejected {rejected}."))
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
                found.map_or("There is nothing to judge.".to_owned(), |(_, said)| said),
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
    Block::Tiles(sections.map(tile).into())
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
        Some(result) => {
            let decided = dossier
                .decided_on
                .iter()
                .map(|on| format!("The {} decided. {}", on.rate.name(), on.reason));
            backtest::how_sure(result).into_iter().chain(decided).collect()
        }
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
        let flips = sought.filter_map(|r| Some((backtest::sensitivity::escapes_to_flip(r)?, r)));
        let closest = flips.min_by_key(|(escapes, _)| *escapes);
        change.extend(closest.into_iter().flat_map(|(_, r)| backtest::what_would_change(r)));
        change.push("It lapses when the verifier, the actor or the policy changes.".to_owned());
    }

    let cautions = dossier
        .findings
        .iter()
        .filter(|finding| finding.code == laas_engine::qualify::Code::Caution);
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
