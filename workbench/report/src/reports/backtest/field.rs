//! Several verifiers or tiers, ranked.

use std::collections::BTreeSet;

use laas_engine::backtest::StackSummary;

use super::*;
use crate::document::Figure;
use crate::plot::charts::{self, Candidate};

/// With fewer verifiers than this, the ranking shows all that a scatter plot would.
const FEWEST_TO_SCATTER: usize = 3;
const MOST_PICKED_OUT: usize = 12;
/// Up to this many, the first screen has the whole ranking.
const WHOLE_RANKING: usize = 8;

pub(super) fn field(ranked: &[&Cited<Backtest>], verdict: Verdict, context: &Context) -> Report {
    let results: Vec<&Backtest> = ranked.iter().map(|result| &result.content).collect();
    let verifiers: BTreeSet<_> = results.iter().map(|result| &result.verifier_id).collect();
    let tiers: BTreeSet<_> = results.iter().map(|result| result.ct).collect();
    let tier_names = tiers.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let passes = results.iter().filter(|result| result.verdict == Verdict::Pass).count();
    let (all, number) = (count(results.len() as u64), count(passes as u64));
    let who = match verifiers.first() {
        Some(only) if verifiers.len() == 1 => capitalized(named(only)),
        _ => counted(verifiers.len() as u64, "verifier"),
    };
    let (some, meet) = match passes {
        0 => ("None of the".to_owned(), "is shown to meet"),
        1 => ("1 of the".to_owned(), "meets"),
        _ if passes == results.len() => ("All".to_owned(), "meet"),
        _ => (format!("{number} of the"), "meet"),
    };
    let decision = match (verifiers.len(), tiers.len()) {
        (1, _) => format!("{who} meets the escape tolerance at {number} of {all} tiers"),
        (_, 1) => format!("{some} {all} verifiers {meet} the escape tolerance of {tier_names}"),
        _ => format!("{some} {all} results {meet} the escape tolerance"),
    };
    let mut report =
        Report::new("Backtest report", format!("{who} at {tier_names}"), verdict, decision);
    report.reasons.push(tally(results.iter().map(|result| result.verdict)));
    let Some(best) = results.first() else { return report };

    let mut limits = vec![SCOPE.to_owned()];
    let passing = results.iter().filter(|result| result.verdict == Verdict::Pass);
    let choosing = |warning| warning == laas_engine::Warning::SeveralCandidates;
    let warned = passing.flat_map(|result| {
        let notes = result.notes.warned().filter(|(warning, _)| !choosing(*warning));
        notes.map(|(_, note)| format!("Warning, for {}: {note}", title(result)))
    });
    report.reasons.extend(warned.take(MOST_DETAILED));
    limits.extend((verifiers.len() > 1).then(|| {
        "The best of many can lead by luck. `laas qualify` corrects for that; this ranking does not."
            .to_owned()
    }));
    if best.verdict != Verdict::Pass && best.n > 0 && !best.verifier_informative {
        let blocked = or_unknown(best.false_block_rate.rate.map(percent));
        report.reasons.push(format!(
            "{} leads, but is not shown to do better than chance. It blocks {blocked} of correct actions.",
            capitalized(named(&best.verifier_id))
        ));
    }
    let best = results
        .iter()
        .find(|r| r.verdict == Verdict::Pass || r.verifier_informative)
        .unwrap_or(best);
    let mut misses = results.iter().filter(|result| result.verdict != Verdict::Pass);
    let nearest = misses.clone().find(|r| r.verifier_informative).or(misses.next()).unwrap_or(best);
    let about = |result: &Backtest, answers: Vec<String>| {
        vec![format!("For {}:", title(result)), answers.join(" ")]
    };
    let remedy = match nearest.notes.reasons() {
        [only] if nearest.verdict != Verdict::Pass => vec![only.clone()],
        _ => what_would_change(nearest),
    };
    let answers = Block::Answers(vec![
        (HOW_SURE, about(best, how_sure(best))),
        (WHAT_WOULD_CHANGE, about(nearest, remedy)),
        (LIMITATIONS, limits),
    ]);
    if verifiers.len() == 1 {
        report.summary = vec![bounds("Tier", &results, |result| result.ct.into()).into(), answers];
        return report;
    }

    let by_tier: Vec<_> = results.chunk_by(|a, b| a.ct == b.ct).collect();
    let at_tier = |field: &[&Backtest]| or_unknown(field.first().map(|result| result.ct));
    let whole = results.len() <= WHOLE_RANKING;
    let rows = if whole { WHOLE_RANKING } else { LEADING_ROWS };
    report.summary = each(&by_tier, at_tier, |field| vec![ranking(field, rows).into()]);
    report.summary.push(answers);
    if !whole {
        report.section("Ranking", each(&by_tier, at_tier, |f| vec![ranking(f, MOST_ROWS).into()]));
    }
    report.section("Escapes against false blocks", each(&by_tier, at_tier, trade_off));
    report.section(
        "Shared mistakes",
        context.leaders.iter().map(|leaders| shared_misses(leaders).into()),
    );
    report
}

/// The results that get their detail: the first few passes, and the nearest misses. One that came
/// near only by chance or by blocking is not left to stand for the field.
pub(super) fn detailed<'a>(ranked: &[&'a Cited<Backtest>]) -> Vec<&'a Cited<Backtest>> {
    if ranked.len() <= MOST_DETAILED {
        return ranked.to_vec();
    }
    let (passes, others): (Vec<_>, Vec<_>) =
        ranked.iter().copied().partition(|result| result.verdict == Verdict::Pass);
    let informative = others.iter().copied().find(|result| result.verifier_informative);
    let nearest = others.first().copied().into_iter().chain(informative);
    let mut detailed: Vec<_> = passes.into_iter().take(MOST_DETAILED).chain(nearest).collect();
    detailed.dedup_by_key(|result| result.evidence_id);
    detailed
}

fn numbered(at: usize, verifier: &Option<String>) -> String {
    format!("{}.\u{a0}{}", at + 1, named(verifier))
}

fn ranking(field: &[&Backtest], rows: usize) -> Table {
    let shown = field.iter().copied().take(rows);
    let row = |(at, result): (usize, &Backtest)| {
        let mut verdict = verdict(result);
        let hollow = |warning: &_| *warning != laas_engine::Warning::SeveralCandidates;
        if result.verdict == Verdict::Pass && result.notes.warnings.iter().any(hollow) {
            verdict = verdict.with_detail("with a warning");
        }
        row![
            Cell::detailed(
                numbered(at, &result.verifier_id),
                if result.verifier_informative { "" } else { "not shown to beat chance" }
            ),
            escapes(result.escapes, result.unresolved, result.n),
            or_unknown(result.residual_error_bound.map(percent_up)),
            or_unknown(result.false_block_rate.rate.map(percent)),
            verdict,
        ]
    };
    let tolerance = field.first().map(|result| percent_exact(result.residual_tolerance.get()));
    let header = ["Verifier", ">Escapes", ">Upper bound", ">False blocks", "Verdict"];
    Table::new(header, shown.clone().enumerate().map(row))
        .plotting(Scale::EscapeRate, shown.clone().map(marks))
        .out_of(field.len())
        .noting(format!("The tolerance is {}.", or_unknown(tolerance)))
        .noting(bounds_note(shown))
        .noting("False blocks are a share of correct actions.")
}

fn trade_off(field: &[&Backtest]) -> Vec<Block> {
    let point = |(at, result): (usize, &&Backtest)| {
        // Giving no verdict must not look like catching something.
        let possible = (result.escapes + result.unresolved) as f64 / result.n as f64;
        Some((at, result.false_block_rate.rate?, possible))
    };
    let points: Vec<_> = field.iter().take(MOST_ROWS).enumerate().filter_map(point).collect();
    let Some(first) = field.first().filter(|_| points.len() >= FEWEST_TO_SCATTER) else {
        return Vec::new();
    };
    let is_unbeaten = |&&(_, blocks, escapes): &&(usize, f64, f64)| {
        !points.iter().any(|&(_, b, e)| b <= blocks && e <= escapes && (b < blocks || e < escapes))
    };
    let few = points.len() <= WHOLE_RANKING;
    let picked: Vec<_> =
        points.iter().filter(|point| few || is_unbeaten(point)).take(MOST_PICKED_OUT).collect();
    let candidates = points.iter().map(|point @ &(at, false_blocks, escapes)| Candidate {
        false_blocks,
        escapes,
        label: picked.contains(&point).then_some(at + 1),
    });
    let rows = picked.iter().filter_map(|&&(at, blocks, escapes)| {
        Some(row![numbered(at, &field.get(at)?.verifier_id), percent(escapes), percent(blocks)])
    });
    let which = match few {
        true => "Numbers are ranks.",
        false => "No other verifier beats a numbered one on both counts. Rings are the rest.",
    };
    let figure = Figure {
        title: None,
        caption: format!(
            "Lower and further left is better, and the band is the tolerance. {which}"
        ),
        picture: charts::trade_off(&candidates.collect::<Vec<_>>(), first.residual_tolerance.get()),
        table: Table::new(["Verifier", ">Escape rate", ">False blocks"], rows)
            .noting("Missing values count against the verifier."),
    };
    let why = "A verifier can cut its escapes just by blocking more, so the two belong together.";
    vec![Block::paragraph(why), figure.into()]
}

/// How far verifiers miss the same wrong actions.
pub(super) fn shared_misses(stack: &StackSummary) -> Figure {
    let phi = |one: usize, other: usize| {
        let [one, other] = [one, other].map(|at| stack.members.get(at).map(|m| &m.verifier_id));
        let both = [one?, other?];
        let pair =
            stack.pairs.iter().find(|pair| both.iter().all(|id| pair.verifiers.contains(id)));
        pair.filter(|_| one != other)?.phi_on_wrong_cases
    };
    let members = stack.members.len();
    let row = |(at, member): (usize, &laas_engine::backtest::MemberRates)| {
        let others = (0..members).filter_map(|other| Some((other, phi(at, other)?)));
        let least = others.min_by(|a, b| a.1.total_cmp(&b.1));
        row![
            numbered(at, &Some(member.verifier_id.clone())),
            or_unknown(member.miss_rate.map(percent)),
            or_unknown(least.map(|(other, phi)| format!("no.\u{a0}{} ({phi:.2})", other + 1))),
        ]
    };
    Figure {
        title: None,
        caption:
            "Each square is phi between two verifiers' misses, on wrong actions. A second check \
                  adds most where the square is pale, and little where it is dark."
                .to_owned(),
        picture: charts::heat_map(members, phi),
        table: Table::new(
            ["Verifier", ">Miss rate", ">Least like"],
            stack.members.iter().enumerate().map(row),
        )
        .noting(format!(
            "On the {} that all of them judged.",
            counted(stack.complete_cases, "case")
        )),
    }
}
