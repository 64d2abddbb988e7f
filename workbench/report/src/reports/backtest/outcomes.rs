//! Where every row went.

use std::borrow::Borrow;

use laas_engine::Estimate;
use laas_engine::backtest::{ByVerdict, Outcomes, SliceResult};
use laas_workflow::reporting::{Concern, ListedCase};

use super::*;
use crate::document::{Case, CaseList, Tone};

const SLICES_SHOWN: usize = 30;

pub(crate) fn outcomes(result: &Backtest) -> Vec<Block> {
    if result.n == 0 {
        return Vec::new();
    }
    let mut rates = vec![
        rate("Miss rate", "wrong actions that got through", &result.miss_rate),
        rate("False-block rate", "correct actions that were stopped", &result.false_block_rate),
        rate("Escapes per commit", "passed actions that were wrong", &result.escapes_per_commit),
    ];
    rates.extend(result.repeats.map(|repeats| {
        let name = Cell::detailed("Flip rate", "repeated cases whose verdict changed");
        row![name, observed(repeats.flipped_cases, repeats.repeated_cases), UNKNOWN]
    }));
    let method = match result.clusters {
        Some(_) => Method::Gaffke,
        None if result.miss_rate.unweighted_upper.is_some() => Method::FayFeuer,
        None => Method::ClopperPearson,
    };
    let chance = if result.verifier_informative { "is" } else { "is not" };
    let note = format!(
        "Upper bounds: one-sided {} {}. They count missing values against the verifier. It {chance} \
         shown to do better than chance.",
        level(result.confidence),
        method.name()
    );
    vec![Block::Pair(Box::new([
        by_label(&result.outcomes, ["Wrong", "Correct"])
            .noting("A wrong action that passed is an escape."),
        Table::new(["Rate", ">Observed", ">Upper bound"], rates).noting(note),
    ]))]
}

fn rate(name: &str, meaning: &str, estimate: &Estimate) -> [Cell; 3] {
    let Estimate { events, cases, rate, upper, unresolved, unweighted_upper } = *estimate;
    let observed = match unweighted_upper {
        None => observed(events, cases),
        Some(_) => Cell::detailed(or_unknown(rate.map(percent)), "at production weights"),
    };
    let worst =
        (unresolved > 0).then(|| format!("worst case for {} unresolved", count(unresolved)));
    row![
        Cell::detailed(name, meaning),
        observed,
        Cell::detailed(percent_up(upper), worst.unwrap_or_default())
    ]
}

fn observed(events: u64, cases: u64) -> Cell {
    Cell::detailed(share(events, cases), format!("{}\u{a0}of\u{a0}{}", count(events), count(cases)))
}

/// Verdicts against labels.
pub(crate) fn by_label(outcomes: &Outcomes, [wrong, correct]: [&str; 2]) -> Table {
    let counts = |v: ByVerdict| [v.pass, v.fail, v.abstain, v.indeterminate, v.error];
    let labels = [outcomes.wrong, outcomes.correct, outcomes.unlabelled].map(counts);
    let (totals, names) = (
        labels.map(|rows| rows.iter().sum::<u64>()),
        ["Passed", "Rejected", "Abstained", "Indeterminate", "No verdict"],
    );
    let rows = names.into_iter().enumerate().map(|(at, name)| {
        let [wrong, correct, unlabelled] =
            labels.map(|rows| or_unknown(rows.get(at).copied().map(count)));
        row![name, wrong, correct, unlabelled]
    });
    let [of_wrong, of_correct, of_unlabelled] =
        totals.map(|rows| Cell::detailed(count(rows), share(rows, totals.iter().sum())));
    let header = ["Verdict", &format!(">{wrong}"), &format!(">{correct}"), ">Unlabelled"];
    Table::new(header, rows.chain([row!["All rows", of_wrong, of_correct, of_unlabelled]]))
}

pub(crate) fn stack(result: &Backtest) -> Vec<Block> {
    let Some(stack) = &result.stack else { return Vec::new() };
    let [joint, predicted] =
        [stack.joint_rate, stack.rate_if_independent].map(|rate| or_unknown(rate.map(percent)));
    let text = format!(
        "An action passes only if every member passes it. {joint} of actions escaped them all, \
         where members with unrelated mistakes would give {predicted}."
    );
    vec![Block::Paragraph(text), field::shared_misses(stack).into()]
}

pub(crate) fn slices(result: &Backtest) -> Vec<Block> {
    let of_column = |slices: &[SliceResult]| {
        let mut worst: Vec<_> = slices.iter().collect();
        worst.sort_by(|a, b| b.lower.total_cmp(&a.lower).then(b.upper.total_cmp(&a.upper)));
        worst.truncate(SLICES_SHOWN);
        let row = |slice: &&SliceResult| {
            row![
                slice.value.as_ref().map_or("(missing)".to_owned(), code),
                count(slice.wrong),
                escapes(slice.escapes, slice.unresolved, slice.n),
                percent_up(slice.upper),
                match slice.exceeds_tolerance {
                    true => Cell::badge(Tone::Bad, "shown above"),
                    false => "none".into(),
                },
            ]
        };
        let marks = |slice: &&SliceResult| Bound {
            observed: (slice.n > 0).then(|| slice.escapes as f64 / slice.n as f64),
            upper: Some(slice.upper),
            tone: if slice.exceeds_tolerance { Tone::Bad } else { Tone::Neutral },
            ..marks(result)
        };
        let column = or_unknown(slices.first().map(|slice| format!("By {}", code(&slice.column))));
        let method =
            if result.clusters.is_some() { Method::Gaffke } else { Method::ClopperPearson };
        Table::new([&column, ">Wrong", ">Escapes", ">Upper bound", "Flag"], worst.iter().map(row))
            .plotting(Scale::EscapeRate, worst.iter().map(marks))
            .out_of(slices.len())
            .noting(format!(
                "Worst first. Upper bounds: one-sided {} {}. A small slice has a wide bound, so a \
                 slice never passes or fails. It is flagged when its rate is shown to be above \
                 the tolerance, allowing for the number of slices.",
                level(result.confidence),
                method.name()
            ))
            .into()
    };
    result.slices.chunk_by(|a, b| a.column == b.column).map(of_column).collect()
}

/// The listed cases of one result.
pub(crate) fn cases(result: &Backtest, listed: &[impl Borrow<ListedCase>]) -> Vec<CaseList> {
    let flipped = result.repeats.map_or(0, |repeats| repeats.flipped_cases);
    let kinds = [
        (Concern::Escaped, "Escaped", result.escapes),
        (Concern::Unresolved, "Unresolved", result.unresolved),
        (Concern::Flipped, "Flipped", flipped),
    ];
    let list = |(concern, kind, total)| {
        let ours = listed.iter().map(Borrow::borrow).filter(|case| {
            (case.concern, &case.verifier) == (concern, &result.verifier_id)
                && case.tier.is_none_or(|tier| tier == result.ct)
        });
        let cases = ours.map(Case::from).collect();
        CaseList { kind, verifier: result.verifier_id.clone(), tier: result.ct, total, cases }
    };
    kinds.into_iter().map(list).filter(|list| list.total > 0).collect()
}

impl From<&ListedCase> for Case {
    fn from(case: &ListedCase) -> Self {
        Self { id: case.action_id.clone(), actor: case.actor.clone(), epoch: case.epoch.clone() }
    }
}
