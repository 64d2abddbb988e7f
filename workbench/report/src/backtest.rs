//! Backtests, and the planning and tuning around them.

use laas_engine::backtest::{Backtest, Method, SliceResult, StackSummary};
use laas_engine::plan::Plan;
use laas_engine::text::{count, counted, percent, percent_exact, percent_up};
use laas_engine::tune::Tuning;
use laas_engine::{Cited, Clustering, Disposition, Verdict};
use laas_workflow::analysis::Results;
use laas_workflow::reporting::ranked;

use crate::page::{FEW, NONE, Page, correlation, named, or_none, selected};

/// The worst slices come first, and the rest are left to `--json`.
const SLICES_SHOWN: usize = 30;

/// One block for each result, or a ranking with blocks for those that matter most.
pub fn backtest(outcome: &Results<Cited<Backtest>>) -> String {
    let mut page = Page::default();
    let mut results: Vec<_> = outcome.results.iter().collect();
    if results.len() > FEW {
        results = ranked(&outcome.results);
        page.selection(results.first().map(|result| &result.origin));
        ranking(&mut page, &results);
        // Every pass may carry a warning. Of the rest, the nearest says what is missing.
        let nearest = results.iter().position(|result| result.verdict != Verdict::Pass);
        let detailed = |&(at, result): &(usize, &&Cited<Backtest>)| {
            result.verdict == Verdict::Pass || Some(at) == nearest
        };
        results = results.iter().enumerate().filter(detailed).map(|(_, result)| *result).collect();
        page.line("The passes and the nearest miss follow. `--verifier ID` gives the detail of any other.");
    }
    results.into_iter().for_each(|result| block(&mut page, result));
    page.summarize(outcome.verdict, outcome.results.iter().map(|result| result.verdict));
    page.finish()
}

fn ranking(page: &mut Page, results: &[&Cited<Backtest>]) {
    let header = ["verifier", "tier", ">escapes", ">bound", ">misses", ">blocks", "verdict"];
    let row = |result: &&Cited<Backtest>| {
        let why = match result.disposition {
            _ if result.verdict == Verdict::Pass => "pass",
            Disposition::UpperCiBoundExceedsTolerance if result.shown_failure => "fail, shown",
            Disposition::UpperCiBoundExceedsTolerance => "fail, unproven",
            Disposition::InsufficientSampleSize => "too few cases",
            Disposition::UnresolvedRows => "unresolved rows",
            _ => "indeterminate",
        };
        [
            named(&result.verifier_id).to_owned(),
            result.ct.to_string(),
            format!("{}/{}", count(result.escapes), count(result.n)),
            or_none(result.residual_error_bound.map(percent_up)),
            or_none(result.miss_rate.rate.map(percent)),
            or_none(result.false_block_rate.rate.map(percent)),
            why.to_owned(),
        ]
    };
    page.table(header, results.iter().map(row));
    page.line("Misses are a share of wrong actions, and blocks a share of correct ones.");
}

fn block(page: &mut Page, result: &Cited<Backtest>) {
    page.heading(
        result.verdict,
        format!("{} at {}{}", named(&result.verifier_id), result.ct, selected(&result.origin)),
    );
    page.notes(&result.notes);
    if result.n == 0 {
        return;
    }
    page.gap();
    let unresolved = Some(result.unresolved)
        .filter(|&rows| rows > 0)
        .map(|rows| format!(", {} unresolved", count(rows)));
    let (escapes, rate) = (count(result.escapes), percent(result.escape_rate_point));
    page.field(
        "Escapes",
        format!(
            "{escapes} in {} ({rate}){}",
            counted(result.n, "row"),
            unresolved.unwrap_or_default()
        ),
    );
    if let Some(rate) = result.weighted_escape_rate {
        page.field("At production weights", percent(rate));
    }
    if let Some(bound) = result.residual_error_bound {
        let (level, tolerance) =
            (percent_exact(result.confidence), percent_exact(result.residual_tolerance.get()));
        let method = result.interval_method.name();
        page.field(
            "Upper bound",
            format!(
                "{} against a tolerance of {tolerance} (one-sided {level} {method})",
                percent_up(bound)
            ),
        );
    }
    let plain = [
        (Method::ClopperPearson, result.bounds.clopper_pearson),
        (Method::Wilson, result.bounds.wilson),
    ];
    let others = plain.iter().filter(|(method, _)| {
        *method != result.interval_method || result.residual_error_bound.is_none()
    });
    let others: Vec<_> =
        others.map(|(method, bound)| format!("{} {}", method.name(), percent_up(*bound))).collect();
    let caveat = if matches!(result.interval_method, Method::Gaffke | Method::FayFeuer) {
        " (as plain rows)"
    } else {
        ""
    };
    page.field("For comparison", others.join(", ") + caveat);
    page.rate("Miss rate", &result.miss_rate, "wrong actions");
    page.rate("False-block rate", &result.false_block_rate, "correct actions");
    page.rate("Escapes per commit", &result.escapes_per_commit, "committed actions");
    clusters(page, result.clusters);
    if let Some(repeats) = result.repeats {
        let (flipped, repeated) =
            (count(repeats.flipped_cases), counted(repeats.repeated_cases, "repeated case"));
        page.field(
            "Flip rate",
            format!("{} ({flipped} of {repeated} changed verdict)", percent(repeats.flip_rate)),
        );
    }
    result.stack.iter().for_each(|summary| stack(page, summary));
    slices(page, &result.slices);
    page.verbatim(result.evidence_id);
}

pub(crate) fn clusters(page: &mut Page, clusters: Option<Clustering>) {
    if let Some(Clustering { count: number, smallest, largest, .. }) = clusters {
        let sizes = if smallest == largest {
            count(largest)
        } else {
            format!("{} to {}", count(smallest), count(largest))
        };
        page.field("Clusters", format!("{}, each of {sizes} rows", count(number)));
    }
}

fn stack(page: &mut Page, stack: &StackSummary) {
    let [joint, predicted] =
        [stack.joint_rate, stack.rate_if_independent].map(|rate| or_none(rate.map(percent)));
    page.field(
        "Escaped every member",
        format!("{joint}, where independent members would give {predicted}"),
    );
    let members = stack
        .members
        .iter()
        .map(|m| [m.verifier_id.clone(), count(m.escapes), or_none(m.miss_rate.map(percent))]);
    page.table(["member", ">escapes", ">miss rate"], members);
    let pairs = stack.pairs.iter().map(|p| {
        [p.verifiers.join(" and "), correlation(p.phi), correlation(p.phi_on_wrong_cases)]
    });
    page.table(["pair", ">phi", ">phi on wrong cases"], pairs);
}

fn slices(page: &mut Page, slices: &[SliceResult]) {
    for of_column in slices.chunk_by(|a, b| a.column == b.column) {
        let mut sorted: Vec<_> = of_column.iter().collect();
        sorted.sort_by(|a, b| b.lower.total_cmp(&a.lower));
        let row = |slice: &&SliceResult| {
            let flag = if slice.exceeds_tolerance { "shown above tolerance" } else { "" };
            let value = slice.value.as_deref().unwrap_or("(missing)").to_owned();
            [
                value,
                count(slice.n),
                count(slice.wrong),
                count(slice.escapes),
                percent_up(slice.upper),
                flag.to_owned(),
            ]
        };
        let column =
            of_column.first().map_or(NONE.to_owned(), |slice| crate::printable(&slice.column));
        page.table(
            [&column, ">rows", ">wrong", ">escapes", ">bound", ""],
            sorted.iter().take(SLICES_SHOWN).map(row),
        );
        if sorted.len() > SLICES_SHOWN {
            page.paragraph(format!(
                "These are the worst {SLICES_SHOWN} of {}; `--json` has them all.",
                count(sorted.len() as u64)
            ));
        }
    }
}

/// A sample-size plan.
pub fn plan(plan: &Plan) -> String {
    let mut page = Page::default();
    let (tolerance, level) =
        (percent_exact(plan.residual_tolerance.get()), percent_exact(plan.confidence));
    page.line(format!(
        "To show an escape rate within {tolerance} ({}) at {level} confidence:",
        plan.ct
    ));
    let power = percent_exact(plan.power.get());
    if let Some(floor) = plan.min_samples_required {
        page.field("Fewest cases", format!("{}, with no escape among them", count(floor)));
    }
    if let Some((cases, rate)) = plan.recommended_samples.zip(plan.expected_rate) {
        let rate = percent_exact(rate.get());
        page.field(
            "Recommended",
            format!("{} cases, to pass {power} of the time at a true rate of {rate}", count(cases)),
        );
    }
    if let Some((cases, allowed)) = plan.n.zip(plan.escapes_allowed) {
        page.field("Escapes allowed", format!("{} in {}", count(allowed), counted(cases, "case")));
    }
    if let Some((cases, chance)) = plan.n.zip(plan.pass_probability) {
        page.field(
            "Chance of a pass",
            format!("{} on {}", percent(chance), counted(cases, "case")),
        );
    }
    if let Some(cases) = plan.phi_recommended_samples {
        page.field(
            "For independence",
            format!("{} cases, to pass {power} of the time", count(cases)),
        );
    }
    if let Some(chance) = plan.phi_pass_probability {
        page.field("Chance that phi passes", percent(chance));
    }
    plan.notes.iter().for_each(|note| page.paragraph(note));
    if plan.min_samples_required.is_some() {
        page.paragraph("Cases must be independent. Where they come in clusters or repeats, count the clusters.");
    }
    page.finish()
}

/// The threshold of each verifier.
pub fn tuning(outcome: &Results<Cited<Tuning>>) -> String {
    let mut page = Page::default();
    for result in &outcome.results {
        page.heading(
            result.verdict,
            format!("{} at {}{}", named(&result.verifier_id), result.ct, selected(&result.origin)),
        );
        result.notes.iter().for_each(|note| page.paragraph(note));
        if let Some((threshold, blocks)) = result.threshold.zip(result.false_block_rate) {
            page.gap();
            page.field("Threshold", threshold);
            page.field(
                "Escapes",
                format!(
                    "{} in {}",
                    count(result.escapes.unwrap_or_default()),
                    counted(result.n, "row")
                ),
            );
            page.rate("False-block rate", &blocks, "correct actions");
            page.verbatim(result.evidence_id);
        }
    }
    page.summarize(outcome.verdict, outcome.results.iter().map(|result| result.verdict));
    page.finish()
}
