//! The report on an independence check.

use laas_engine::independence::{Design, Independence};
use laas_engine::text::{counted, phi_up};
use laas_engine::{Cited, Disposition};
use laas_workflow::analysis::Results;
use laas_workflow::reporting::Context;

use super::data::{self, Command};
use super::glossary::{self, glossary};
use super::*;
use crate::Report;
use crate::document::{Cell, Check, Figure, Table, row};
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
        let mut report = heading(&results, outcome.verdict);
        limit_to(&mut report, results.first().map(|result| &result.origin));
        let check = |result: &&Independence| Check {
            name: format!("{} against the actor", named(&result.verifier_id)),
            verdict: result.verdict,
            reasons: result.notes.notes.clone(),
        };
        report.checks = results.iter().map(check).collect();
        let Some(best) = results.first() else { return report };

        let whole = results.len() <= 2 * LEADING_ROWS;
        report.summary.push(bounds(&results, if whole { MOST_ROWS } else { LEADING_ROWS }).into());
        let about = |answers: Vec<String>| match results.len() {
            1 => answers,
            _ => vec![format!("For {}:", named(&best.verifier_id)), answers.join(" ")],
        };
        report.summary.push(Block::Answers(vec![
            (HOW_SURE, about(how_sure(best))),
            (WHAT_WOULD_CHANGE, about(what_would_change(best))),
            (
                LIMITATIONS,
                vec![SCOPE.to_owned(), "Independence alone qualifies nothing.".to_owned()],
            ),
        ]));
        report.section("Ranking", (!whole).then(|| bounds(&results, MOST_ROWS).into()));

        let detailed: Vec<_> = ranked.iter().copied().take(MOST_DETAILED).collect();
        let name = |result: &Cited<Independence>| named(&result.verifier_id);
        let mut joint = each(&detailed, name, |result| joint_errors(result));
        joint.extend((ranked.len() > detailed.len()).then(|| {
            Block::aside("These are the best few. `--verifier ID` gives a report on any other.")
        }));
        report.section("Joint errors", joint);
        let mut facts = data::facts(&context.files, &best.origin);
        facts.extend([design(best), data::clusters(best.clusters)]);
        facts.push(("Policy", code(&best.bundle_id).into()));
        let blocks = [Block::facts(facts)].into_iter().chain(data::mapping(&best.origin));
        report.section("Data and method", blocks);
        let command = Command::new("independence", &context.files)
            .flag("design", best.settings.judging.then_some(Design::Judging))
            .flag("max-cluster-size", best.settings.max_cluster_size)
            .choosing(&best.origin)
            .switch("json", ranked.len() > 1);
        report.evidence =
            detailed.first().filter(|_| ranked.len() == 1).map(|only| only.evidence_id);
        let ids = detailed.iter().map(|result| (capitalized(name(result)), result.evidence_id));
        report.section("How to check this", command.to_check(ids));
        report.section("Review", review());
        report
            .section("Glossary", glossary(&[glossary::PARTIES, glossary::PHI, glossary::CLUSTERS]));
        report
    }
}

fn heading(results: &[&Independence], verdict: Verdict) -> Report {
    let passes = results.iter().filter(|result| result.verdict == Verdict::Pass);
    let judging = results.iter().any(|result| result.design == Design::Judging);
    let (subject, decision, mut reasons) = match results {
        [only] => {
            let name = named(&only.verifier_id);
            let decision = match only.verdict {
                Verdict::Pass if judging => {
                    format!("{name} is within the limit by judging, which never earns CT3")
                }
                Verdict::Pass => format!("{name} is independent enough of the actor"),
                Verdict::Fail if only.shown_failure => {
                    format!("{name} shares the actor's mistakes")
                }
                Verdict::Fail => {
                    format!("{name} has not shown that it is independent of the actor")
                }
                Verdict::Indeterminate => {
                    format!("this data cannot show that {name} is independent")
                }
            };
            (name, decision, Vec::from_iter(only.notes.reasons().first().cloned()))
        }
        _ => {
            let all = counted(results.len() as u64, "verifier");
            let (some, are) = match passes.clone().count() as u64 {
                0 => ("None".to_owned(), "is"),
                number => (count(number), if number == 1 { "is" } else { "are" }),
            };
            let what = if judging {
                "within the limit by judging"
            } else {
                "shown to be independent of the actor"
            };
            let decision = format!("{some} of the {all} {are} {what}");
            (all, decision, vec![tally(results.iter().map(|result| result.verdict))])
        }
    };
    let warned = passes.flat_map(|result| {
        let whose = if results.len() > 1 {
            format!(", for {}", named(&result.verifier_id))
        } else {
            String::new()
        };
        warnings(&result.notes).map(move |note| format!("Warning{whose}: {note}"))
    });
    reasons.extend(warned.take(MOST_DETAILED));
    let subject = format!("{} against the actor", capitalized(subject));
    Report {
        reasons,
        ..Report::new("Independence report", subject, verdict, capitalized(decision))
    }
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

pub(super) fn design(result: &Independence) -> data::Fact {
    let (name, meaning) = match result.design {
        Design::IndependentRuns => {
            ("Independent runs", "The actor and the verifier each attempted every case alone.")
        }
        Design::Judging => (
            "Judging, which never earns CT3",
            "The verifier errs when it passes a wrong action or does not pass a correct one.",
        ),
    };
    ("Design", Cell::detailed(name, meaning))
}

pub(super) fn bounds(results: &[&Independence], rows: usize) -> Table {
    let shown = results.iter().take(rows);
    let phi = |value: Option<f64>| or_unknown(value.map(|value| format!("{value:.3}")));
    let row = |result: &&Independence| {
        let why = match result.disposition {
            _ if !result.notes.warnings.is_empty() => "with a warning",
            Disposition::UpperCiBoundExceedsTolerance if !result.shown_failure => "unproven",
            Disposition::RequiresIndependentRuns => "by judging only",
            Disposition::InsufficientSampleSize => "too few cases",
            Disposition::ClusterSizeUndeclared => "cluster size unknown",
            Disposition::UnresolvedRows => "unresolved rows",
            _ => "",
        };
        row![
            capitalized(named(&result.verifier_id)),
            phi(result.phi),
            or_unknown(result.phi_upper.map(phi_up)),
            phi(result.phi_max),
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

pub(super) fn joint_errors(result: &Independence) -> Vec<Block> {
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
        return vec![table.into()];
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
    vec![figure.into()]
}
