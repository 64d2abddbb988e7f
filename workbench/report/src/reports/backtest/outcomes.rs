//! A backtest's figures, and where every row went.

use std::borrow::Borrow;

use itertools::Itertools;
use laas_counts::{Concern, ListedCase};
use laas_engine::backtest::{ByVerdict, MemberRates, Outcomes, SliceResult, StackSummary};

use super::*;
use crate::document::{Case, CaseList, Figure};
use crate::plot::charts;

const SLICES_SHOWN: usize = 30;

/// The rates, the members of any stack, and the slices.
pub(crate) fn figures(result: &Backtest) -> Vec<Block> {
    if result.n == 0 {
        return Vec::new();
    }
    let mut escapes = among(result.escapes, result.n, "row");
    if result.audit.is_none() {
        escapes += &format!(" ({})", percent(result.escape_rate_point));
    }
    if result.unresolved > 0 {
        escapes += &format!(", {} unresolved", count(result.unresolved));
    }
    let flips = result.repeats.map(|repeats| {
        let (flipped, repeated) =
            (count(repeats.flipped_cases), counted(repeats.repeated_cases, "repeated case"));
        format!("{} ({flipped} of {repeated} changed verdict)", percent(repeats.flip_rate))
    });
    let joint = result.stack.as_ref().map(|stack| {
        let [joint, predicted] =
            [stack.joint_rate, stack.rate_if_independent].map(|rate| or_unknown(rate.map(percent)));
        format!("{joint}, where independent members would give {predicted}")
    });
    let facts = Facts::new()
        .with("Escapes", escapes)
        .with_any("At production weights", result.weighted_escape_rate.map(percent))
        .with_any("Upper bound", bound(result))
        .with_any("For comparison", other_bounds(result))
        .with("Miss rate", rate(&result.miss_rate, "wrong actions"))
        .with("False-block rate", rate(&result.false_block_rate, "correct actions"))
        .with_any("Escalation rate", result.escalation_rate.map(|it| rate(&it, "actions")))
        .with("Escapes per commit", rate(&result.escapes_per_commit, "committed actions"))
        .with_any("Clusters", result.clusters.map(data::clusters))
        .with_any("Flip rate", flips)
        .with_any("Escaped every member", joint);
    let columns = result.slices.chunk_by(|a, b| a.column == b.column);
    let card = result.origin.selection.scorecard.iter().map(|card| search::scorecard(card));
    blocks![facts, card, result.stack.iter().map(shared_misses), columns.map(|c| slices(result, c))]
}

/// The deciding bound, against the tolerance.
pub(crate) fn bound(result: &Backtest) -> Option<String> {
    let (bound, tolerance) =
        (percent_up(result.residual_error_bound?), percent_exact(result.residual_tolerance.get()));
    Some(format!("{bound} against a tolerance of {tolerance} ({})", bound_name(result)))
}

/// The bounds on plain rows that did not decide.
fn other_bounds(result: &Backtest) -> Option<String> {
    let deciding = result.residual_error_bound.map(|_| result.interval_method);
    let plain = [
        (Method::ClopperPearson, result.bounds.clopper_pearson),
        (Method::Wilson, result.bounds.wilson),
    ];
    let others = plain.into_iter().filter(|(method, _)| Some(*method) != deciding);
    let others =
        others.map(|(method, bound)| format!("{} {}", method.name(), percent_up(bound))).join(", ");
    match result.interval_method {
        Method::ClopperPearson | Method::Wilson => Some(others),
        Method::Gaffke | Method::FayFeuer => Some(others + " (as plain rows)"),
        Method::Betting => None,
    }
}

/// The rows behind the rates, and how those were bounded.
pub(crate) fn outcomes(result: &Backtest) -> Option<Table> {
    let method = match result.clusters {
        Some(_) => Method::Gaffke,
        None if result.audit.is_some() => Method::Betting,
        None if result.miss_rate.unweighted_upper.is_some() => Method::FayFeuer,
        None => Method::ClopperPearson,
    };
    let chance = if result.verifier_informative { "is" } else { "is not" };
    let note = format!(
        "A wrong action that passed is an escape. The bounds on the other rates are one-sided {} \
         {}, and count missing values against the verifier. It {chance} shown to do better than \
         chance.",
        level(result.confidence),
        method.name()
    );
    (result.n > 0).then(|| by_label(&result.outcomes, ["Wrong", "Correct"]).noting(note))
}

/// Verdicts against labels.
pub(crate) fn by_label(outcomes: &Outcomes, [wrong, correct]: [&str; 2]) -> Table {
    let counts = |v: ByVerdict| [v.pass, v.fail, v.abstain, v.indeterminate, v.error];
    let labels = [outcomes.wrong, outcomes.correct, outcomes.unlabelled].map(counts);
    let (totals, names) = (
        labels.map(|rows| rows.iter().sum::<u64>()),
        ["Passed", "Rejected", "Abstained", "Indeterminate", "No verdict"],
    );
    let rows = names.into_iter().enumerate().map(|(at, name)| {
        let [wrong, correct, unlabelled] =
            labels.map(|rows| or_unknown(rows.get(at).copied().map(count)));
        row![name, wrong, correct, unlabelled]
    });
    let [of_wrong, of_correct, of_unlabelled] =
        totals.map(|rows| Cell::detailed(count(rows), share(rows, totals.iter().sum())));
    let header = ["Verdict", &format!(">{wrong}"), &format!(">{correct}"), ">Unlabelled"];
    Table::new(header, rows.chain([row!["All rows", of_wrong, of_correct, of_unlabelled]]))
}

/// How far verifiers miss the same wrong actions.
pub(super) fn shared_misses(stack: &StackSummary) -> Figure {
    let phi = |one: usize, other: usize| {
        let [one, other] = [one, other].map(|at| stack.members.get(at).map(|m| &m.verifier_id));
        let both = [one?, other?];
        let pair =
            stack.pairs.iter().find(|pair| both.iter().all(|id| pair.verifiers.contains(id)));
        pair.filter(|_| one != other)?.phi_on_wrong_cases
    };
    let members = stack.members.len();
    let row = |(at, member): (usize, &MemberRates)| {
        let others = (0..members).filter_map(|other| Some((other, phi(at, other)?)));
        let least = others.min_by(|a, b| a.1.total_cmp(&b.1));
        row![
            numbered(at, &Some(member.verifier_id.clone())),
            or_unknown(member.miss_rate.map(percent)),
            or_unknown(least.map(|(other, phi)| format!("no.\u{a0}{} ({phi:.2})", other + 1))),
        ]
    };
    Figure {
        title: None,
        caption:
            "Each square is phi between two verifiers' misses, on wrong actions. Two verifiers \
                  miss the same ones where it is dark. It says nothing of what they block."
                .to_owned(),
        picture: charts::heat_map(members, phi),
        table: Table::new(
            ["Verifier", ">Miss rate", ">Least like"],
            stack.members.iter().enumerate().map(row),
        )
        .noting(format!(
            "On the {} that all of them judged.",
            counted(stack.complete_cases, "case")
        )),
    }
}

/// The slices of one column, worst first.
fn slices(result: &Backtest, slices: &[SliceResult]) -> Vec<Block> {
    let mut worst: Vec<_> = slices.iter().collect();
    worst.sort_by(|a, b| b.lower.total_cmp(&a.lower).then(b.upper.total_cmp(&a.upper)));
    worst.truncate(SLICES_SHOWN);
    let row = |slice: &&SliceResult| {
        let unresolved = (slice.unresolved > 0).then(|| count(slice.unresolved) + " unresolved");
        let flag = slice
            .exceeds_tolerance
            .then(|| Cell::badge(Tone::Bad, format!("too high for {}", result.ct)));
        row![
            slice.value.as_ref().map_or("(missing)".to_owned(), code),
            count(slice.n),
            count(slice.wrong),
            Cell::detailed(count(slice.escapes), unresolved.unwrap_or_default()),
            percent_up(slice.upper),
            flag.unwrap_or_default(),
        ]
    };
    let marks = |slice: &&SliceResult| Bound {
        observed: (slice.n > 0).then(|| slice.escapes as f64 / slice.n as f64),
        upper: Some(slice.upper),
        tone: if slice.exceeds_tolerance { Tone::Bad } else { Tone::Neutral },
        ..marks(result)
    };
    let column = or_unknown(slices.first().map(|slice| code(&slice.column)));
    let header = [&column, ">Rows", ">Wrong", ">Escapes", ">Bound", ""];
    let table = Table::new(header, worst.iter().map(row))
        .plotting(Scale::EscapeRate, worst.iter().map(marks))
        .out_of(slices.len())
        .noting("Worst first.");
    let method = if result.clusters.is_some() { Method::Gaffke } else { Method::ClopperPearson };
    let how = format!(
        "Upper bounds: one-sided {} {}. A small slice has a wide bound, so a slice never passes or \
         fails. It is flagged when its rate is shown to be above the tolerance of {}, allowing \
         for the number of slices.",
        level(result.confidence),
        method.name(),
        result.ct
    );
    blocks![table, Block::aside(how)]
}

/// The listed cases of one result.
pub(crate) fn cases(result: &Backtest, listed: &[impl Borrow<ListedCase>]) -> Vec<CaseList> {
    let flipped = result.repeats.map_or(0, |repeats| repeats.flipped_cases);
    let kinds = [
        (Concern::Escaped, "Escaped", result.escapes),
        (Concern::Unresolved, "Unresolved", result.unresolved),
        (Concern::Flipped, "Flipped", flipped),
    ];
    let list = |(concern, kind, total)| {
        let ours = listed.iter().map(Borrow::borrow).filter(|case| {
            (case.concern, &case.verifier) == (concern, &result.verifier_id)
                && case.tier.is_none_or(|tier| tier == result.ct)
        });
        let cases = ours.map(Case::from).collect();
        CaseList { kind, verifier: result.verifier_id.clone(), tier: result.ct, total, cases }
    };
    kinds.into_iter().map(list).filter(|list| list.total > 0).collect()
}

impl From<&ListedCase> for Case {
    fn from(case: &ListedCase) -> Self {
        Self { id: case.action_id.clone(), actor: case.actor.clone(), epoch: case.epoch.clone() }
    }
}
