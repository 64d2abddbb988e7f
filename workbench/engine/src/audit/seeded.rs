//! What the planted faults show of the labellers.
//!
//! One person's catches say nothing of another's. So a *team*, the people who labelled some passed
//! action, is judged by its own members' labels, and the weakest team sets the correction.

use std::collections::BTreeSet;

use laas_counts::Truth;
use laas_stats::{Alpha, least_caught};

use super::{Audit, Item, Reason};

impl Audit {
    fn planted(&self, sheets: usize) -> impl Iterator<Item = &Item> + Clone {
        self.on(sheets).filter(|item| item.row().is_none())
    }

    /// The planted faults on the first `sheets`, and how many of them were caught.
    pub(super) fn seeded(&self, sheets: usize) -> [u64; 2] {
        let was_seen = |item: &Item| item.labels.values().any(|it| *it == Truth::Wrong);
        let caught =
            self.planted(sheets).filter(|it| self.truth(it) == Truth::Wrong && was_seen(it));
        [self.planted(sheets).count() as u64, caught.count() as u64]
    }

    /// For each team, the planted faults that it was tested on, and how many it caught. One that
    /// nobody has labelled counts as missed by all.
    pub(super) fn tested(&self, sheets: usize) -> Vec<[u64; 2]> {
        let vouched = self.on(sheets).filter(|item| {
            matches!(item.reason, Reason::Passed { .. }) && self.truth(item) == Truth::Correct
        });
        let teams: BTreeSet<Vec<_>> = vouched.map(|item| item.labels.keys().collect()).collect();
        let record = |team: &Vec<&u32>| {
            let said = |item: &Item| {
                team.iter().filter_map(|it| item.labels.get(*it)).copied().collect::<Vec<_>>()
            };
            let seen =
                self.planted(sheets).filter(|it| it.labels.is_empty() || !said(it).is_empty());
            let caught = seen
                .clone()
                .filter(|it| self.truth(it) == Truth::Wrong && said(it).contains(&Truth::Wrong));
            [seen.count() as u64, caught.count() as u64]
        };
        if teams.is_empty() {
            vec![self.seeded(sheets)]
        } else {
            teams.iter().map(record).collect()
        }
    }

    /// The weakest team's bound, and the level left for the bets. `hoped` gives how many of the
    /// faults that are still to come a team is credited with.
    fn weakest(
        &self,
        sheets: usize,
        alpha: Alpha,
        hoped: impl Fn([u64; 3]) -> u64,
    ) -> (f64, Alpha) {
        if self.design.seeded_faults == 0 {
            return (1.0, alpha);
        }
        let to_come = u64::from(self.design.seeded_faults) - self.planted(sheets).count() as u64;
        let bounds = self.tested(sheets).into_iter().map(|[seen, caught]| {
            least_caught(caught + hoped([seen, caught, to_come]), (seen + to_come).max(1), alpha)
        });
        bounds.min_by(|(a, _), (b, _)| a.total_cmp(b)).unwrap_or((0.0, alpha))
    }

    /// The least share of faults that is caught. A fault that is not back yet counts as missed.
    pub(crate) fn least_caught(&self, sheets: usize, alpha: Alpha) -> (f64, Alpha) {
        self.weakest(sheets, alpha, |_| 0)
    }

    /// The same, if the rest are caught as they have been.
    pub(super) fn likely_caught(&self, sheets: usize) -> (f64, Alpha) {
        self.weakest(sheets, self.alpha(), |[seen, caught, to_come]| {
            to_come * (caught + 1) / (seen + 1)
        })
    }

    /// Whether the labellers missed a planted fault. That they missed none is known only at the end.
    pub fn missed_faults(&self) -> Option<bool> {
        let (all, planted) = (u64::from(self.design.seeded_faults), self.planted(usize::MAX));
        let was_missed = |item: &Item| {
            item.is_labelled(self.design.labellers)
                && item.labels.values().all(|it| *it == Truth::Correct)
        };
        match planted.clone().any(was_missed) {
            true => Some(true),
            false => (all > 0 && self.seeded(usize::MAX) == [all; 2]).then_some(false),
        }
    }
}
