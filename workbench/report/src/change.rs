//! Comparisons and monitoring: whether things have got worse.

use std::cmp::Reverse;

use laas_engine::compare::Change;
use laas_engine::monitor::NotJudged;
use laas_engine::text::{count, counted, percent, percent_down, percent_exact, percent_up};
use laas_workflow::analysis::{Compared, Monitored, Results};

use crate::backtest::clusters;
use crate::page::{FEW, NONE, Page, named, or_none, selected};

/// By verdict, then by how many cases newly escaped.
pub(crate) fn worst_first(results: &[Compared]) -> Vec<&Compared> {
    let mut results: Vec<_> = results.iter().collect();
    results.sort_by_key(|r| Reverse((r.comparison.verdict, r.comparison.newly_escaped)));
    results
}

/// Each verifier and tier, before and after.
pub fn comparison(outcome: &Results<Compared>) -> String {
    let mut page = Page::default();
    let mut results: Vec<_> = outcome.results.iter().collect();
    if results.len() > FEW {
        results = worst_first(&outcome.results);
        page.selection(results.first().map(|result| &result.comparison.after.origin));
        let row = |Compared { comparison: result, .. }: &&Compared| {
            [
                named(&result.verifier_id).to_owned(),
                result.ct.to_string(),
                count(result.newly_escaped),
                count(result.newly_caught),
                or_none(result.after.residual_error_bound.map(percent_up)),
                result.verdict.to_string(),
            ]
        };
        let header = ["verifier", "tier", ">newly escaped", ">newly caught", ">bound", "verdict"];
        page.table(header, results.iter().map(row));
        page.line("The worst, and any with a warning, follow. `--verifier ID` gives the detail of any other.");
        let warned = results.split_off(1).into_iter();
        results.extend(warned.filter(|result| !result.comparison.notes.warnings.is_empty()));
    }
    for Compared { comparison: result, cases } in results {
        page.heading(
            result.verdict,
            format!(
                "{} at {}{}",
                named(&result.verifier_id),
                result.ct,
                selected(&result.after.origin)
            ),
        );
        page.notes(&result.notes);
        let row = |name: &str, worse, better, change: &Change| {
            let interval = change
                .difference_interval
                .map(|[low, top]| format!("{} to {}", percent_down(low), percent_up(top)));
            let p_value = if change.p_worse < 0.001 {
                "< 0.001".to_owned()
            } else {
                format!("{:.3}", change.p_worse)
            };
            [
                name.to_owned(),
                count(change.pairs),
                count(worse),
                count(better),
                or_none(change.difference.map(percent)),
                or_none(interval),
                p_value,
            ]
        };
        let (blocks, interval) =
            (&result.false_blocks, format!(">{} interval", percent_exact(result.after.confidence)));
        let rows = [
            row("escapes", result.newly_escaped, result.newly_caught, &result.escapes),
            row("false blocks", blocks.newly_blocked, blocks.newly_passed, &blocks.change),
        ];
        page.table(["", ">pairs", ">worse", ">better", ">change", &interval, ">p (worse)"], rows);
        let lists = [
            ("Newly escaped", result.newly_escaped, &cases.newly_escaped),
            ("Newly caught", result.newly_caught, &cases.newly_caught),
            ("Newly blocked", blocks.newly_blocked, &cases.newly_blocked),
            ("Label changed", result.label_changed, &cases.label_changed),
            ("Only before", result.only_before, &cases.only_before),
            ("Only after", result.only_after, &cases.only_after),
        ];
        for (label, total, ids) in lists.into_iter().filter(|(_, total, _)| *total > 0) {
            let more = Some(total.saturating_sub(ids.len() as u64)).filter(|&more| more > 0);
            let listed: Vec<_> = ids
                .iter()
                .cloned()
                .chain(more.map(|more| format!("and {} more", count(more))))
                .collect();
            page.field(label, listed.join(", "));
        }
        clusters(&mut page, result.clusters);
    }
    page.summarize(outcome.verdict, outcome.results.iter().map(|result| result.comparison.verdict));
    page.finish()
}

/// Each verifier and tier, in production.
pub fn monitoring(Monitored { judged: outcome, not_judged }: &Monitored) -> String {
    let mut page = Page::default();
    let pin = |id, version: &Option<String>| {
        version.iter().fold(named(id).to_owned(), |id, version| id + "@" + version)
    };
    for result in &outcome.results {
        let name = pin(&result.verifier_id, &result.verifier_version);
        page.heading(
            result.verdict,
            format!("{name} at {}{}", result.ct, selected(&result.origin)),
        );
        result.notes.iter().for_each(|note| page.paragraph(note));
        page.gap();
        let (escapes, unresolved) = (count(result.escapes), count(result.unresolved));
        page.field(
            "Escapes",
            format!("{escapes} in {}, {unresolved} unresolved", counted(result.n, "outcome")),
        );
        if result.rows_judged < result.n {
            page.field("Judged on", counted(result.rows_judged, "committed action"));
        }
        let level = percent_exact(result.confidence);
        let bound = result
            .anytime_upper
            .map(|bound| format!("{} (one-sided {level}, valid at any time)", percent_up(bound)));
        page.field("Upper bound", bound.as_deref().unwrap_or(NONE));
        if let Some((statistic, limit)) = result.drift_statistic.zip(result.drift_limit) {
            page.field("Drift", format!("{statistic:.2}; the alarm sounds at {limit:.2}"));
        }
    }
    for NotJudged { verifier_id, verifier_version, ct, n, escapes, unresolved } in not_judged {
        page.heading("not judged", format!("{} at {ct}", pin(verifier_id, verifier_version)));
        page.paragraph("This tier has no tolerance, or another was asked for.");
        page.field(
            "Escapes",
            format!(
                "{} in {}, {} unresolved",
                count(*escapes),
                counted(*n, "outcome"),
                count(*unresolved)
            ),
        );
    }
    page.summarize(outcome.verdict, outcome.results.iter().map(|result| result.verdict));
    page.finish()
}
