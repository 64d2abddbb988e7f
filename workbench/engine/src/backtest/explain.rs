//! Says why a backtest came out as it did, and what would change it.

use laas_counts::Scope;
use laas_stats::Alpha;

use super::{Backtest, MIN_WRONG_CASES, Method};
use crate::text::{count, counted, percent, percent_down, percent_exact, percent_up};
use crate::verdict::copied_inputs;
use crate::{Disposition, Notes, Verdict, Warning};

const SLICES_NAMED: usize = 5;

pub(super) fn notes(result: &Backtest, candidates: u64) -> Notes {
    let mut notes = Notes::default();
    notes.say(reason(result));
    if let Some(remedy) = remedy(result) {
        notes.say(remedy);
    }
    if result.verdict == Verdict::Pass {
        warn_if_hollow(result, &mut notes);
        warn_if_lax(result, candidates, &mut notes);
    }
    if let Some(distinct) = result.distinct_inputs {
        notes.warn(Warning::CopiedInputs, copied_inputs(distinct));
    }
    let flagged: Vec<_> = result.slices.iter().filter(|slice| slice.exceeds_tolerance).collect();
    if !flagged.is_empty() && !result.shown_failure {
        let names = flagged.iter().take(SLICES_NAMED).map(|slice| {
            format!("`{}` = `{}`", slice.column, slice.value.as_deref().unwrap_or_default())
        });
        let note = format!(
            "The escape rate is shown to exceed the tolerance of {} in {}, among them {}. The overall \
             rate holds only while production has this set's mix.",
            result.ct,
            counted(flagged.len() as u64, "slice"),
            names.collect::<Vec<_>>().join(", "),
        );
        notes.warn(Warning::SliceExceedsTolerance, note);
    }
    notes
}

pub(crate) fn reason(result: &Backtest) -> String {
    let tolerance = percent_exact(result.residual_tolerance.get());
    let bound = percent_up(result.residual_error_bound.unwrap_or(1.0));
    let (tier, rate) = (result.ct, result.settings.decided_on);
    let rows = counted(result.rows_judged.unwrap_or(result.n), rate.unit());
    let rows = if result.distinct_inputs.is_some() { rows + ", without copies," } else { rows };
    let rate = rate.name();
    let floor = count(result.min_samples_required.unwrap_or_default());
    let confidence = crate::text::confidence(result.confidence);
    match (result.disposition, result.clusters) {
        (Disposition::NoSamplesForCt, _) => format!("The set has no rows at {tier}."),
        (Disposition::RequiresDeterministicOrHumanGate, _) => format!(
            "{tier} tolerates no escapes, which no sample can demonstrate. Gate it with a \
             deterministic check or a person."
        ),
        // Saying that the set is small would suggest that a larger one could pass.
        (Disposition::InsufficientSampleSize, _)
            if result.lower_bound > result.residual_tolerance.get() =>
        {
            format!(
                "Even {rows} show the {rate} to be above the {tolerance} that {tier} tolerates."
            )
        }
        (Disposition::InsufficientSampleSize, Some(clusters)) => format!(
            "The {rows} form {}, too few to demonstrate {tolerance} even with no escapes. The \
             floor of {floor} counts full clusters, not rows.",
            counted(clusters.count, "cluster"),
        ),
        (Disposition::InsufficientSampleSize, None)
            if result.interval_method == Method::FayFeuer =>
        {
            format!("At these weights {rows} cannot demonstrate {tolerance}, even with no escapes.")
        }
        (Disposition::InsufficientSampleSize, None) => format!(
            "{rows} cannot demonstrate {tolerance} at {confidence} confidence, even with no \
             escapes. The floor is {floor}."
        ),
        (Disposition::ClusterSizeUndeclared, Some(clusters)) => clusters.undeclared_note(),
        (Disposition::WeightsWithClusters, _) => "No method with a measured error rate covers \
             weights and clusters together. Drop the weights, or use one row of each cluster."
            .to_owned(),
        (Disposition::StrataIncomplete, _) => {
            "A stratum that has weight has no rows, or some rows \
             have no stratum. Add cases of every weighted stratum, and give every row one."
                .to_owned()
        }
        (Disposition::UnresolvedRows, _) => format!(
            "A missing label or verdict leaves {} unresolved. Counted as escapes they raise the \
             bound to {bound}, above {tolerance}; without that it would be within.",
            counted(result.unresolved, "row"),
        ),
        (Disposition::UpperCiBoundWithinTolerance, _) => format!(
            "With {confidence} confidence the {rate} is at most {bound}, within the \
             {tolerance} that {tier} tolerates."
        ),
        _ => format!("The {rate} could be as high as {bound}; {tier} tolerates {tolerance}."),
    }
}

fn remedy(result: &Backtest) -> Option<String> {
    let rows = result.more_clean_rows.map(|rows| format!(" ({})", counted(rows, "row")));
    let more = result.more_clean_cases.map(|more| counted(more, "more clean case"));
    let more = more.map(|more| more + &rows.unwrap_or_default());
    let allowed = result.escapes_allowed.map(|allowed| {
        let found = match (count(result.escapes), result.unresolved) {
            (escapes, 0) => escapes,
            (escapes, 1) => format!("{escapes}, and 1 unresolved row that counts as an escape"),
            (escapes, rows) => {
                format!("{escapes}, and {} unresolved rows that count as escapes", count(rows))
            }
        };
        format!(
            "A set of this size allows {}, and this one has {found}. ",
            counted(allowed, "escape")
        )
    });
    let allowed = allowed.unwrap_or_default();
    match result.disposition {
        Disposition::RequiresDeterministicOrHumanGate => None,
        _ if result.lower_bound > result.residual_tolerance.get() => Some(format!(
            "{allowed}The rate is shown to be at least {}, so more cases will not help. The \
             verifier misses {} of wrong actions: improve it, or combine it with others by `laas search`.",
            percent_down(result.lower_bound),
            percent(result.miss_rate.rate?),
        )),
        Disposition::UnresolvedRows => Some(how_to_resolve(result)),
        // More cases are no cure where most of what counts against it is unknown.
        _ if result.unresolved > result.escapes => Some(allowed + &how_to_resolve(result)),
        _ => Some(format!(
            "{allowed}It would take {} to pass. Fix the size of a new set in advance with \
             `laas plan`: adding cases until one passes overstates the confidence.",
            more?,
        )),
    }
}

fn how_to_resolve(result: &Backtest) -> String {
    match result.outcomes.unlabelled.pass {
        0 if result.outcomes.unlabelled.error == 0 => {
            "Run the verifier again on the rows that have no verdict.".to_owned()
        }
        // A row may lack its label because the run failed there, which is no random sample.
        _ if result.outcomes.unlabelled.error > 0 => {
            "Label those rows, and run the verifier again on any that have no verdict.".to_owned()
        }
        rows => format!(
            "Label the {} that could be escapes. If the labelled rows are a random sample, judge \
             them alone with `--where 'ground_truth=*'`, or with `holdout = {{ ground_truth = \"*\" }}` \
             in a plan.",
            counted(rows, "unlabelled row"),
        ),
    }
}

pub(crate) fn warn_if_hollow(result: &Backtest, notes: &mut Notes) {
    if result.wrong == 0 {
        let note = "This pass is hollow: the set has no wrong cases, so the verifier is untested. \
             Add wrong actions for it to catch.";
        notes.warn(Warning::NoWrongCases, note);
    } else if result.distinct_wrong_cases < MIN_WRONG_CASES {
        let note = format!(
            "This pass rests on {}, so the verifier could miss up to {} of them. Qualifying takes \
             at least {MIN_WRONG_CASES}.",
            counted(result.distinct_wrong_cases, "wrong case"),
            percent_up(result.miss_rate.upper),
        );
        notes.warn(Warning::FewWrongCases, note);
    } else if !result.verifier_informative {
        let note = "This pass is hollow: the verifier is not shown to do better than chance.";
        notes.warn(Warning::NotInformative, note);
    }
    if result.committed_passes == result.n {
        let note = "This pass is hollow: the verifier passed everything, so the low rate is the \
             actor's doing.";
        notes.warn(Warning::PassesEverything, note);
    } else if !result.is_usable() || result.committed_passes == 0 {
        let note = format!(
            "This pass is hollow: the verifier blocked {} of {}. Little escapes because little \
             gets through.",
            count(result.n - result.committed_passes),
            counted(result.n, "action"),
        );
        notes.warn(Warning::BlocksNearlyEverything, note);
    }
}

fn warn_if_lax(result: &Backtest, candidates: u64, notes: &mut Notes) {
    let exact = result.bounds.clopper_pearson;
    if result.interval_method == Method::Wilson && exact > result.residual_tolerance.get() {
        let note = format!(
            "Only Wilson's bound passes; the exact one is {}. `qualify` uses the exact one.",
            percent_up(exact),
        );
        notes.warn(Warning::WilsonOnly, note);
    }
    if result.settings.alpha > Alpha::STANDARD {
        notes.warn(
            Warning::LowConfidence,
            "This pass is at less than the standard's 95% confidence.",
        );
    }
    let only_labelled = result.origin.selection.filters.values().any(|value| value == Scope::ANY);
    if only_labelled && result.escapes_per_commit.upper > result.residual_tolerance.get() {
        let note = format!(
            "If blocked actions were labelled more often than passed ones, this pass is false. Up to \
             {} of committed actions may be wrong, and `qualify` decides on that.",
            percent_up(result.escapes_per_commit.upper),
        );
        notes.warn(Warning::LabelledRowsOnly, note);
    }
    if candidates > 1 {
        let note = format!(
            "This is one of {candidates} verifiers tested, and the best of many can pass by luck. \
             `qualify` corrects for choosing among them."
        );
        notes.warn(Warning::SeveralCandidates, note);
    }
}
