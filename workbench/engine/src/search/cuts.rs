//! Finds the cuts that the certifying cases allow. `tune` finds its threshold the same way.

use laas_counts::{Counts, VerifierCounts};
use laas_stats::{Rate, laxest_certified};

use crate::backtest::{EscapeBound, Settings};
use crate::measure::Share;
use crate::{Disposition, EngineError, Estimate, Verdict};

/// Holds counts to a limit.
#[derive(Clone, Copy)]
pub(crate) struct Test<'a> {
    pub limit: Rate,
    pub settings: &'a Settings,
}

impl Test<'_> {
    fn judge<T>(
        self,
        counts: &Counts,
        read: impl FnOnce(EscapeBound) -> T,
    ) -> Result<T, EngineError> {
        let no_rows = VerifierCounts::default();
        EscapeBound::new(counts.groups.first().unwrap_or(&no_rows), self.limit, self.settings)
            .map(read)
    }

    pub fn of_escapes(self, counts: &Counts) -> Result<Disposition, EngineError> {
        self.judge(counts, |judged| judged.disposition)
    }

    pub fn escapes_are_within(self, counts: &Counts) -> Result<bool, EngineError> {
        Ok(self.of_escapes(counts)?.verdict() == Verdict::Pass)
    }

    pub fn false_blocks_are_within(self, counts: &Counts) -> Result<bool, EngineError> {
        self.judge(counts, |judged| judged.estimate(Share::FALSE_BLOCKS).upper <= self.limit.get())
    }
}

/// The last of some nested cuts that passes, with all before it.
///
/// Passing any cut that is too lax means passing the first such cut, so this is one test however
/// many cuts there are.
pub(crate) fn last_certified<E>(
    safest_first: &[f64],
    passes: impl Fn(f64) -> Result<bool, E>,
) -> Result<Option<f64>, E> {
    let mut fault = None;
    let found = laxest_certified(safest_first, |&cut| {
        passes(cut).map_err(|it| fault = Some(it)).unwrap_or(false)
    });
    fault.map_or(Ok(found.copied()), Err)
}

/// Whether more than `least` of correct actions are shown to get through. Blocking nearly everything
/// meets any tolerance.
pub(crate) fn lets_enough_through(not_passed: Estimate, least: Rate) -> bool {
    least.is_zero() || not_passed.upper <= 1.0 - least.get()
}
