//! An audit as a backtest, with all that it takes to replay it.

use laas_counts::{Answer, Cell, Truth};
use laas_evidence::EvidenceKind;
use laas_policy::{Bundle, Tier};
use laas_stats::{Alpha, betting_lower, shortfall};

use super::{Agreement, Audit, Ending, Item, Point, Reason, Record};
use crate::backtest::{
    self, Backtest, Method, Outcomes, PlainBounds, Settings, explain, tolerance,
};
use crate::qualify::Level;
use crate::text::{confidence, count, counted, percent_down, percent_exact, percent_up};
use crate::{Cited, Disposition, EngineError, Notes, Verdict, Warning};

/// A plot needs no more points than this.
const MOST_POINTS: usize = 40;

impl Backtest {
    /// Takes back an audit's pass, for a reason that lies outside it.
    pub fn withhold(&mut self, reason: String) {
        if self.verdict == Verdict::Pass {
            self.disposition = Disposition::NotYetDemonstrated;
            (self.verdict, self.residual_error_bound) = (self.disposition.verdict(), None);
            self.notes = Notes::default();
            self.notes.say(reason);
        }
    }
}

impl Audit {
    /// The audit at its own tier and level.
    pub fn result(&self, bundle: &Bundle) -> Result<Cited<Backtest>, EngineError> {
        self.backtest(self.design.ct, self.alpha(), bundle)
    }

    /// What the sheets that are back show at a tier and a level. Only a finished audit passes.
    pub fn backtest(
        &self,
        tier: Tier,
        alpha: Alpha,
        bundle: &Bundle,
    ) -> Result<Cited<Backtest>, EngineError> {
        let (design, tolerance) = (&self.design, tolerance(bundle, tier)?);
        let applies = !design.has_tiers || tier == design.ct;
        let sheets = if applies { self.closed() } else { 0 };
        let (estimates, upper) = (self.estimates(sheets, alpha), self.upper(sheets, alpha));
        let (tally, lower) = (&estimates.tally, betting_lower(&self.batches(sheets), alpha));
        let (n, escapes, within) =
            (tally.rows(), tally.count(Cell::escaped), upper <= tolerance.get());
        let disposition = match () {
            () if !applies => Disposition::NoSamplesForCt,
            () if tolerance.is_zero() => Disposition::RequiresDeterministicOrHumanGate,
            () if self.ending.is_none() => Disposition::NotYetDemonstrated,
            () if lower > tolerance.get() => Disposition::LowerBoundExceedsTolerance,
            () if within => Disposition::UpperCiBoundWithinTolerance,
            () => Disposition::NotYetDemonstrated,
        };
        let (verdict, rate) = (disposition.verdict(), estimates.escape_rate.unwrap_or_default());
        let mut result = Backtest {
            schema: backtest::SCHEMA.to_owned(),
            verifier_id: design.verifier().map(str::to_owned),
            ct: tier,
            verdict,
            disposition,
            n,
            distinct_inputs: None,
            rows_judged: None,
            wrong: tally.count(|cell| cell.truth == Truth::Wrong),
            committed_passes: tally.count(|cell| cell.answer == Answer::Pass),
            escapes,
            unresolved: tally.count(Cell::could_escape) - escapes,
            escape_rate_point: rate,
            integrity_metric: 1.0 - rate,
            residual_error_bound: (n > 0 && (verdict == Verdict::Pass || !within)).then_some(upper),
            residual_tolerance: tolerance,
            confidence: alpha.confidence(),
            interval_method: Method::Betting,
            // Plain bounds on rows that were chosen by their risk would mean nothing.
            bounds: PlainBounds { clopper_pearson: 1.0, wilson: 1.0 },
            lower_bound: lower,
            shown_failure: self.ending.is_some() && lower > tolerance.get(),
            min_samples_required: None,
            escapes_allowed: None,
            more_clean_cases: self.labels_to_pass().filter(|_| tier == design.ct),
            more_clean_rows: None,
            miss_rate: estimates.misses,
            false_block_rate: estimates.false_blocks,
            escalation_rate: None,
            not_passed_rate: None,
            escapes_per_commit: estimates.per_commit,
            verifier_informative: estimates.is_informative,
            outcomes: Outcomes::of(tally),
            distinct_wrong_cases: self.distinct_wrong(sheets),
            weighted_escape_rate: estimates.escape_rate,
            clusters: None,
            repeats: None,
            stack: None,
            slices: Vec::new(),
            audit: None,
            bundle_id: bundle.id().to_owned(),
            origin: design.origin.clone(),
            settings: Settings { alpha, ..Settings::default() },
            notes: Notes::default(),
        };
        let record = self.record(alpha);
        result.notes = self.notes(&result, &record);
        result.audit = Some(Box::new(record));
        Ok(Cited::new(EvidenceKind::Backtest, result))
    }

    /// With no more escapes, and counting the open sheet.
    fn labels_to_pass(&self) -> Option<u64> {
        let (sheets, pace) = (self.closed(), self.sheets.iter().rfind(|it| it.batch.rows > 0)?);
        let aim = self.aim(sheets);
        let gap = shortfall(&self.batches(sheets), aim.tolerance, aim.alpha);
        (gap > 0.0 && aim.tolerance > 0.0 && self.ending != Some(Ending::ShownFailure))
            .then(|| self.bins.labels_to_pass(&pace.batch, gap, aim.tolerance))
    }

    fn record(&self, alpha: Alpha) -> Record {
        let sheets = self.closed();
        let count = |wanted: &dyn Fn(&Item) -> bool| {
            self.items.iter().filter(|it| wanted(it)).count() as u64
        };
        let is_passed = |item: &Item| matches!(item.reason, Reason::Passed { .. });
        let could_escape = |item: &&Item| is_passed(item) && self.truth(item) != Truth::Correct;
        let point = |sheets| Point {
            labels: self.on(sheets).count() as u64,
            escapes: self.on(sheets).filter(could_escape).count() as u64,
            upper: self.upper(sheets, alpha),
        };
        let mut bounds: Vec<_> =
            (1..=sheets).rev().step_by(sheets.div_ceil(MOST_POINTS).max(1)).map(point).collect();
        bounds.reverse();
        let [_, seeded_caught] = self.seeded(sheets);
        Record {
            design_id: self.design.document().id(),
            design: self.design.clone(),
            terms: self.terms,
            ending: self.ending,
            labels: count(&|item| item.is_labelled(1)),
            passed_labels: count(&|item| item.is_labelled(1) && is_passed(item)),
            seeded_caught,
            least_caught: self.least_caught(sheets, alpha).0,
            agreement: Agreement::of(&self.items),
            disputed: count(&Item::is_disputed),
            overruled: count(&|item| item.is_overruled),
            bounds,
            batches: self.batches(sheets),
            steps: self.steps.clone(),
        }
    }

    fn notes(&self, result: &Backtest, record: &Record) -> Notes {
        let (mut notes, tier, name) = (Notes::default(), result.ct, &self.design.name);
        let tolerance = percent_exact(result.residual_tolerance.get());
        let bound = percent_up(result.residual_error_bound.unwrap_or(1.0));
        let so_far =
            format!("The escape rate could be as high as {bound}; {tier} tolerates {tolerance}.");
        let to_go = result.more_clean_cases.map(|labels| {
            format!(
                "With no more escapes, a pass takes about {} on passed actions.",
                counted(labels, "more label")
            )
        });
        let extend = format!("`laas audit extend {name}`");
        let (reason, remedy) = match (result.disposition, self.ending) {
            (Disposition::LowerBoundExceedsTolerance, _) => (
                format!("The escape rate is shown to be at least {}; {tier} tolerates {tolerance}.", percent_down(result.lower_bound)),
                Some("More labels will not help. In a workspace, this ends what it was qualified for at that tier. Improve it, or put a second check behind it.".to_owned()),
            ),
            (Disposition::NotYetDemonstrated, None) if to_go.is_none() => (
                "The last sheets show whether the verifier and the labellers catch faults.".to_owned(),
                None,
            ),
            (Disposition::NotYetDemonstrated, None) if result.n == 0 => ("No sheet is back yet.".to_owned(), None),
            (Disposition::NotYetDemonstrated, None) => (so_far, None),
            (Disposition::NotYetDemonstrated, Some(_)) if tier != self.design.ct => {
                (so_far, Some(format!("The audit was for {}.", self.design.ct)))
            }
            (Disposition::NotYetDemonstrated, Some(Ending::OutOfRows)) => (
                format!("The rows that were drawn from the pool ran out. {so_far}"),
                Some("Audit a larger pool.".to_owned()),
            ),
            (Disposition::NotYetDemonstrated, Some(Ending::OutOfLabels)) => (
                format!("What is left of the budget cannot pass. {so_far}"),
                Some(format!("{extend} with a larger `--budget` goes on, and is no retry.")),
            ),
            (Disposition::NotYetDemonstrated, Some(_)) => (
                format!("The audit stopped at a laxer level than {}. {so_far}", confidence(result.confidence)),
                Some(format!("{extend} with this `--attempt` and `--candidates` goes on.")),
            ),
            _ => (explain::reason(result), None),
        };
        notes.say(reason);
        let unresolved = (result.unresolved > 0).then(|| {
            format!(
                "The bound counts {} as escaped, for a missing or disputed label or a missing verdict.",
                counted(result.unresolved, "action")
            )
        });
        let level = self.terms.level;
        let tighter = (level != Level::FIRST && result.settings.alpha == self.alpha()).then(|| {
            format!(
                "This is try {} since the last pass, among {}, so it is judged at {} confidence.",
                level.attempt,
                counted(level.candidates, "candidate"),
                confidence(result.confidence),
            )
        });
        let [out, _] = self.seeded(self.closed());
        let untested = self.tested(self.closed()).into_iter().map(|[seen, _]| seen).min();
        let untested = untested.filter(|&seen| seen < out && result.verdict != Verdict::Pass).map(|seen| {
            format!(
                "One labeller has seen only {} of {}, and the bound goes by the weakest. It helps if they \
                 label the earlier sheets too.",
                count(seen),
                counted(out, "seeded fault")
            )
        });
        [to_go, remedy, untested, unresolved, tighter]
            .into_iter()
            .flatten()
            .for_each(|it| notes.say(it));

        if result.verdict == Verdict::Pass {
            explain::warn_if_hollow(result, &mut notes);
        }
        let copies: u64 = record.batches.iter().map(|batch| batch.copies).sum();
        if copies > 0 {
            let note = format!(
                "Of the rows walked, {} repeated an earlier input. A copy can count against the verifier, and never for it.",
                count(copies)
            );
            notes.warn(Warning::CopiedInputs, note);
        }
        if record.overruled > 0 {
            let note = format!(
                "The audit changed {} that nobody had disputed.",
                counted(record.overruled, "label")
            );
            notes.warn(Warning::LabelsOverruled, note);
        }
        if !self.design.signed_first {
            let note = "No registry signed this audit before its first label, so nothing shows that it was the only one.";
            notes.warn(Warning::DesignNotSigned, note);
        }
        notes
    }
}
