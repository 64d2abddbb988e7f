//! The report on an independence check.

use laas_engine::Disposition;
use laas_engine::independence::{Design, Independence};
use laas_engine::text::phi_up;

use super::data::Command;
use super::glossary::{self, glossary};
use super::*;
use crate::document::Figure;
use crate::plot::charts;
use crate::plot::strips::{Bound, Scale};

const BOUND_NAME: &str =
    "the top of a two-sided 95% interval, by the delta method with two added cases";
const SCOPE: &str = "Phi describes cases as hard as these. Errors that are unrelated here may go \
    together on other work.";

impl Report {
    /// An independence check. Several verifiers are ranked, and the best are shown in detail.
    pub fn independence(outcome: &Results<Cited<Independence>>, context: &Context) -> Self {
        let mut ranked: Vec<_> = outcome.results.iter().collect();
        let bound = |result: &Independence| result.phi_upper.unwrap_or(f64::INFINITY);
        let behind = |result: &Independence| result.verdict != Verdict::Pass;
        ranked.sort_by(|a, b| behind(a).cmp(&behind(b)).then(bound(a).total_cmp(&bound(b))));
        let results: Vec<&Independence> = ranked.iter().map(|result| &result.content).collect();
        let who = match results.as_slice() {
            [only] => named(&only.verifier_id),
            all => counted(all.len() as u64, "verifier"),
        };
        let (subject, checks) =
            (format!("{who} against the actor"), results.iter().map(|r| judged(r)));
        let mut report =
            Self::analysis("Independence report", subject, outcome.verdict, checks.collect());
        let Some(best) = results.first() else { return report };

        let decision = match results.as_slice() {
            [only] => single(only),
            all => several(all, outcome.verdict),
        };
        report.decide(decision, &best.origin, |rows| blocks![bounds(&results, rows)]);
        let about = |answers: Vec<String>| match results.len() {
            1 => answers,
            _ => vec![format!("For {}:", named(&best.verifier_id)), answers.join(" ")],
        };
        let limits = [SCOPE, "Independence alone qualifies nothing."];
        report.lead(Block::Answers(vec![
            (HOW_SURE, about(how_sure(best))),
            (WHAT_WOULD_CHANGE, about(what_would_change(best))),
            (LIMITATIONS, limits.map(str::to_owned).into()),
        ]));
        let detailed = best_of_each_outcome(&ranked);
        let detail = |result: &&Cited<Independence>| {
            blocks![judged(result), figures(result), Block::Evidence(result.evidence_id)]
        };
        report.detail("The best of each outcome", detailed.iter().map(detail).collect());

        let facts = data::facts(&context.files, &best.origin)
            .with("Design", design(best))
            .and(data::clustering(best.clusters))
            .with("Policy", code(&best.bundle_id));
        let command = Command::new("independence", &context.files)
            .flag("design", best.settings.judging.then_some(Design::Judging))
            .flag("max-cluster-size", best.settings.max_cluster_size)
            .choosing(&best.origin)
            .switch("json", ranked.len() > 1);
        report.evidence = ranked.first().filter(|_| ranked.len() == 1).map(|only| only.evidence_id);
        let ids = detailed.iter().map(|result| (named(&result.verifier_id), result.evidence_id));
        report.close(facts, &best.origin, command.to_check(ids));
        let terms = [glossary::PARTIES, glossary::PHI, glossary::CLUSTERS];
        report.section("Glossary", glossary(&terms));
        report
    }
}

/// Of many results, those that say something new.
fn best_of_each_outcome<'a>(ranked: &[&'a Cited<Independence>]) -> Vec<&'a Cited<Independence>> {
    let mut chosen: Vec<&Cited<Independence>> = Vec::new();
    let outcome = |result: &'a Cited<Independence>| (result.disposition, result.notes.warnings());
    for &result in ranked {
        if ranked.len() <= FEW || chosen.iter().all(|seen| outcome(seen) != outcome(result)) {
            chosen.push(result);
        }
    }
    chosen
}

fn judged(result: &Independence) -> Ruling {
    let (name, rows) = (named(&result.verifier_id), selected(&result.origin));
    let subject = format!("{name} against the actor{rows}, by {}", result.design);
    ruling(result.verdict, subject, &result.notes)
}

fn single(result: &Independence) -> Ruling {
    let name = named(&result.verifier_id);
    let decision = match result.verdict {
        Verdict::Pass if result.design == Design::Judging => {
            format!("{name} is within the limit by judging, which never earns CT3")
        }
        Verdict::Pass => format!("{name} is independent enough of the actor"),
        Verdict::Fail if result.shown_failure => format!("{name} shares the actor's mistakes"),
        Verdict::Fail => format!("{name} has not shown that it is independent of the actor"),
        Verdict::Indeterminate => format!("this data cannot show that {name} is independent"),
    };
    let reasons = result.notes.reasons().first();
    Ruling::new(result.verdict, decision).because(reasons).because(warnings(&result.notes))
}

fn several(results: &[&Independence], verdict: Verdict) -> Ruling {
    let passes = results.iter().filter(|result| result.verdict == Verdict::Pass);
    let (some, are) = match passes.clone().count() as u64 {
        0 => ("None".to_owned(), "is"),
        number => (count(number), if number == 1 { "is" } else { "are" }),
    };
    let what = match results.iter().any(|result| result.design == Design::Judging) {
        true => "within the limit by judging",
        false => "shown to be independent of the actor",
    };
    let warned = passes.flat_map(|result| {
        let whose = named(&result.verifier_id);
        result.notes.warned().map(move |(_, note)| format!("Warning, for {whose}: {note}"))
    });
    let all = counted(results.len() as u64, "verifier");
    Ruling::new(verdict, format!("{some} of the {all} {are} {what}")).because(warned.take(FEW))
}

/// The joint errors, and what follows from them.
pub(super) fn figures(result: &Independence) -> Vec<Block> {
    let correlated = result.phi_upper.map(|bound| {
        let (bound, limit) = (phi_up(bound), result.max_error_correlation.get());
        let bound = format!("{bound} against a limit of {limit} (top of a two-sided 95% interval)");
        let most = correlation(result.phi_max) + ", the most that these error rates allow";
        Facts::from_iter([
            ("Phi", correlation(result.phi)),
            ("Upper bound", bound),
            ("Ceiling", most),
        ])
    });
    let facts = correlated
        .unwrap_or_default()
        .with_any("Miss rate", result.miss_rate.map(|misses| rate(&misses, "wrong actions")))
        .with_any("False-block rate", result.false_block_rate.map(|b| rate(&b, "correct actions")))
        .with_any("Clusters", result.clusters.map(data::clusters));
    blocks![joint_errors(result), facts]
}

fn how_sure(result: &Independence) -> Vec<String> {
    let [both, actor_only, ..] = result.table.cells();
    let mut answers = vec![format!(
        "The actor was wrong on {} of {}, and the verifier on {} of those.",
        count(both + actor_only),
        counted(result.n, "row"),
        count(both)
    )];
    let is_valid = result.clusters.is_none_or(|clusters| clusters.max_size_known);
    answers.extend(result.phi_upper.filter(|_| is_valid).map(|bound| {
        format!(
            "Allowing for chance, the correlation of their errors could be up to {}.",
            phi_up(bound)
        )
    }));
    answers
}

fn what_would_change(result: &Independence) -> Vec<String> {
    let reasons = result.notes.reasons();
    match result.verdict {
        Verdict::Pass => vec![format!(
            "A bound above {}. Any change to the verifier or the actor calls for a new check.",
            result.max_error_correlation.get()
        )],
        Verdict::Fail => reasons.get(1..).unwrap_or_default().to_vec(),
        Verdict::Indeterminate => reasons.iter().take(reasons.len().max(2) - 1).cloned().collect(),
    }
}

pub(super) fn design(result: &Independence) -> Cell {
    let (name, meaning) = match result.design {
        Design::IndependentRuns => {
            ("Independent runs", "The actor and the verifier each attempted every case alone.")
        }
        Design::Judging => (
            "Judging, which never earns CT3",
            "The verifier errs when it passes a wrong action or does not pass a correct one.",
        ),
    };
    Cell::detailed(name, meaning)
}

pub(super) fn bounds(results: &[&Independence], rows: usize) -> Table {
    let shown = results.iter().take(rows);
    let row = |result: &&Independence| {
        let why = match result.disposition {
            _ if !result.notes.warnings().is_empty() => "with a warning",
            Disposition::UpperCiBoundExceedsTolerance if !result.shown_failure => "unproven",
            Disposition::RequiresIndependentRuns => "by judging only",
            Disposition::InsufficientSampleSize => "too few cases",
            Disposition::ClusterSizeUndeclared => "cluster size unknown",
            Disposition::UnresolvedRows => "unresolved rows",
            _ => "",
        };
        row![
            capitalized(named(&result.verifier_id)),
            correlation(result.phi),
            or_unknown(result.phi_upper.map(phi_up)),
            correlation(result.phi_max),
            Cell::verdict(result.verdict).with_detail(why),
        ]
    };
    let marks = |result: &&Independence| Bound {
        observed: result.phi,
        lower: result.phi_lower,
        upper: result.phi_upper,
        limit: Some(result.max_error_correlation.get()),
        tone: result.verdict.into(),
    };
    let limit = or_unknown(results.first().map(|result| result.max_error_correlation.get()));
    Table::new(["Verifier", ">Phi", ">Upper bound", ">Ceiling", "Verdict"], shown.clone().map(row))
        .plotting(Scale::Phi, shown.map(marks))
        .out_of(results.len())
        .noting(format!("The limit is {limit}. The upper bound is {BOUND_NAME}."))
}

fn joint_errors(result: &Independence) -> Vec<Block> {
    let [both, actor, verifier, neither] = result.table.cells();
    let rows = (both + actor + verifier + neither) as f64;
    let cell = |cases: u64, row: u64, column: u64| {
        let expected = (row as f64 * column as f64 / rows).round() as u64;
        Cell::detailed(count(cases), format!("{} if unrelated", count(expected)))
    };
    let row = |name, wrong: u64, right: u64| {
        let all = wrong + right;
        row![name, cell(wrong, all, both + verifier), cell(right, all, actor + neither)]
    };
    let rows = [row("Wrong", both, actor), row("Right", verifier, neither)];
    let mut table = Table::new(["The actor is", ">Verifier wrong", ">Verifier right"], rows);
    if result.unresolved > 0 {
        let rows = counted(result.unresolved, "row");
        table = table
            .noting(format!("This places {rows} with a missing value where the bound is highest."));
    }
    if both + actor == 0 || verifier + neither == 0 {
        return blocks![table];
    }
    let rate = |wrong: u64, right: u64| wrong as f64 / (wrong + right) as f64;
    let figure = Figure {
        title: None,
        caption:
            "The bars are about equal when the errors are unrelated. A longer upper bar means \
                  that the verifier fails where it is needed most."
                .to_owned(),
        picture: charts::joint_errors([rate(both, actor), rate(verifier, neither)]),
        table,
    };
    blocks![figure]
}
