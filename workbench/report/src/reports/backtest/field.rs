//! Several verifiers or tiers, ranked.

use std::collections::BTreeSet;

use laas_results::{Leaders, OnCases};

use super::*;
use crate::document::Figure;
use crate::plot::charts::{self, Candidate};

/// With fewer verifiers than this, the ranking shows all that a scatter plot would.
const FEWEST_TO_SCATTER: usize = 3;
const MOST_PICKED_OUT: usize = 12;

fn verifiers<'a>(results: &[&'a Backtest]) -> BTreeSet<&'a Option<String>> {
    results.iter().map(|result| &result.verifier_id).collect()
}

/// The verifier's name, or how many there are.
fn who(results: &[&Backtest]) -> String {
    match Vec::from_iter(verifiers(results)).as_slice() {
        [only] => named(only),
        all => counted(all.len() as u64, "verifier"),
    }
}

fn tiers(results: &[&Backtest]) -> Vec<String> {
    let tiers: BTreeSet<_> = results.iter().map(|result| result.ct).collect();
    tiers.iter().map(ToString::to_string).collect()
}

pub(super) fn subject(results: &[&Backtest]) -> String {
    format!("{} at {}", who(results), tiers(results).join(", "))
}

/// The decision on ranked results, and the answers to a reviewer's questions.
pub(super) fn field(results: &[&Backtest], leader: &Backtest) -> (Ruling, Block) {
    let (passes, misses): (Vec<&Backtest>, Vec<_>) =
        results.iter().partition(|result| result.verdict == Verdict::Pass);
    let (all, number) = (count(results.len() as u64), count(passes.len() as u64));
    let (some, meet) = match passes.len() {
        0 => ("None of the".to_owned(), "is shown to meet"),
        1 => ("1 of the".to_owned(), "meets"),
        _ if misses.is_empty() => ("All".to_owned(), "meet"),
        _ => (format!("{number} of the"), "meet"),
    };
    let alone = verifiers(results).len() == 1;
    let decision = match tiers(results).as_slice() {
        _ if alone => {
            format!("{} meets the escape tolerance at {number} of {all} tiers", who(results))
        }
        [tier] => format!("{some} {all} verifiers {meet} the escape tolerance of {tier}"),
        _ => format!("{some} {all} results {meet} the escape tolerance"),
    };
    let warned = passes.iter().flat_map(|result| {
        doubts(result).map(|note| format!("Warning, for {}: {note}", title(result)))
    });
    let by_chance = leader.verdict != Verdict::Pass && leader.n > 0 && !leader.verifier_informative;
    let by_chance = by_chance.then(|| {
        format!(
            "{} leads, but is not shown to do better than chance. It stops {} of correct actions.",
            capitalized(named(&leader.verifier_id)),
            or_unknown(leader.not_passed().rate.map(percent))
        )
    });
    let verdict = Verdict::worst(results.iter().map(|result| result.verdict));
    let decision = Ruling::new(verdict, decision).because(warned.take(FEW)).because(by_chance);

    let sound =
        |result: &&&Backtest| result.verdict == Verdict::Pass || result.verifier_informative;
    let best = results.iter().find(sound).unwrap_or(&leader);
    let nearest = misses.iter().find(sound).or(misses.first()).unwrap_or(best);
    let about = |result: &Backtest, answers: Vec<String>| {
        vec![format!("For {}:", title(result)), answers.join(" ")]
    };
    let remedy = match nearest.notes.reasons() {
        [only] if nearest.verdict != Verdict::Pass => vec![only.clone()],
        _ => what_would_change(nearest),
    };
    let luck = "The best of many can lead by luck. `laas qualify` corrects for that; this ranking \
                does not.";
    let limits = [SCOPE].into_iter().chain((!alone).then_some(luck));
    let answers = vec![
        (HOW_SURE, about(best, how_sure(best))),
        (WHAT_WOULD_CHANGE, about(nearest, remedy)),
        (LIMITATIONS, limits.map(str::to_owned).collect()),
    ];
    (decision, Block::Answers(answers))
}

/// The results that get their detail: the passes, and the nearest misses. One that came
/// near only by chance or by blocking is not left to stand for the field.
pub(super) fn detailed<'a>(ranked: &[&'a Cited<Backtest>]) -> Vec<&'a Cited<Backtest>> {
    if ranked.len() <= FEW {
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

fn by_tier(results: &[&Backtest], content: impl Fn(&[&Backtest]) -> Vec<Block>) -> Vec<Block> {
    let fields: Vec<_> = results.chunk_by(|a, b| a.ct == b.ct).collect();
    each(&fields, |field| tiers(field).concat(), content)
}

/// The first rows of the ranking at each tier, or one verifier's tiers.
pub(super) fn ranking(results: &[&Backtest], rows: usize) -> Vec<Block> {
    match verifiers(results).len() {
        1 => blocks![bounds(results)],
        _ => by_tier(results, |field| blocks![ranking_at_tier(field, rows)]),
    }
}

fn ranking_at_tier(field: &[&Backtest], rows: usize) -> Table {
    let shown = field.iter().copied().take(rows);
    let row = |(at, result): (usize, &Backtest)| {
        let [escapes, bound] = measured(Some(result));
        let chance = match (result.verifier_informative, result.is_usable()) {
            (false, _) => "not shown to beat chance",
            (true, false) => "stops most correct actions",
            (true, true) => "",
        };
        let blocks = or_unknown(result.not_passed().rate.map(percent));
        let name = Cell::detailed(numbered(at, &result.verifier_id), chance);
        row![name, escapes, bound, blocks, verdict(result)]
    };
    let tolerance = field.first().map(|result| percent_exact(result.residual_tolerance.get()));
    let header = ["Verifier", ">Escapes", ">Upper bound", ">Not passed", "Verdict"];
    Table::new(header, shown.clone().enumerate().map(row))
        .plotting(Scale::EscapeRate, shown.clone().map(marks))
        .out_of(field.len())
        .noting(format!("The tolerance of {} is {}.", tiers(field).concat(), or_unknown(tolerance)))
        .noting(bounds_note(shown))
        .noting("Not passed is the share of correct actions that were blocked or escalated.")
}

/// Names the best verifier that is of any use at the lowest tier, and what to try if it does not pass.
pub(super) fn best_choice(results: &[&Backtest]) -> Vec<String> {
    let field = results.chunk_by(|a, b| a.ct == b.ct).next().filter(|field| field.len() > 1);
    let Some(field @ [first, ..]) = field else { return Vec::new() };
    let best = field.iter().find(|result| result.is_usable() && result.verifier_informative);
    let named = match best {
        Some(best) => format!(
            "The best usable verifier is {}, which lets {} of correct actions through.",
            title(best),
            or_unknown(best.not_passed().rate.map(|stopped| percent(1.0 - stopped))),
        ),
        None => "None is usable: each stops most correct actions, or is not shown to beat chance."
            .to_owned(),
    };
    let unlike = field.iter().any(|result| (result.n, result.wrong) != (first.n, first.wrong));
    let unlike = unlike.then_some(
        "They judged different cases. A report page compares the leaders on those that they share.",
    );
    let search = best.is_none_or(|best| best.verdict != Verdict::Pass);
    let search =
        search.then_some("`laas search` looks for a combination of them that meets the tolerance.");
    [named].into_iter().chain(unlike.into_iter().chain(search).map(str::to_owned)).collect()
}

fn on_cases(first_column: &str, rows: &[OnCases]) -> Option<Table> {
    let row = |own: &OnCases| {
        let names = Vec::from_iter(own.verifiers.iter().map(code)).join(" and ");
        row![
            names,
            escapes(own.escapes, 0, own.cases),
            percent_up(own.upper),
            share(own.not_passed, own.correct)
        ]
    };
    let header = [first_column, ">Escapes", ">Upper bound", ">Not passed"];
    let table = Table::new(header, rows.iter().map(row))
        .noting("Bounds are for plain rows, and do not allow for the choice.");
    (!rows.is_empty()).then_some(table)
}

pub(super) fn on_shared_cases(Leaders { on_shared_cases: rows, .. }: &Leaders) -> Option<Table> {
    let cases = counted(rows.first()?.cases, "case");
    Some(
        on_cases("Verifier", rows)?
            .noting(format!("These are the {cases} that all of them judged.")),
    )
}

pub(super) fn shared_mistakes(leaders: &Leaders) -> Vec<Block> {
    let pairs = on_cases("Pair", &leaders.pairs).map(|table| {
        table.noting("These are the best pairs that let most correct actions through. `laas search` certifies a combination.")
    });
    blocks![pairs, leaders.misses.iter().map(outcomes::shared_misses)]
}

pub(super) fn trade_offs(results: &[&Backtest]) -> Vec<Block> {
    by_tier(results, trade_off)
}

fn trade_off(field: &[&Backtest]) -> Vec<Block> {
    let point = |(at, result): (usize, &&Backtest)| {
        // Giving no verdict must not look like catching something.
        let possible = (result.escapes + result.unresolved) as f64 / result.n as f64;
        Some((at, result.not_passed().rate?, possible))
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
        table: Table::new(["Verifier", ">Escape rate", ">Not passed"], rows)
            .noting("Missing values count against the verifier."),
    };
    let why = "A verifier can cut its escapes just by blocking more, so the two belong together.";
    blocks![Block::paragraph(why), figure]
}
