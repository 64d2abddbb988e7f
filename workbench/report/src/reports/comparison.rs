//! The report on the same cases before and after a change.

use laas_engine::Disposition;
use laas_engine::compare::{Change, Comparison};
use laas_engine::text::{counted, percent_down, percent_up};
use laas_workflow::analysis::{Compared, Results};
use laas_workflow::reporting::Context;

use super::glossary::{self, glossary};
use super::*;
use crate::Report;
use crate::document::{Case, CaseList, Cell, Check, Table, Tone, row};
use crate::plot::strips::{Bound, Scale};

const TERMS: glossary::Terms = &[
    ("Margin", "The largest rise in a rate that was declared acceptable in advance."),
    ("Pair", "One case, before and after."),
    ("P (worse)", "The chance of a change this bad or worse, if nothing had really changed."),
];

impl Report {
    /// A comparison. Of several results, the worst are shown in detail.
    pub fn comparison(outcome: &Results<Compared>, context: &Context) -> Self {
        let worst = crate::change::worst_first(&outcome.results);
        let mut report = match worst.as_slice() {
            [only] => single(&only.comparison, outcome.verdict),
            _ => several(&worst, outcome.verdict),
        };
        limit_to(&mut report, worst.first().map(|result| &result.comparison.after.origin));
        let check = |result: &&Compared| Check {
            name: title(result),
            verdict: result.comparison.verdict,
            reasons: result.comparison.notes.notes.clone(),
        };
        report.checks = worst.iter().map(check).collect();
        report.cases = worst.iter().flat_map(|result| cases(result)).collect();

        let detailed: Vec<_> = worst.iter().copied().take(MOST_DETAILED).collect();
        let mut detail = |name, blocks: &dyn Fn(&Compared) -> Vec<Block>| {
            report.section(name, each(&detailed, title, blocks));
        };
        if worst.len() > 1 {
            detail("The worst changes", &|Compared { comparison, .. }| {
                vec![Block::Items(comparison.notes.notes.clone()), changes(comparison).into()]
            });
        }
        detail("Cases that changed", &|result| {
            let lists = cases(result).into_iter().map(Block::Cases);
            [pairs(&result.comparison)].into_iter().chain(lists).collect()
        });
        detail("Outcomes after the change", &|r| backtest::outcomes::outcomes(&r.comparison.after));
        if let Some(Compared { comparison: first, .. }) = detailed.first() {
            let after = &first.after;
            let mut facts: Vec<_> = ["Before", "After"]
                .into_iter()
                .zip(context.files.iter().map(|f| code(f).into()))
                .collect();
            facts.extend(data::facts(&[], &after.origin).into_iter().map(|(label, value)| {
                (if label == "Digest" { "Digest of the later set" } else { label }, value)
            }));
            facts.extend(backtest::method(after));
            facts.push(("Policy", code(&after.bundle_id).into()));
            let blocks = [Block::facts(facts)].into_iter().chain(data::mapping(&after.origin));
            report.section("Data and method", blocks);
            let one_tier = worst.iter().all(|result| result.comparison.ct == first.ct);
            let command = data::Command::new("compare", &context.files)
                .flag("ct", one_tier.then_some(first.ct.number()))
                .flag("margin", first.escapes.margin.map(|margin| margin.get()))
                .flag("false-block-margin", first.false_blocks.change.margin.map(|m| m.get()))
                .switch("new-actor", context.new_actor);
            let command = backtest::with_settings(command, after).line();
            let how = Block::paragraph("Run this beside the two sets, under the same policy.");
            report.section("How to check this", [how, Block::Verbatim(vec![command])]);
        }
        report.section("Review", review());
        let terms = [glossary::PARTIES, glossary::ESCAPES, glossary::CLUSTERS, TERMS];
        report.section("Glossary", glossary(&terms));
        report
    }
}

fn title(result: &Compared) -> String {
    backtest::title(&result.comparison.after)
}

fn single(result: &Comparison, verdict: Verdict) -> Report {
    let after = &result.after;
    let has_margin = result.escapes.margin.or(result.false_blocks.change.margin).is_some();
    let decision = match result.disposition {
        Disposition::DifferenceExceedsMargin => {
            "The change may have made things worse by more than the margin".to_owned()
        }
        _ if result.verdict != after.verdict => {
            "This data cannot show that the change is within the margin".to_owned()
        }
        _ if result.verdict == Verdict::Pass && has_margin => {
            format!("The change is within the margin, and {}", backtest::decision(after))
        }
        _ => format!("After the change, {}", backtest::decision(after)),
    };
    let subject = format!("{}, before and after", capitalized(backtest::title(after)));
    let mut report = Report::new("Comparison report", subject, verdict, decision);
    report.reasons.push(format!(
        "In {}, {} newly escaped and {} {} newly caught.",
        counted(result.escapes.pairs, "shared case"),
        count(result.newly_escaped),
        count(result.newly_caught),
        if result.newly_caught == 1 { "was" } else { "were" },
    ));
    // The first reason is the later backtest's, which has a table of its own.
    report.reasons.extend(result.notes.reasons().iter().skip(1).cloned());
    report.reasons.extend(warnings(&result.notes).map(|note| format!("Warning: {note}")));
    report.summary = vec![
        changes(result).into(),
        Block::Heading("The backtest after the change".to_owned()),
        Block::Paragraph(after.notes.reasons().join(" ")),
        backtest::bounds("Tier", &[after], |result| result.ct.into()).into(),
        Block::aside(backtest::SCOPE),
    ];
    report
}

fn several(worst: &[&Compared], verdict: Verdict) -> Report {
    let verdicts = worst.iter().map(|result| result.comparison.verdict);
    let passes = verdicts.clone().filter(|&verdict| verdict == Verdict::Pass).count();
    let all = counted(worst.len() as u64, "result");
    let decision = format!("After the change, {} of the {all} passed", count(passes as u64));
    let mut report =
        Report::new("Comparison report", format!("{all}, before and after"), verdict, decision);
    report.reasons = vec![
        tally(verdicts),
        "A result passes when its later backtest does, and any margin holds.".to_owned(),
    ];
    let table = |rows| {
        let shown = worst.iter().take(rows);
        let row = |result: &&Compared| {
            let change = &result.comparison;
            let verdict = Cell::verdict(change.verdict).with_detail(match change.verdict {
                Verdict::Pass if change.notes.warnings.is_empty() => "",
                Verdict::Pass => "with a warning",
                verdict if verdict == change.after.verdict => "by its backtest",
                _ => "by a margin",
            });
            row![
                capitalized(title(result)),
                count(change.newly_escaped),
                count(change.newly_caught),
                difference(&change.escapes),
                verdict
            ]
        };
        let header = ["Result", ">Newly escaped", ">Newly caught", ">Change", "Verdict"];
        Table::new(header, shown.clone().map(row))
            .plotting(Scale::Change, shown.map(|result| marks(&result.comparison.escapes)))
            .out_of(worst.len())
            .noting("Worst first.")
            .noting(worst.first().map(|first| interval_note(&first.comparison)).unwrap_or_default())
    };
    let whole = worst.len() <= 2 * LEADING_ROWS;
    report.summary = vec![
        table(if whole { MOST_ROWS } else { LEADING_ROWS }).into(),
        Block::aside(backtest::SCOPE),
    ];
    report.section("Every result", (!whole).then(|| table(MOST_ROWS).into()));
    report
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

pub(super) fn changes(result: &Comparison) -> Table {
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

fn pairs(result: &Comparison) -> Block {
    let numbers = [
        ("Cases in both sets", result.escapes.pairs),
        ("Unresolved pairs", result.unresolved),
        ("Labelled differently", result.label_changed),
        ("Only in the earlier set", result.only_before),
        ("Only in the later set", result.only_after),
    ];
    Block::facts(numbers.map(|(label, number)| (label, count(number).into())))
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
