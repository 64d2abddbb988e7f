//! Did a change make things worse? The same cases, before and after.

use laas_counts::{BlockChange, Cell, EscapeChange, PairKind, Paired, Truth};
use laas_policy::Tier;
use laas_stats::{Alpha, Discordance, Rate, clustered_difference, mcnemar, tango_interval};
use serde::Serialize;

use crate::backtest::Backtest;
use crate::text::{counted, percent_exact, percent_up};
use crate::{Cited, Clustering, Disposition, EngineError, Notes, Verdict, Warning};

/// The largest rises that are acceptable, declared in advance.
#[derive(Clone, Copy, Debug, Default)]
pub struct Margins {
    /// In the escape rate.
    pub escapes: Option<Rate>,
    /// In the share of correct actions that are blocked.
    pub false_blocks: Option<Rate>,
}

/// The change in one rate.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct Change {
    pub pairs: u64,
    pub difference: Option<f64>,
    pub difference_interval: Option<[f64; 2]>,
    pub p_worse: f64,
    pub p_two_sided: f64,
    pub margin: Option<Rate>,
    pub within_margin: Option<bool>,
}

/// The change in false blocks, among cases that are correct on both sides.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct FalseBlocks {
    pub newly_blocked: u64,
    pub newly_passed: u64,
    #[serde(flatten)]
    pub change: Change,
}

/// One verifier at one tier, before and after.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct Comparison {
    pub verifier_id: Option<String>,
    pub ct: Tier,
    pub verdict: Verdict,
    pub disposition: Disposition,
    pub newly_escaped: u64,
    pub newly_caught: u64,
    pub unresolved: u64,
    #[serde(flatten)]
    pub escapes: Change,
    pub false_blocks: FalseBlocks,
    pub label_changed: u64,
    pub only_before: u64,
    pub only_after: u64,
    pub clusters: Option<Clustering>,
    #[serde(flatten)]
    pub notes: Notes,
    pub after: Cited<Backtest>,
}

/// Whether a kind of pair counts at all, as worse, and as better.
type Scoring = fn(PairKind) -> [bool; 3];

const ESCAPES: Scoring = |kind| {
    let worse = matches!(kind.escape, EscapeChange::Worse | EscapeChange::PossiblyWorse);
    [true, worse, kind.escape == EscapeChange::Better]
};
const RESOLVED_ESCAPES: Scoring =
    |kind| [true, kind.escape == EscapeChange::Worse, kind.escape == EscapeChange::Better];
const BLOCKS: Scoring = |kind| {
    [
        kind.block != BlockChange::NotCorrect,
        kind.block == BlockChange::Worse,
        kind.block == BlockChange::Better,
    ]
};

struct Pairs<'a> {
    paired: &'a Paired,
    clusters: Option<Clustering>,
    alpha: Alpha,
}

impl Pairs<'_> {
    fn count(&self, wanted: impl Fn(PairKind) -> bool) -> u64 {
        self.paired.clusters.iter().map(|(tally, copies)| tally.count(&wanted) * copies).sum()
    }

    /// `unseen` more pairs, all of them worse, stand for cases that have no partner.
    fn change(&self, scoring: Scoring, unseen: u64, margin: Option<Rate>) -> Change {
        let scored = self.paired.clusters.iter().map(|(tally, copies)| {
            let [pairs, worse, better] =
                [0, 1, 2].map(|at| tally.count(|k| scoring(k).get(at) == Some(&true)));
            (Discordance { worse, better, pairs }, *copies)
        });
        let size = self.clusters.map_or(1, |clusters| clusters.max_size);
        let scored = scored
            .chain([(Discordance { worse: size, better: 0, pairs: size }, unseen.div_ceil(size))]);
        let total = scored.clone().fold(Discordance::default(), |sum, (one, copies)| Discordance {
            worse: sum.worse + one.worse * copies,
            better: sum.better + one.better * copies,
            pairs: sum.pairs + one.pairs * copies,
        });
        let (test, interval) = match self.clusters {
            None => (mcnemar(total.worse, total.better), tango_interval(total, self.alpha)),
            Some(_) => {
                let (test, interval) = clustered_difference(scored, size, self.alpha);
                (test, (total.pairs > 0).then_some(interval))
            }
        };
        Change {
            pairs: total.pairs,
            difference: interval
                .map(|_| (total.worse as f64 - total.better as f64) / total.pairs as f64),
            difference_interval: interval,
            p_worse: test.p_worse,
            p_two_sided: test.p_two_sided,
            margin,
            within_margin: margin
                .map(|margin| interval.is_some_and(|[_, top]| top <= margin.get())),
        }
    }
}

/// Judges a change. It passes when the later set passes its own backtest and every given margin
/// holds. Without a margin, a rise in escapes that is beyond chance is no pass.
pub fn compare(
    paired: &Paired,
    after: Cited<Backtest>,
    margins: Margins,
) -> Result<Comparison, EngineError> {
    let sizes = paired.clusters.iter().map(|(tally, copies)| (tally.count(|_| true), *copies));
    // Unmatched rows leave clusters uneven, but their full size is known from the later set.
    let known =
        after.clusters.filter(|clusters| clusters.max_size_known).map(|clusters| clusters.max_size);
    let largest = sizes.clone().map(|(size, _)| size).max();
    let declared = after.settings.max_cluster_size.or(known.filter(|&size| Some(size) >= largest));
    let pairs = Pairs {
        paired,
        clusters: Clustering::of_sizes(sizes, declared)?,
        alpha: after.settings.alpha,
    };

    let escapes = pairs.change(ESCAPES, 0, margins.escapes);
    let blocks = pairs.change(BLOCKS, 0, margins.false_blocks);
    // Dropping the cases that now escape must not flatter the change.
    let dropped = paired.only_before.count(|cell| cell.truth != Truth::Correct && !cell.escaped());
    let unseen = dropped + paired.only_after.count(Cell::could_escape);
    let unblocked = |cell: Cell| cell.truth != Truth::Wrong && !cell.answer.blocks();
    let unseen_blocks =
        paired.only_before.count(unblocked) + paired.only_after.count(Cell::could_be_false_block);
    let worst_cases = [
        pairs.change(ESCAPES, unseen, margins.escapes),
        pairs.change(BLOCKS, unseen_blocks, margins.false_blocks),
    ];
    let exceeds = |change: &Change| change.within_margin == Some(false);

    let against_margins = match () {
        _ if escapes.pairs == 0 => Some(Disposition::UnmatchedCases),
        _ if margins.escapes.is_none() && margins.false_blocks.is_none() => None,
        _ if exceeds(&blocks) || exceeds(&pairs.change(RESOLVED_ESCAPES, 0, margins.escapes)) => {
            Some(Disposition::DifferenceExceedsMargin)
        }
        _ if exceeds(&escapes) => Some(Disposition::UnresolvedRows),
        _ if worst_cases.iter().any(exceeds) => Some(Disposition::UnmatchedCases),
        _ => Clustering::undeclared(pairs.clusters).then_some(Disposition::ClusterSizeUndeclared),
    };
    let has_risen =
        |change: &Change| margins.escapes.is_none() && change.p_worse <= after.settings.alpha.get();
    let [worst_escapes, _] = &worst_cases;
    // Nor may the later set pass only because it lacks the cases that escaped before.
    let lost = paired.only_before.count(Cell::escaped);
    let cases = after.n + paired.only_before.rows();
    let needs_dropping = lost > 0
        && laas_stats::cp_upper(after.escapes + lost, cases, after.settings.alpha)
            > after.residual_tolerance.get();
    let against_margins = against_margins
        .or(has_risen(&escapes).then_some(Disposition::RiseWithoutMargin))
        .or((has_risen(worst_escapes) || needs_dropping).then_some(Disposition::UnmatchedCases));
    let disposition =
        against_margins.filter(|d| d.verdict() > after.verdict).unwrap_or(after.disposition);

    let mut result = Comparison {
        verifier_id: after.verifier_id.clone(),
        ct: after.ct,
        verdict: disposition.verdict(),
        disposition,
        newly_escaped: pairs.count(|kind| kind.escape == EscapeChange::Worse),
        newly_caught: pairs.count(|kind| kind.escape == EscapeChange::Better),
        unresolved: pairs.count(|kind| kind.escape == EscapeChange::PossiblyWorse),
        escapes,
        false_blocks: FalseBlocks {
            newly_blocked: pairs.count(|kind| kind.block == BlockChange::Worse),
            newly_passed: pairs.count(|kind| kind.block == BlockChange::Better),
            change: blocks,
        },
        label_changed: pairs.count(|kind| kind.label_changed),
        only_before: paired.only_before.rows(),
        only_after: paired.only_after.rows(),
        clusters: pairs.clusters,
        notes: Notes::default(),
        after,
    };
    result.notes = notes(&result, against_margins);
    Ok(result)
}

fn notes(result: &Comparison, against_margins: Option<Disposition>) -> Notes {
    let mut notes = Notes::default();
    notes.say(format!("After the change: {}", result.after.notes.reasons().join(" ")));
    let changes =
        [("escape rate", &result.escapes), ("false-block rate", &result.false_blocks.change)];
    for (rate, change) in changes {
        let Some([_, top]) = change.difference_interval else { continue };
        let rise = if top > 0.0 {
            format!("may have risen by up to {}", percent_up(top))
        } else {
            "has fallen".into()
        };
        if let Some(margin) = change.margin {
            let side = if change.within_margin == Some(true) { "within" } else { "more than" };
            notes.say(format!(
                "The {rate} {rise}, {side} the margin of {}.",
                percent_exact(margin.get())
            ));
        } else if change.p_worse <= result.after.settings.alpha.get() {
            notes.warn(
                Warning::Worse,
                format!("The {rate} has risen. Set a margin to fail on that."),
            );
        }
    }
    match (against_margins, result.clusters) {
        _ if result.escapes.pairs == 0 => {
            notes.say("No case is in both sets, so nothing was compared.")
        }
        (Some(Disposition::UnmatchedCases), _) => notes.say(
            "The cases that are in only one set could hide a rise that would not pass. Run both \
             versions on the same cases.",
        ),
        (Some(Disposition::UnresolvedRows), _) => notes.say(format!(
            "A missing label or verdict leaves {} unresolved, and they decide the margin.",
            counted(result.unresolved, "pair"),
        )),
        (Some(Disposition::ClusterSizeUndeclared), Some(clusters)) => {
            notes.say(clusters.undeclared_note())
        }
        (Some(Disposition::RiseWithoutMargin), _) => {
            notes.say("No `--margin` says how large a rise is acceptable, so this one cannot pass.")
        }
        _ if result.escapes.margin.is_none() => notes.say(
            "No `--margin` was set, so the change itself is not judged. A large p-value does not \
             show that nothing got worse.",
        ),
        _ => {}
    }
    result.after.notes.warned().for_each(|(warning, note)| notes.warn(warning, note));
    notes
}
