//! The report on the same cases before and after a change.

use std::cmp::Reverse;

use laas_engine::Disposition;
use laas_engine::compare::{Change, Comparison};
use laas_engine::text::percent_down;
use laas_results::Compared;

use super::glossary::{self, glossary};
use super::*;
use crate::document::{Case, CaseList};
use crate::plot::strips::{Bound, Scale};

const TERMS: glossary::Terms = &[
    ("Margin", "The largest rise in a rate that was declared acceptable in advance."),
    ("Pair", "One case, before and after."),
    ("P (worse)", "The chance of a change this bad or worse, if nothing had really changed."),
];

impl Report {
    /// A comparison. Of several results, the worst are shown in detail.
    pub fn comparison(outcome: &Results<Compared>, context: &Context) -> Self {
        let mut worst: Vec<_> = outcome.results.iter().collect();
        worst.sort_by_key(|r| Reverse((r.comparison.verdict, r.comparison.newly_escaped)));
        let results: Vec<_> = worst.iter().map(|result| &result.comparison).collect();
        let subject = match results.as_slice() {
            [only] => backtest::title(&only.after),
            all => counted(all.len() as u64, "result"),
        };
        let (subject, checks) = (subject + ", before and after", results.iter().map(|r| judged(r)));
        let mut report =
            Self::analysis("Comparison report", subject, outcome.verdict, checks.collect());
        let Some(&first) = results.first() else { return report };

        let after = &first.after;
        if results.len() == 1 {
            report.decide(single(first), &after.origin, |_| blocks![changes(first)]);
            report.lead(Block::Heading("The backtest after the change".to_owned()));
            report.lead(Block::paragraph(after.notes.reasons().join(" ")));
            report.lead(backtest::bounds(&[after]));
        } else {
            let decision = several(&results, outcome.verdict);
            report.decide(decision, &after.origin, |rows| blocks![ranking(&results, rows)]);
        }
        report.lead(Block::aside(backtest::SCOPE));
        report.cases = worst.iter().flat_map(|result| cases(result)).collect();

        let rest = worst.split_off(worst.len().min(FEW)).into_iter();
        let warned = rest.filter(|result| !result.comparison.notes.warnings().is_empty());
        let detailed: Vec<_> = worst.into_iter().chain(warned).take(MOST_DETAILED).collect();
        let detail = |result: &&Compared| blocks![judged(&result.comparison), figures(result)];
        report.detail("The worst, and any with a warning,", detailed.iter().map(detail).collect());
        let afters: Vec<_> = detailed.iter().map(|result| &*result.comparison.after).collect();
        let outcomes = |r| blocks![backtest::outcomes::figures(r), backtest::outcomes::outcomes(r)];
        report.section("Outcomes after the change", each(&afters, backtest::title, outcomes));

        let files = ["Before", "After"].into_iter().zip(context.files.iter().map(code));
        let facts = Facts::from_iter(files)
            .with("Digest of the later set", code(after.origin.dataset_sha256))
            .and(data::rows(&after.origin))
            .and(backtest::method(after))
            .with("Policy", code(&after.bundle_id));
        let one_tier = results.iter().all(|result| result.ct == first.ct);
        let command = data::Command::new("compare", &context.files)
            .flag("ct", one_tier.then_some(first.ct.number()))
            .flag("margin", first.escapes.margin.map(|margin| margin.get()))
            .flag("false-block-margin", first.false_blocks.change.margin.map(|m| m.get()))
            .switch("new-actor", context.new_actor);
        let (command, how) = match context.is_from_registry {
            true => (command, "Run this in the workspace."),
            false => (
                backtest::with_settings(command, after),
                "Run this beside the two sets, under the same policy.",
            ),
        };
        let (command, how) = (Block::verbatim([command.line()]), Block::paragraph(how));
        report.close(facts, &after.origin, [how, command]);
        let terms = [glossary::PARTIES, glossary::ESCAPES, glossary::CLUSTERS, TERMS];
        report.section("Glossary", glossary(&terms));
        report
    }
}

fn judged(result: &Comparison) -> Ruling {
    ruling(result.verdict, backtest::subject(&result.after), &result.notes)
}

fn single(result: &Comparison) -> Ruling {
    let after = &result.after;
    let has_margin = result.escapes.margin.or(result.false_blocks.change.margin).is_some();
    let decision = match result.disposition {
        Disposition::DifferenceExceedsMargin => {
            "The change may have made things worse by more than the margin".to_owned()
        }
        Disposition::RiseWithoutMargin => "The change lets more wrong actions through".to_owned(),
        _ if result.verdict != after.verdict => {
            "This data cannot show that the change is within the margin".to_owned()
        }
        _ if result.verdict == Verdict::Pass && has_margin => {
            format!("The change is within the margin, and {}", backtest::decision(after))
        }
        _ => format!("After the change, {}", backtest::decision(after)),
    };
    let moved = format!(
        "In {}, {} newly escaped and {} {} newly caught.",
        counted(result.escapes.pairs, "shared case"),
        count(result.newly_escaped),
        count(result.newly_caught),
        if result.newly_caught == 1 { "was" } else { "were" },
    );
    Ruling::new(result.verdict, decision)
        .because([moved])
        .because(unpaired(result))
        // The first reason is the later backtest's, which has a table of its own.
        .because(result.notes.reasons().iter().skip(1))
        .because(warnings(&result.notes))
}

/// The cases that were not compared, and where to find them.
fn unpaired(result: &Comparison) -> Option<String> {
    (result.only_before + result.only_after > 0).then(|| {
        format!(
            "Left out of the comparison: {} only in the earlier set, and {} only in the later. \
             Their ids are under Results, and in `--report cases.csv`.",
            counted(result.only_before, "row"),
            count(result.only_after)
        )
    })
}

fn several(results: &[&Comparison], verdict: Verdict) -> Ruling {
    let passes = results.iter().filter(|result| result.verdict == Verdict::Pass).count();
    let (passes, all) = (count(passes as u64), counted(results.len() as u64, "result"));
    Ruling::new(verdict, format!("After the change, {passes} of the {all} passed")).because([
        "A result passes when its later backtest does and any margin holds. With no margin, its \
 escapes must not have risen beyond chance.",
    ])
}

fn ranking(worst: &[&Comparison], rows: usize) -> Table {
    let shown = worst.iter().take(rows);
    let row = |result: &&Comparison| {
        let why = match result.verdict {
            Verdict::Pass if result.notes.warnings().is_empty() => "",
            Verdict::Pass => "with a warning",
            _ if result.disposition == Disposition::RiseWithoutMargin => "escapes rose",
            verdict if verdict == result.after.verdict => "by its backtest",
            _ => "by a margin",
        };
        row![
            capitalized(backtest::title(&result.after)),
            count(result.newly_escaped),
            count(result.newly_caught),
            difference(&result.escapes),
            Cell::verdict(result.verdict).with_detail(why),
        ]
    };
    let header = ["Result", ">Newly escaped", ">Newly caught", ">Change", "Verdict"];
    Table::new(header, shown.clone().map(row))
        .plotting(Scale::Change, shown.map(|result| marks(&result.escapes)))
        .out_of(worst.len())
        .noting("Worst first.")
        .noting(worst.first().map(|first| interval_note(first)).unwrap_or_default())
}

/// How both rates changed, and the cases that moved.
pub(super) fn figures(compared: &Compared) -> Vec<Block> {
    let result = &compared.comparison;
    let pairs = Facts::new()
        .with("Cases in both sets", count(result.escapes.pairs))
        .with_any("Unresolved pairs", (result.unresolved > 0).then(|| count(result.unresolved)))
        .with_any("Clusters", result.clusters.map(data::clusters));
    blocks![changes(result), pairs, cases(compared)]
}

fn marks(change: &Change) -> Bound {
    Bound {
        observed: change.difference,
        lower: change.difference_interval.map(|[low, _]| low),
        upper: change.difference_interval.map(|[_, top]| top),
        limit: change.margin.map(|margin| margin.get()),
        tone: if change.within_margin == Some(false) { Tone::Bad } else { Tone::Neutral },
    }
}

fn difference(change: &Change) -> Cell {
    let signed = |value: f64, written: fn(f64) -> String| match written(value) {
        text if value > 0.0 => format!("+{text}"),
        text => text.replace('-', "−"),
    };
    let interval = change
        .difference_interval
        .map(|[low, top]| format!("{} to {}", signed(low, percent_down), signed(top, percent_up)));
    Cell::detailed(
        or_unknown(change.difference.map(|value| signed(value, percent))),
        interval.unwrap_or_default(),
    )
}

fn interval_note(result: &Comparison) -> String {
    let method =
        if result.clusters.is_some() { "allowing for clusters" } else { "by Tango's method" };
    let level = level(result.after.confidence);
    format!(
        "Changes are in percentage points, and above zero is worse. Intervals are two-sided {level}, {method}."
    )
}

fn changes(result: &Comparison) -> Table {
    let blocks = &result.false_blocks;
    let rates = [
        ("Escapes", result.newly_escaped, result.newly_caught, &result.escapes),
        ("False blocks", blocks.newly_blocked, blocks.newly_passed, &blocks.change),
    ];
    let row = |(name, worse, better, change): (&str, u64, u64, &Change)| {
        let p_value = if change.p_worse < 0.001 {
            "< 0.001".to_owned()
        } else {
            format!("{:.3}", change.p_worse)
        };
        let margin = change.margin.map_or(Cell::badge(Tone::Neutral, "none set"), |margin| {
            let margin = percent_exact(margin.get());
            match change.within_margin {
                Some(true) => Cell::badge(Tone::Good, format!("within {margin}")),
                _ => Cell::badge(Tone::Bad, format!("not within {margin}")),
            }
        });
        row![name, count(worse), count(better), difference(change), p_value, margin]
    };
    Table::new(["Rate", ">Worse", ">Better", ">Change", ">P (worse)", "Margin"], rates.map(row))
        .plotting(Scale::Change, rates.iter().map(|(.., change)| marks(change)))
        .noting(interval_note(result))
}

pub(super) fn cases(Compared { comparison: result, cases }: &Compared) -> Vec<CaseList> {
    let kinds = [
        ("Newly escaped", result.newly_escaped, &cases.newly_escaped),
        ("Newly caught", result.newly_caught, &cases.newly_caught),
        ("Newly blocked", result.false_blocks.newly_blocked, &cases.newly_blocked),
        ("Label changed", result.label_changed, &cases.label_changed),
        ("Only before", result.only_before, &cases.only_before),
        ("Only after", result.only_after, &cases.only_after),
    ];
    let list = |(kind, total, ids): (_, _, &Vec<String>)| CaseList {
        kind,
        verifier: result.verifier_id.clone(),
        tier: result.ct,
        total,
        cases: ids.iter().map(|id| Case { id: id.clone(), ..Case::default() }).collect(),
    };
    kinds.into_iter().filter(|(_, total, _)| *total > 0).map(list).collect()
}
