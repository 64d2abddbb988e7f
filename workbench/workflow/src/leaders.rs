//! Sets the leaders of a ranking against each other, on cases that they share.

use laas_counts::{Answer, Cell, Outputs, Panel, Selection, Tally, Truth};
use laas_engine::Cited;
use laas_engine::backtest::{self, Backtest};
use laas_evalset::{Dataset, Query};
use laas_policy::Bundle;
use laas_results::{Leaders, OnCases, ranked};
use laas_stats::{Alpha, cp_upper};

/// The best this many verifiers are set against each other, and this many pairs are named.
const LEADERS: usize = 8;
const PAIRS: usize = 5;
/// Pairs are made of this many verifiers at most.
const MOST_PAIRED: usize = 200;
/// That takes a second reading, which above this many rows would be felt.
const MOST_ROWS_TO_MATCH: u32 = 500_000;

/// The verdict of a stack of these on each case, where all of them gave one.
fn joint<'a>(
    panel: &'a Panel,
    members: &'a [&Outputs],
) -> impl Iterator<Item = Option<Answer>> + 'a {
    (0..panel.truths.len()).map(|case| {
        let mut answers = members.iter().map(|own| own.at(case).answer);
        answers
            .try_fold(Answer::Pass, |joint, own| (own != Answer::Missing).then(|| joint.min(own)))
    })
}

fn on_cases(panel: &Panel, members: &[&Outputs], wanted: impl Iterator<Item = bool>) -> OnCases {
    let cells =
        panel.truths.iter().zip(joint(panel, members)).zip(wanted).filter(|(_, wanted)| *wanted);
    let cells = cells.filter_map(|((&truth, answer), _)| {
        Some((Cell { truth, answer: answer?, own_truth: Truth::Unknown }, 1))
    });
    let tally: Tally = cells.collect();
    let (cases, escapes) = (tally.rows(), tally.count(Cell::could_escape));
    OnCases {
        verifiers: members.iter().map(|own| own.id.clone()).collect(),
        cases,
        escapes,
        upper: cp_upper(escapes, cases, Alpha::STANDARD),
        correct: tally.count(|cell| cell.truth == Truth::Correct),
        not_passed: tally.count(|cell| cell.truth == Truth::Correct && cell.answer != Answer::Pass),
    }
}

/// It is only shown, so verifiers whose rows cannot be matched simply give nothing.
pub(crate) fn leaders(
    dataset: &Dataset,
    selection: &Selection,
    bundle: &Bundle,
    results: &[Cited<Backtest>],
) -> Option<Leaders> {
    let ranked = ranked(results);
    let (tier, tolerance) =
        ranked.first().map(|first| (first.ct, first.residual_tolerance.get()))?;
    let ranked =
        Vec::from_iter(ranked.into_iter().filter(|result| result.ct == tier && result.n > 0));
    if ranked.len() < 2 || dataset.rows() > MOST_ROWS_TO_MATCH {
        return None;
    }
    let query = |selection| Query { selection, tier: Some(tier), ..Query::default() };
    let panel = dataset.cases(&query(selection.clone())).ok()?.panel(None).ok()?;
    let outputs = |result: &Backtest| {
        panel.verifiers.iter().find(|own| Some(&own.id) == result.verifier_id.as_ref())
    };
    let shared = |members: &[&Outputs]| joint(&panel, members).flatten().count();

    // One that saw other cases than the rest must not leave them with nothing in common.
    let enough = panel.verifiers.iter().map(|own| shared(&[own])).max()?.div_ceil(2);
    let usable =
        Vec::from_iter(ranked.iter().filter(|it| it.is_usable()).filter_map(|it| outputs(it)));
    let gather = |first: usize| {
        usable.iter().skip(first).fold(Vec::new(), |best, &next| {
            match [&best[..], &[next]].concat() {
                more if best.len() < LEADERS && shared(&more) >= enough => more,
                _ => best,
            }
        })
    };
    let best =
        (0..usable.len().min(LEADERS)).map(gather).find(|best| best.len() > 1).unwrap_or_default();
    let in_common = || joint(&panel, &best).map(|answer| answer.is_some());
    let mut alone = Vec::from_iter(best.iter().map(|&own| on_cases(&panel, &[own], in_common())));
    alone.sort_by_key(|own| (own.escapes, own.not_passed));

    let paired = usable.iter().take(MOST_PAIRED);
    let pairs = paired
        .clone()
        .enumerate()
        .flat_map(|(at, &one)| paired.clone().skip(at + 1).map(move |&other| [one, other]));
    let pairs = pairs.map(|pair| on_cases(&panel, &pair, std::iter::repeat(true)));
    let mut pairs = Vec::from_iter(
        pairs.filter(|pair| pair.cases >= enough as u64 && 2 * pair.not_passed < pair.correct),
    );
    let merit =
        |pair: &OnCases| (pair.upper.max(tolerance), pair.not_passed as f64 / pair.correct as f64);
    pairs.sort_by(|a, b| merit(a).partial_cmp(&merit(b)).unwrap_or(std::cmp::Ordering::Equal));
    pairs.truncate(PAIRS);

    let misses = || {
        let ids = Some(Vec::from_iter(best.iter().map(|own| own.id.clone())))
            .filter(|ids| ids.len() > 2)?;
        let counts = dataset.count(&query(selection.clone().of_only(ids))).ok()?;
        backtest::all(&counts, bundle, Some(tier), &Default::default()).ok()?.pop()?.content.stack
    };
    alone.retain(|own| own.cases < panel.truths.len() as u64);
    Some(Leaders { on_shared_cases: alone, pairs, misses: misses() })
}
