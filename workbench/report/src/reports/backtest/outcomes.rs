//! Where every row went.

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
        rate("False-block rate", "correct actions that did not", &result.false_block_rate),
        rate("Escapes per commit", "passed actions that were wrong", &result.escapes_per_commit),
    ];
    rates.extend(result.repeats.map(|repeats| {
        let (flipped, repeated) = (repeats.flipped_cases, repeats.repeated_cases);
        let name = Cell::detailed("Flip rate", "repeated cases whose verdict changed");
        row![
            name,
            format!("{} of {}", count(flipped), count(repeated)),
            percent(repeats.flip_rate),
            UNKNOWN
        ]
    }));
    let method = if result.clusters.is_some() { Method::Gaffke } else { Method::ClopperPearson };
    let chance = if result.verifier_informative { "is" } else { "is not" };
    let note = format!(
        "Upper bounds: one-sided {} {}. Missing values count against the verifier. It {chance} \
         shown to do better than chance.",
        level(result.confidence),
        method.name()
    );
    vec![
        by_label(&result.outcomes, ["Wrong", "Correct"], "escapes").into(),
        Table::new(["Rate", ">Count", ">Observed", ">Upper bound"], rates).noting(note).into(),
    ]
}

fn rate(name: &str, meaning: &str, estimate: &Estimate) -> [Cell; 4] {
    row![
        Cell::detailed(name, meaning),
        format!("{} of {}", count(estimate.events), count(estimate.cases)),
        or_unknown(estimate.rate.map(percent)),
        percent_up(estimate.upper),
    ]
}

/// Labels against verdicts.
pub(crate) fn by_label(outcomes: &Outcomes, [wrong, correct]: [&str; 2], escaped: &str) -> Table {
    let total = |v: &ByVerdict| v.pass + v.fail + v.abstain + v.indeterminate + v.error;
    let labels =
        [(wrong, outcomes.wrong), (correct, outcomes.correct), ("Unlabelled", outcomes.unlabelled)];
    let rows: u64 = labels.iter().map(|(_, verdicts)| total(verdicts)).sum();
    let row = |(label, verdicts): (&str, ByVerdict)| {
        row![
            label,
            Cell::detailed(count(verdicts.pass), if label == wrong { escaped } else { "" }),
            count(verdicts.fail),
            count(verdicts.abstain),
            count(verdicts.indeterminate),
            count(verdicts.error),
            Cell::detailed(count(total(&verdicts)), share(total(&verdicts), rows)),
        ]
    };
    let header =
        ["Label", ">Passed", ">Rejected", ">Abstained", ">Unusable", ">No verdict", ">All rows"];
    let held = labels.into_iter().enumerate().filter(|(at, (_, v))| *at < 2 || total(v) > 0);
    Table::new(header, held.map(|(_, label)| row(label)))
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
        let column = or_unknown(slices.first().map(|slice| code(&slice.column)));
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
pub(crate) fn cases(result: &Backtest, listed: &[ListedCase]) -> Vec<CaseList> {
    let flipped = result.repeats.map_or(0, |repeats| repeats.flipped_cases);
    let kinds = [
        (Concern::Escaped, "Escaped", result.escapes),
        (Concern::Unresolved, "Unresolved", result.unresolved),
        (Concern::Flipped, "Flipped", flipped),
    ];
    let list = |(concern, kind, total)| {
        let ours = listed.iter().filter(|case| {
            (case.concern, &case.verifier) == (concern, &result.verifier_id)
                && case.tier.is_none_or(|tier| tier == result.ct)
        });
        let cases = ours.map(Case::from).collect();
        CaseList { kind, verifier: result.verifier_id.clone(), tier: result.ct, total, cases }
    };
    kinds.into_iter().map(list).filter(|list| !list.cases.is_empty()).collect()
}

impl From<&ListedCase> for Case {
    fn from(case: &ListedCase) -> Self {
        Self { id: case.action_id.clone(), actor: case.actor.clone(), epoch: case.epoch.clone() }
    }
}
