//! A qualification's first screen.

use itertools::Itertools;
use laas_engine::backtest::ByVerdict;
use laas_engine::negative::NegativeSuite;
use laas_engine::qualify::{
    Change, Code, Effect, Finding, Performance, RateChange, TierResult, Treatment,
};
use laas_engine::text::phi_up;
use laas_policy::Tier;
use laas_registry::Standing;

use super::*;
use crate::plot::strips::{Bound, Scale};

const CAUTIONS_SHOWN: usize = 2;
/// How many characters of a person's text the first screen has room for.
const LONGEST_OPENING: usize = 300;

pub(super) fn summary(attempt: &Attempt) -> Report {
    let dossier = &*attempt.evidence.dossier;
    let (pin, target) = (code(dossier.claim.verifier.pin()), dossier.claim.target_ct);
    let verdict = standing::verdict(attempt);
    let subject = format!("{pin} for {}", code(&dossier.claim.actor.id));
    let mut report = Report::new("Validation report and qualification dossier", subject, verdict);

    let decision = Block::Decision(standing::decision(attempt));
    report.lead(Block::summary(blocks![decision, tiers(attempt), evidence(attempt)]));
    report.lead(answers(attempt));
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

/// How the verdict was reached, what the verifier costs, and how long the grant lasts.
fn particulars(attempt: &Attempt) -> Facts {
    let dossier = &*attempt.evidence.dossier;
    let decided =
        dossier.decided_on.iter().map(|on| format!("The {}. {}", on.rate.name(), on.reason));
    let held_out = dossier.provenance.iter().filter_map(|(section, provenance)| {
        let held =
            provenance.holdout.iter().map(|(name, value)| format!("{name} = {value}")).join(", ");
        (!held.is_empty()).then(|| format!("{section}: {}", literal(held)))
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

pub(super) fn objections(dossier: &Dossier, tier: Tier) -> impl Iterator<Item = &Finding> + Clone {
    dossier.findings.iter().filter(move |f| f.from_ct <= tier && f.effect != Effect::Warning)
}

fn tiers(attempt: &Attempt) -> Table {
    let (dossier, backtests) = (&attempt.evidence.dossier, &attempt.evidence.backtests);
    let outcome = |tier: &TierResult| {
        let worst = objections(dossier, tier.ct).filter_map(|f| f.effect.verdict()).max();
        match worst {
            _ if tier.ct > dossier.claim.target_ct => Cell::badge(Tone::Neutral, "not sought"),
            _ if tier.earned && !standing::changes(attempt).is_empty() => {
                Cell::badge(Tone::Bad, "changed since")
            }
            _ if tier.earned && attempt.holds.is_ok_and(|held| held >= tier.ct) => {
                Cell::badge(Tone::Good, "earned")
            }
            _ if tier.earned && attempt.holds == Err(Standing::Unsigned) => {
                Cell::badge(Tone::Open, "unsigned")
            }
            _ if tier.earned && attempt.holds == Err(Standing::Suspended) => {
                Cell::badge(Tone::Bad, "suspended")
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
        let is_history = marks.tone == Tone::Good && standing::is_past(attempt);
        let is_moot = tier.ct > dossier.claim.target_ct || exact || is_history;
        let tone = if is_moot { Tone::Neutral } else { marks.tone };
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
            (Some((Verdict::Pass, said)), None) if standing::is_past(attempt) => {
                Cell::badge(Tone::Neutral, "met then").with_detail(said)
            }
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

/// The start of a person's text. All of it is further down the page.
pub(super) fn opening(text: &str) -> Option<String> {
    let text = literal(text.split_whitespace().collect::<Vec<_>>().join(" "));
    match textwrap::wrap(&text, LONGEST_OPENING).as_slice() {
        [start, _, ..] => Some(format!("{start} … (continued below)")),
        _ => Some(text.clone()).filter(|text| !text.is_empty()),
    }
}

/// What the plan permits it for. Any limitation that the plan states is in the decision.
fn own_limits(dossier: &Dossier) -> Vec<String> {
    let said = dossier.claim.report.clone().unwrap_or_default();
    let [limits, uses] = [said.known_limitations, said.permitted_use].map(|it| opening(&it?));
    let none = limits.is_none().then(|| "The plan states no limitation of its own.".to_owned());
    none.into_iter().chain(uses.map(|it| format!("Permitted use: {it}"))).collect()
}

/// Which data the answer rests on, and from when.
fn data_in_words(attempt: &Attempt) -> Option<String> {
    let dossier = &attempt.evidence.dossier;
    let Some(provenance) = dossier.provenance.get(&Section::Backtest) else {
        return attempt.evidence.negative_suite.as_deref().map(dossier::origins);
    };
    let said = dossier.claim.report.clone().unwrap_or_default();
    let [name, period] = [said.data_name, said.data_period].map(|it| opening(&it?));
    let files = provenance.files.first().map(|first| match provenance.files.len() {
        1 => code(first),
        all => format!("{} and {}", code(first), counted(all as u64 - 1, "other file")),
    });
    let audit = provenance.audit.as_ref().map(|name| format!("the audit {}", code(name)));
    let name = name.or(audit).or(files).unwrap_or("not named".to_owned());
    Some(format!("Data: {name}. Period: {}.", period.as_deref().unwrap_or("not provided")))
}

fn answers(attempt: &Attempt) -> Block {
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

    let sure = sure.into_iter().chain(data_in_words(attempt)).collect();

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
    } else if attempt.holds == Err(Standing::Suspended) {
        change.push("A reviewer's closing each finding that suspends it.".to_owned());
    } else if attempt.holds == Err(Standing::Unsigned) {
        change.push("A reviewer's sign-off, with `laas review sign`.".to_owned());
    } else if standing::is_past(attempt) {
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

    let cautions = dossier.findings.iter().filter(|finding| {
        finding.code == Code::Caution && finding.from_ct <= dossier.claim.target_ct
    });
    let mut limits: Vec<_> = cautions.map(|finding| finding.message.clone()).collect();
    limits.dedup();
    if limits.len() > CAUTIONS_SHOWN {
        limits.truncate(CAUTIONS_SHOWN);
        limits.push("There are more cautions under Findings.".to_owned());
    }
    limits.splice(..0, own_limits(dossier));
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
