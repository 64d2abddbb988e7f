//! The report on a backtest: of one verifier, or of a ranked field.

mod field;
pub(super) mod outcomes;
pub(super) mod sensitivity;

use std::collections::BTreeMap;

use laas_engine::backtest::{Backtest, Method};
use laas_engine::text::{count, counted, percent, percent_exact, percent_up};
use laas_engine::{Cited, Disposition, EscapeRate, Verdict};
use laas_stats::Alpha;
use laas_workflow::analysis::Results;
use laas_workflow::reporting::{Context, ranked};

use super::data::{self, Command, Fact};
use super::glossary::{self, glossary};
use super::*;
use crate::Report;
use crate::document::{Cell, Check, Table, row};
use crate::plot::strips::{Bound, Scale};

pub(super) const SCOPE: &str = "The bound holds for cases like these, if their labels are right. \
    It says nothing of other traffic, or of an attacker who adapts to the verifier.";

impl Report {
    /// A backtest. Several verifiers are ranked, and the best are shown in detail.
    pub fn backtest(outcome: &Results<Cited<Backtest>>, context: &Context) -> Self {
        let ranked = ranked(&outcome.results);
        let mut report = match ranked.as_slice() {
            [only] => single(only, outcome.verdict),
            _ => field::field(&ranked, outcome.verdict, context),
        };
        limit_to(&mut report, ranked.first().map(|result| &result.origin));
        let check = |result: &&Cited<Backtest>| Check {
            name: title(result),
            verdict: result.verdict,
            reasons: result.notes.notes.clone(),
        };
        report.checks = ranked.iter().map(check).collect();
        let mut listed: BTreeMap<_, Vec<_>> = BTreeMap::new();
        context.listed.iter().for_each(|case| listed.entry(&case.verifier).or_default().push(case));
        let cases = |result: &Backtest| {
            outcomes::cases(result, listed.get(&result.verifier_id).map_or(&[][..], Vec::as_slice))
        };
        report.cases = ranked.iter().flat_map(|result| cases(result)).collect();

        let detailed = field::detailed(&ranked);
        let mut detail = |name, blocks: &dyn Fn(&Backtest) -> Vec<Block>| {
            let several = ranked.len() > 1;
            report.section(name, each_of(several, &detailed, |r| title(r), |r| blocks(r)));
        };
        detail("Outcomes", &outcomes::outcomes);
        detail("Members of the stack", &outcomes::stack);
        detail("Slices", &outcomes::slices);
        detail("Cases to look up", &|result| cases(result).into_iter().map(Block::Cases).collect());
        if let [only] = ranked.as_slice() {
            report.evidence = Some(only.evidence_id);
            report.section("Sensitivity", sensitivity::sensitivity(only));
        }
        if let Some(first) = detailed.first() {
            let mut facts = data::facts(&context.files, &first.origin);
            facts.extend(method(first));
            facts.push(("Policy", code(&first.bundle_id).into()));
            let blocks = [Block::facts(facts)].into_iter().chain(data::mapping(&first.origin));
            report.section("Data and method", blocks);
            let one_tier = ranked.iter().all(|result| result.ct == first.ct);
            let command = Command::new("backtest", &context.files)
                .flag("ct", one_tier.then_some(first.ct.number()));
            let command = with_settings(command, first).switch("json", ranked.len() > 1);
            let ids = detailed.iter().map(|r| (capitalized(title(r)), r.evidence_id));
            report.section("How to check this", command.to_check(ids));
        }
        report.section("Review", review());
        let phi = context.leaders.is_some() || ranked.iter().any(|result| result.stack.is_some());
        let phi = if phi { glossary::PHI } else { &[] };
        let terms = [glossary::PARTIES, glossary::ESCAPES, glossary::CLUSTERS, phi];
        report.section("Glossary", glossary(&terms));
        report
    }
}

fn single(result: &Backtest, verdict: Verdict) -> Report {
    let subject = capitalized(title(result));
    let mut report =
        Report::new("Backtest report", subject, verdict, capitalized(decision(result)));
    report.reasons.extend(result.notes.reasons().first().cloned());
    // A hollow pass must not look like a sound one.
    report.reasons.extend(warnings(&result.notes).map(|note| format!("Warning: {note}")));
    let limits = [SCOPE, "A backtest alone does not qualify a verifier to gate anything."];
    report.summary = vec![
        bounds("Tier", &[result], |result| result.ct.into()).into(),
        Block::Answers(vec![
            (HOW_SURE, how_sure(result)),
            (WHAT_WOULD_CHANGE, what_would_change(result)),
            (LIMITATIONS, limits.map(str::to_owned).into()),
        ]),
    ];
    report
}

pub(super) fn title(result: &Backtest) -> String {
    format!("{} at {}", named(&result.verifier_id), result.ct)
}

pub(super) fn decision(result: &Backtest) -> String {
    let (name, tier) = (named(&result.verifier_id), result.ct);
    match result.verdict {
        Verdict::Pass => format!("{name} meets the escape tolerance of {tier}"),
        Verdict::Fail if result.shown_failure => {
            format!("{name} lets too many wrong actions through to gate {tier}")
        }
        Verdict::Fail => format!("{name} has not shown that it meets the tolerance of {tier}"),
        Verdict::Indeterminate => format!("this data cannot show that {name} may gate {tier}"),
    }
}

/// The side, level and method of the deciding bound.
pub(super) fn bound_name(result: &Backtest) -> String {
    let per_commit = if result.settings.decided_on == EscapeRate::EscapesPerCommit {
        ", per committed action"
    } else {
        ""
    };
    format!("one-sided {} {}{per_commit}", level(result.confidence), result.interval_method.name())
}

pub(super) fn how_sure(result: &Backtest) -> Vec<String> {
    if result.n == 0 {
        return vec!["Not at all. There are no rows to judge.".to_owned()];
    }
    let mut answers = vec![format!(
        "Of {}, {} {} wrong, and the verifier passed {} of those.",
        counted(result.n, "action"),
        count(result.wrong),
        if result.wrong == 1 { "was" } else { "were" },
        count(result.escapes),
    )];
    answers.extend((result.unresolved > 0).then(|| {
        format!(
            "The bound also counts {} as escaped.",
            counted(result.unresolved, "unresolved row")
        )
    }));
    answers.extend(result.residual_error_bound.map(|bound| {
        let (level, bound) = (level(result.confidence), percent_up(bound));
        let rate = result.settings.decided_on.name();
        format!(
            "Allowing for chance, we are {level} confident that the true {rate} is at most {bound}."
        )
    }));
    answers
}

pub(super) fn what_would_change(result: &Backtest) -> Vec<String> {
    let remedies = result.notes.reasons().get(1..).unwrap_or_default().to_vec();
    match sensitivity::escapes_to_flip(result) {
        Some(more) => vec![format!(
            "{} among the same {} would undo the pass at {}.",
            counted(more, "more escape"),
            counted(result.n, "action"),
            result.ct,
        )],
        None if result.verdict == Verdict::Pass => {
            vec!["More escapes in this set, or a change to the verifier or the actor.".to_owned()]
        }
        None if remedies.is_empty() => vec!["Only what the decision above describes.".to_owned()],
        None => remedies,
    }
}

pub(super) fn marks(result: &Backtest) -> Bound {
    Bound {
        observed: result.observed_rate(),
        lower: None,
        upper: result.residual_error_bound,
        limit: Some(result.residual_tolerance.get()),
        tone: result.verdict.into(),
    }
}

pub(super) fn escapes(escapes: u64, unresolved: u64, rows: u64) -> Cell {
    let unresolved =
        if unresolved > 0 { format!("{} unresolved", count(unresolved)) } else { String::new() };
    Cell::detailed(format!("{} in {}", count(escapes), count(rows)), unresolved)
}

pub(super) fn verdict(result: &Backtest) -> Cell {
    Cell::verdict(result.verdict).with_detail(match result.disposition {
        Disposition::UpperCiBoundExceedsTolerance if !result.shown_failure => "unproven",
        Disposition::InsufficientSampleSize => "too few cases",
        Disposition::UnresolvedRows => "unresolved rows",
        Disposition::NoSamplesForCt => "no rows",
        Disposition::ClusterSizeUndeclared => "cluster size unknown",
        _ => "",
    })
}

/// Names the bounds in a table, each kind once.
pub(super) fn bounds_note<'a>(results: impl Iterator<Item = &'a Backtest>) -> String {
    let mut names: Vec<_> = results.map(bound_name).collect();
    names.sort_unstable();
    names.dedup();
    format!("Upper bound: {}.", names.join(", or "))
}

/// Bounds against their tolerances.
pub(super) fn bounds(
    heading: &str,
    results: &[&Backtest],
    name: impl Fn(&Backtest) -> Cell,
) -> Table {
    let row = |result: &&Backtest| {
        row![
            name(result),
            escapes(result.escapes, result.unresolved, result.denominator()),
            or_unknown(result.residual_error_bound.map(percent_up)),
            percent_exact(result.residual_tolerance.get()),
            verdict(result),
        ]
    };
    Table::new(
        [heading, ">Escapes", ">Upper bound", ">Tolerance", "Verdict"],
        results.iter().map(row),
    )
    .plotting(Scale::EscapeRate, results.iter().map(|result| marks(result)))
    .noting(bounds_note(results.iter().copied()))
}

pub(super) fn method(result: &Backtest) -> Vec<Fact> {
    let mut facts =
        vec![data::clusters(result.clusters), ("Bound", capitalized(bound_name(result)).into())];
    facts.extend(result.settings.weights.as_ref().map(|weights| {
        let shares = weights.shares().iter();
        let shares: Vec<_> =
            shares.map(|(name, s)| format!("{} {}", code(name), percent(s.get()))).collect();
        (
            "Production weights",
            format!("By {}: {}", code(weights.column()), shares.join(", ")).into(),
        )
    }));
    facts
}

pub(super) fn with_settings(command: Command, result: &Backtest) -> Command {
    let (settings, weights) = (&result.settings, result.settings.weights.as_ref());
    let mut columns: Vec<_> = result.slices.iter().map(|slice| &slice.column).collect();
    columns.dedup();
    let shares = weights.map(|weights| {
        let shares = weights.shares().iter().map(|(name, share)| format!("{name}={}", share.get()));
        shares.collect::<Vec<_>>().join(",")
    });
    command
        .flag("by", columns)
        .flag("interval", settings.wilson.then(|| Method::Wilson.name().to_lowercase()))
        .flag("confidence", (settings.alpha != Alpha::STANDARD).then_some(result.confidence))
        .flag("max-cluster-size", settings.max_cluster_size)
        .flag("weights", shares)
        .flag("weights-by", weights.map(|weights| weights.column()))
        .choosing(&result.origin)
}
