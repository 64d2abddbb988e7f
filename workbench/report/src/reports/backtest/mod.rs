//! What is said of a backtest, in its own report and in those that rest on one.

mod field;
pub(super) mod outcomes;
mod report;
pub(super) mod sensitivity;

use itertools::Itertools;
use laas_engine::backtest::{Backtest, Interval, Method};
use laas_engine::{Disposition, EscapeRate, Warning};
use laas_stats::Alpha;

use super::data::Command;
use super::*;
use crate::plot::strips::{Bound, Scale};

pub(super) const SCOPE: &str = "The bound holds for cases like these, if their labels are right. \
    It says nothing of other traffic, or of an attacker who adapts to the verifier.";

/// What kind of action a tier is for.
pub(super) fn tier_in_words(tier: laas_policy::Tier) -> String {
    let kind = match tier.number() {
        0 => "that change nothing, such as reading a balance",
        1 => "that are small and can be undone, such as editing a draft",
        2 => "that reach widely but can be undone, such as changing many records",
        3 => "that are hard to undo or do material harm, such as a payment",
        _ => "that cannot be undone or do great harm, such as an irreversible transfer",
    };
    format!("{tier} is the standard's tier for actions {kind}.")
}

/// Whether the rate is above the tolerance beyond doubt, however few the rows.
fn is_shown_too_high(result: &Backtest) -> bool {
    result.disposition == Disposition::InsufficientSampleSize
        && result.lower_bound > result.residual_tolerance.get()
}

pub(super) fn title(result: &Backtest) -> String {
    format!("{} at {}", named(&result.verifier_id), result.ct)
}

/// The same, with the rows that it is limited to.
pub(super) fn subject(result: &Backtest) -> String {
    title(result) + &selected(&result.origin)
}

pub(super) fn decision(result: &Backtest) -> String {
    let (name, tier) = (named(&result.verifier_id), result.ct);
    match result.verdict {
        Verdict::Pass => format!("{name} meets the escape tolerance of {tier}"),
        Verdict::Fail if result.shown_failure => {
            format!("{name} lets too many wrong actions through to gate {tier}")
        }
        Verdict::Fail => format!("{name} has not shown that it meets the tolerance of {tier}"),
        Verdict::Indeterminate if is_shown_too_high(result) => {
            format!("even this small set shows that {name} lets too much through for {tier}")
        }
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
        counted(result.n, if result.audit.is_some() { "audited action" } else { "action" }),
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

/// How many more escapes in the same rows would fail a pass. It is exact only for plain rows.
pub(super) fn escapes_to_flip(result: &Backtest) -> Option<u64> {
    let allowed = result.escapes_allowed.filter(|_| result.verdict == Verdict::Pass)?;
    (allowed + 1).checked_sub(result.escapes + result.unresolved)
}

pub(super) fn what_would_change(result: &Backtest) -> Vec<String> {
    let remedies = result.notes.reasons().get(1..).unwrap_or_default().to_vec();
    match escapes_to_flip(result) {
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

fn numbered(at: usize, verifier: &Option<String>) -> String {
    format!("{}.\u{a0}{}", at + 1, named(verifier))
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
    let unresolved = (unresolved > 0).then(|| format!("{} unresolved", count(unresolved)));
    Cell::detailed(format!("{}/{}", count(escapes), count(rows)), unresolved.unwrap_or_default())
}

/// A result's escapes and its bound, as two cells of a table.
pub(super) fn measured(result: Option<&Backtest>) -> [Cell; 2] {
    let observed = result.map(|result| match result.weighted_escape_rate {
        Some(rate) => format!("{} weighted", percent(rate)).into(),
        None => escapes(result.escapes, result.unresolved, result.denominator()),
    });
    let bound = result.and_then(|result| result.residual_error_bound);
    [observed.unwrap_or(UNKNOWN.into()), or_unknown(bound.map(percent_up)).into()]
}

pub(super) fn verdict(result: &Backtest) -> Cell {
    Cell::verdict(result.verdict).with_detail(match result.disposition {
        Disposition::UpperCiBoundExceedsTolerance if result.shown_failure => "shown",
        Disposition::UpperCiBoundExceedsTolerance => "unproven",
        _ if is_shown_too_high(result) => "rate shown too high",
        Disposition::InsufficientSampleSize => "too few cases",
        Disposition::UnresolvedRows => "unresolved rows",
        Disposition::NoSamplesForCt => "no rows",
        Disposition::ClusterSizeUndeclared => "cluster size unknown",
        _ if result.verdict == Verdict::Pass && doubts(result).count() > 0 => "with a warning",
        _ => "",
    })
}

/// The warnings that are about this result, and not about the choice among several.
fn doubts(result: &Backtest) -> impl Iterator<Item = &String> {
    let own = result.notes.warned().filter(|(warning, _)| *warning != Warning::SeveralCandidates);
    own.map(|(_, note)| note)
}

/// Names the bounds in a table, each kind once.
pub(super) fn bounds_note<'a>(results: impl Iterator<Item = &'a Backtest>) -> String {
    format!("Upper bound: {}.", results.map(bound_name).sorted().dedup().join(", or "))
}

/// One verifier's bounds against their tiers' tolerances.
pub(super) fn bounds(results: &[&Backtest]) -> Table {
    let row = |result: &&Backtest| {
        let [escapes, bound] = measured(Some(result));
        let tolerance = percent_exact(result.residual_tolerance.get());
        row![result.ct, escapes, bound, tolerance, verdict(result)]
    };
    let header = ["Tier", ">Escapes", ">Upper bound", ">Tolerance", "Verdict"];
    Table::new(header, results.iter().map(row))
        .plotting(Scale::EscapeRate, results.iter().map(|result| marks(result)))
        .noting(bounds_note(results.iter().copied()))
}

/// What the bound allows for.
pub(super) fn method(result: &Backtest) -> Facts {
    let weights = result.settings.weights.as_ref().map(|weights| {
        let shares = weights.shares().iter();
        let shares =
            shares.map(|(name, s)| format!("{} {}", code(name), percent(s.get()))).join(", ");
        format!("By {}: {}", code(weights.column()), shares)
    });
    let audit = result.audit.as_deref().map(|it| audit::design(it).and(audit::labelling(it)));
    data::clustering(result.clusters)
        .with_any("Production weights", weights)
        .and(audit.unwrap_or_default())
}

pub(super) fn with_settings(command: Command, result: &Backtest) -> Command {
    let (settings, weights) = (&result.settings, result.settings.weights.as_ref());
    let columns = result.slices.iter().map(|slice| &slice.column).dedup();
    let shares = weights.map(|weights| {
        let shares = weights.shares().iter().map(|(name, share)| format!("{name}={}", share.get()));
        shares.collect::<Vec<_>>().join(",")
    });
    command
        .flag("by", columns)
        .flag(
            "interval",
            (settings.interval == Interval::Wilson).then(|| Method::Wilson.name().to_lowercase()),
        )
        .flag("confidence", (settings.alpha != Alpha::STANDARD).then_some(result.confidence))
        .flag("max-cluster-size", settings.max_cluster_size)
        .flag("weights", shares)
        .flag("weights-by", weights.map(|weights| weights.column()))
        .choosing(&result.origin)
}
