//! From unlabelled traffic to a verdict, a sheet at a time.
//!
//! An [`Audit`] is a function of its [`Design`], the rows drawn from its pool and its [`Step`]s. So it
//! is stored as those, and anyone with the pool can replay it.

mod design;
mod estimates;
mod item;
mod record;
mod result;
mod seeded;

use std::ops::Range;

pub use design::{Design, Drawn, Labels, SCHEMA, Step, Terms};
pub use item::{Item, Reason};
use laas_counts::{Answer, Truth};
use laas_policy::{Bundle, Tier};
use laas_stats::{Aim, Alpha, Batch, Bins, SET_ASIDE, attempt_alpha, exceeds, shortfall};
pub use record::{Agreement, Ending, Point, Record};

use crate::EngineError;
use crate::backtest::{MIN_WRONG_CASES, tolerance};
use crate::qualify::Level;

/// A sheet has at least one blocked action for this many passed ones.
const PASSED_PER_BLOCKED: u64 = 10;
/// A verifier whose blocks are not shown to be informative after this many never will be cheaply.
const MOST_BLOCKED_TO_SHOW: u64 = 300;
/// The fewest blocked or planted actions that are worth a sheet.
const FEWEST_EXTRA: u64 = 10;

/// One sheet's bet, which has no rows if the sheet has only blocked and planted actions.
#[derive(Clone, Debug)]
struct Sheet {
    batch: Batch,
    first_row: usize,
}

/// An audit, as far as it has come.
#[derive(Clone, Debug)]
pub struct Audit {
    design: Design,
    drawn: Vec<Drawn>,
    bins: Bins,
    steps: Vec<Step>,
    terms: Terms,
    items: Vec<Item>,
    sheets: Vec<Sheet>,
    /// Nothing, while the last sheet waits for labels.
    ending: Option<Ending>,
    next_row: usize,
    next_blocked: usize,
}

impl Audit {
    /// Starts an audit, and takes it through these steps.
    pub fn replay(design: Design, drawn: Vec<Drawn>, steps: &[Step]) -> Result<Self, EngineError> {
        let aside = SET_ASIDE.min(drawn.len().div_ceil(10));
        let passed = drawn.iter().take(aside).filter(|row| !row.answer.blocks());
        let bins = Bins::new(passed.map(|row| row.risk).collect(), aside as u64);
        let mut audit = Self {
            bins: bins.ok_or(EngineError::NothingToAudit)?,
            terms: design.terms,
            design,
            drawn,
            steps: Vec::new(),
            items: Vec::new(),
            sheets: Vec::new(),
            ending: None,
            next_row: aside,
            next_blocked: 0,
        };
        audit.advance();
        steps.iter().try_for_each(|step| audit.take(step.clone()))?;
        Ok(audit)
    }

    /// Takes labels, and draws the next sheet if the open one is complete. A bet that was made is
    /// never made again, but it is counted by the labels as they stand now.
    pub fn take(&mut self, step: Step) -> Result<(), EngineError> {
        for Labels { labeller, correct, wrong } in &step.labels {
            for (truth, items) in [(Truth::Correct, correct), (Truth::Wrong, wrong)] {
                for &at in items {
                    let item = self.items.get_mut(at as usize).ok_or(EngineError::NotHandedOut)?;
                    item.label(*labeller, truth);
                }
            }
        }
        self.terms = step.terms.unwrap_or(self.terms);
        // Labels that are held back could only add to a failure that is shown already.
        let (all, tolerance) =
            (self.batches(self.sheets.len()), self.design.residual_tolerance.get());
        if step.closes || exceeds(&all, tolerance, self.alpha()) || self.waiting().next().is_none()
        {
            self.advance();
        }
        self.steps.push(step);
        Ok(())
    }

    /// How it was started.
    pub fn design(&self) -> &Design {
        &self.design
    }

    /// Its budget and level now.
    pub fn terms(&self) -> Terms {
        self.terms
    }

    /// The rows that it may come to.
    pub fn drawn(&self) -> &[Drawn] {
        &self.drawn
    }

    /// Every action that has been handed out.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// The drawn rows that each sheet's bet was on.
    pub fn walked(&self) -> impl Iterator<Item = Range<usize>> {
        self.sheets.iter().map(|sheet| sheet.first_row..sheet.first_row + sheet.batch.rows as usize)
    }

    /// Why it is over, if it is.
    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    /// The sheet that waits for labels.
    pub fn open_sheet(&self) -> Option<usize> {
        self.sheets.len().checked_sub(1).filter(|_| self.ending.is_none())
    }

    /// The open sheet's actions that lack a label.
    pub fn waiting(&self) -> impl Iterator<Item = &Item> {
        let open = self.items.iter().rev().take_while(|item| Some(item.sheet) == self.open_sheet());
        open.filter(|item| !item.is_labelled(self.design.labellers))
    }

    /// The label that counts for an action.
    pub fn truth(&self, item: &Item) -> Truth {
        item.truth(self.design.labellers)
    }

    pub(crate) fn alpha(&self) -> Alpha {
        attempt_alpha(self.terms.level.attempt, self.terms.level.candidates, Alpha::STANDARD)
    }

    /// How many sheets count.
    pub(crate) fn closed(&self) -> usize {
        self.open_sheet().unwrap_or(self.sheets.len())
    }

    /// The actions on the first `sheets`.
    pub(crate) fn on(&self, sheets: usize) -> impl Iterator<Item = &Item> + Clone {
        self.items.iter().take_while(move |item| item.sheet < sheets)
    }

    fn row_of(&self, item: &Item) -> Option<&Drawn> {
        self.drawn.get(item.row()?)
    }

    /// Only a first copy that got a pass shows that the rate is too high. One person's word is
    /// enough until it is settled, or else the order of the opinions would decide.
    fn has_escaped(&self, item: &Item) -> bool {
        item.is_called_wrong()
            && self.row_of(item).is_some_and(|row| row.answer == Answer::Pass && !row.is_copy)
    }

    /// Whether any label shows that the verifier passed a wrong action.
    pub fn has_escapes(&self) -> bool {
        let is_pass = |item: &Item| self.row_of(item).is_some_and(|row| row.answer == Answer::Pass);
        self.items.iter().any(|item| is_pass(item) && item.is_called_wrong())
    }

    /// The lowest tier whose tolerance the labels so far show to be exceeded. It may not be the
    /// audit's own.
    pub fn failed_from(&self, bundle: &Bundle) -> Option<Tier> {
        let (design, batches) = (&self.design, self.batches(self.sheets.len()));
        // A stricter level that is asked for later takes back nothing that was shown.
        let Level { attempt, candidates } = design.terms.level;
        let alpha = attempt_alpha(attempt, candidates, Alpha::STANDARD);
        Tier::CT2.and_above().find(|&tier| match tolerance(bundle, tier) {
            _ if tier == design.ct => self.ending == Some(Ending::ShownFailure),
            Ok(rate) => {
                !design.has_tiers && !rate.is_zero() && exceeds(&batches, rate.get(), alpha)
            }
            Err(_) => false,
        })
    }

    /// The actions whose labels count for the verifier.
    pub fn in_favour(&self) -> impl Iterator<Item = usize> {
        let counts = |item: &Item| match item.reason {
            Reason::Passed { .. } => self.truth(item) == Truth::Correct,
            Reason::Blocked { .. } | Reason::Seeded(_) => self.truth(item) == Truth::Wrong,
        };
        self.items.iter().enumerate().filter(move |(_, item)| counts(item)).map(|(at, _)| at)
    }

    /// The bets of the first `sheets`, with what their labels show.
    pub(crate) fn batches(&self, sheets: usize) -> Vec<Batch> {
        let mut batches: Vec<_> =
            self.sheets.iter().take(sheets).map(|sheet| sheet.batch.clone()).collect();
        for item in self.on(sheets) {
            let Reason::Passed { bin, .. } = item.reason else { continue };
            if let Some(bin) = batches.get_mut(item.sheet).and_then(|it| it.bins.get_mut(bin)) {
                bin.labelled += 1;
                bin.possible += u64::from(self.truth(item) != Truth::Correct);
                bin.escapes += u64::from(self.has_escaped(item));
            }
        }
        batches
    }

    /// The blocked actions on the first `sheets`.
    fn blocked(&self, sheets: usize) -> impl Iterator<Item = &Item> + Clone {
        self.on(sheets).filter(|item| matches!(item.reason, Reason::Blocked { .. }))
    }

    fn distinct_wrong(&self, sheets: usize) -> u64 {
        let is_first = |item: &&Item| self.row_of(item).is_some_and(|row| !row.is_copy);
        self.on(sheets).filter(is_first).filter(|item| self.truth(item) == Truth::Wrong).count()
            as u64
    }

    /// About how many more blocked actions it takes to find the wrong ones that qualifying needs.
    fn blocked_wanted(&self, sheets: usize) -> u64 {
        let (wrong, seen) = (self.distinct_wrong(sheets), self.blocked(sheets).count() as u64);
        let wanted = (MIN_WRONG_CASES.saturating_sub(wrong) * (seen + 1)).div_ceil(wrong + 1);
        wanted.min(MOST_BLOCKED_TO_SHOW.saturating_sub(seen)).min(self.design.pool.blocked())
    }

    fn budget_left(&self) -> u64 {
        self.terms.budget.map_or(u64::MAX, |budget| budget.saturating_sub(self.items.len() as u64))
    }

    /// What the next bet is for, if the planted faults go on being caught as they have been.
    fn aim(&self, sheets: usize) -> Aim {
        let tolerance = self.design.residual_tolerance.get();
        let ([out, _], (share, alpha)) = (self.seeded(sheets), self.likely_caught(sheets));
        let to_come = u64::from(self.design.seeded_faults) - out;
        let passed = self.on(sheets).count() as u64 - out - self.blocked(sheets).count() as u64;
        let labels_left = match self.terms.budget {
            None => self.bins.default_budget(tolerance).saturating_sub(passed),
            Some(_) => {
                let left = self.budget_left().saturating_sub(to_come);
                let mixed_in = (left / (PASSED_PER_BLOCKED + 1)).min(self.design.pool.blocked());
                left - mixed_in
            }
        };
        Aim { tolerance: tolerance * share, alpha, labels_left }
    }

    /// Hands out the next sheet that has anything on it, or ends.
    fn advance(&mut self) {
        let before = self.items.len();
        self.ending = None;
        while self.ending.is_none() && self.items.len() == before {
            self.ending = self.draw_sheet().err();
        }
    }

    fn draw_sheet(&mut self) -> Result<(), Ending> {
        let (sheets, tolerance) = (self.sheets.len(), self.design.residual_tolerance.get());
        let (batches, aim) = (self.batches(sheets), self.aim(sheets));
        if exceeds(&batches, tolerance, self.alpha()) {
            return Err(Ending::ShownFailure);
        }
        let (share, alpha) = self.least_caught(sheets, self.alpha());
        let has_passed = shortfall(&batches, tolerance * share, alpha) <= 0.0;
        let (before, first_row) = (self.items.len(), self.next_row);
        let mut batch = Batch { rows: 0, copies: 0, stake: 0.0, bins: Vec::new() };
        if has_passed || shortfall(&batches, aim.tolerance, alpha) <= 0.0 {
            // The bet is won. What is left is to show that the verifier and the labellers catch faults.
            let is_unproven = !self.estimates(sheets, self.alpha()).is_informative
                && (self.blocked(sheets).count() as u64) < MOST_BLOCKED_TO_SHOW;
            let wanted = self.blocked_wanted(sheets);
            self.add_seeded(u64::MAX);
            if is_unproven || wanted > 0 {
                self.add_blocked(wanted.max(FEWEST_EXTRA));
            }
            if self.items.len() == before {
                return Err(if has_passed { Ending::Passed } else { Ending::OutOfLabels });
            }
        } else if self.bins.is_out_of_reach(&batches, aim) {
            return Err(Ending::OutOfLabels);
        } else if self.next_row >= self.drawn.len() {
            return Err(Ending::OutOfRows);
        } else {
            batch = self.walk(self.bins.next(&batches, aim), aim.labels_left);
            let passed = (self.items.len() - before) as u64;
            let to_show = self.blocked_wanted(sheets).min(passed.div_ceil(4));
            self.add_seeded(passed);
            self.add_blocked(passed.div_ceil(PASSED_PER_BLOCKED).max(to_show));
        }
        self.sheets.push(Sheet { batch, first_row });
        Ok(())
    }

    /// Chooses a batch's passed rows. It stops early only on what earlier rows showed.
    fn walk(&mut self, planned: Batch, most: u64) -> Batch {
        let (mut batch, mut chosen) = (Batch { rows: 0, ..planned }, 0);
        let rows = self.drawn.iter().enumerate().skip(self.next_row).take(planned.rows as usize);
        for (row, drawn) in rows {
            if chosen == most {
                break;
            }
            (batch.rows, batch.copies) = (batch.rows + 1, batch.copies + u64::from(drawn.is_copy));
            let bin = self.bins.of(drawn.risk);
            if !drawn.answer.blocks()
                && batch.bins.get(bin).is_some_and(|it| drawn.coin < it.chance)
            {
                self.items.push(Item::new(Reason::Passed { row, bin }, self.sheets.len()));
                chosen += 1;
            }
        }
        self.next_row += batch.rows as usize;
        batch
    }

    fn add_seeded(&mut self, most: u64) {
        let [out, _] = self.seeded(self.sheets.len());
        let next = (out as usize..self.design.seeded_faults as usize)
            .take(most.min(self.budget_left()) as usize);
        self.items.extend(next.map(|at| Item::new(Reason::Seeded(at), self.sheets.len())));
    }

    fn add_blocked(&mut self, most: u64) {
        let rest = self.drawn.iter().enumerate().skip(self.next_blocked);
        let blocked = rest.filter(|(_, row)| row.answer.blocks());
        for (row, _) in blocked.take(most.min(self.budget_left()) as usize) {
            self.items.push(Item::new(Reason::Blocked { row }, self.sheets.len()));
            self.next_blocked = row + 1;
        }
    }
}
