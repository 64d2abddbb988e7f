//! Independence checks.

use laas_engine::Cited;
use laas_engine::independence::Independence;
use laas_engine::text::{count, phi_up};
use laas_workflow::analysis::Results;

use crate::backtest::clusters;
use crate::page::{FEW, Page, correlation, named, or_none, selected};

/// One block for each verifier, or a table with blocks for those that say something new.
pub fn independence(outcome: &Results<Cited<Independence>>) -> String {
    let mut page = Page::default();
    let mut results: Vec<_> = outcome.results.iter().collect();
    if results.len() > FEW {
        page.selection(results.first().map(|result| &result.origin));
        results.sort_by(|a, b| a.phi_upper.unwrap_or(1.0).total_cmp(&b.phi_upper.unwrap_or(1.0)));
        let row = |r: &&Cited<Independence>| {
            let (name, bound) =
                (named(&r.verifier_id).to_owned(), or_none(r.phi_upper.map(phi_up)));
            [
                name,
                count(r.n),
                correlation(r.phi),
                bound,
                correlation(r.phi_max),
                r.verdict.to_string(),
            ]
        };
        page.table(
            ["verifier", ">rows", ">phi", ">bound", ">ceiling", "verdict"],
            results.iter().map(row),
        );
        page.line(
            "The best of each outcome follows. `--verifier ID` gives the detail of any other.",
        );
        let mut seen = Vec::new();
        results.retain(|result| {
            let outcome = (result.disposition, &result.notes.warnings);
            !seen.contains(&outcome) && {
                seen.push(outcome);
                true
            }
        });
    }
    results.into_iter().for_each(|result| block(&mut page, result));
    page.summarize(outcome.verdict, outcome.results.iter().map(|result| result.verdict));
    page.finish()
}

fn block(page: &mut Page, result: &Cited<Independence>) {
    page.heading(
        result.verdict,
        format!(
            "{} against the actor{}, by {}",
            named(&result.verifier_id),
            selected(&result.origin),
            result.design
        ),
    );
    page.notes(&result.notes);
    let [both, actor, verifier, neither] = result.table.cells().map(count);
    let rows =
        [["actor wrong".to_owned(), both, actor], ["actor right".to_owned(), verifier, neither]];
    page.table(["", ">verifier wrong", ">verifier right"], rows);
    if result.unresolved > 0 {
        page.field(
            "Unresolved rows",
            format!("{}, placed where they give the highest bound", count(result.unresolved)),
        );
    }
    if let Some(bound) = result.phi_upper {
        let limit = result.max_error_correlation.get();
        page.field("Phi", correlation(result.phi));
        page.field(
            "Upper bound",
            format!(
                "{} against a limit of {limit} (top of a two-sided 95% interval)",
                phi_up(bound)
            ),
        );
        page.field(
            "Ceiling",
            format!("{}, the most that these error rates allow", correlation(result.phi_max)),
        );
    }
    if let Some((misses, blocks)) = result.miss_rate.zip(result.false_block_rate) {
        page.rate("Miss rate", &misses, "wrong actions");
        page.rate("False-block rate", &blocks, "correct actions");
    }
    clusters(page, result.clusters);
    page.verbatim(result.evidence_id);
}
