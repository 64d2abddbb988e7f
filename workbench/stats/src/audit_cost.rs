//! What an audit costs, by simulation. No formula gives it, since the design adapts to its labels.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::betting::{normal_cdf, normal_quantile};
use crate::{Aim, Alpha, Bins, exceeds, least_caught, shortfall};

/// The rows that give the bins, and are then left out of the bets.
pub const SET_ASIDE: usize = 1000;

/// A verifier and its traffic.
#[derive(Clone, Copy, Debug)]
pub struct AuditScenario {
    /// The rate to be ruled out.
    pub tolerance: f64,
    /// The level.
    pub alpha: Alpha,
    /// The true share of actions that escape.
    pub rate: f64,
    /// The share that pass.
    pub passed: f64,
    /// The chance that an escape looks riskier than a correct pass. Nothing, with no score.
    pub auc: Option<f64>,
    /// The share of faults that the labellers catch.
    pub caught: f64,
    /// How many faults are planted to measure that.
    pub seeded: u64,
}

/// How simulated audits went.
#[derive(Clone, Copy, Debug, Default)]
pub struct AuditCost {
    /// Their mean labels on passed actions.
    pub labels: f64,
    /// The share that passed.
    pub passes: f64,
    /// The share that showed a failure.
    pub failures: f64,
}

impl AuditScenario {
    /// The same seed gives the same answer. Scores are taken to be normal, with equal spreads.
    pub fn simulate(&self, runs: u32, seed: u64) -> AuditCost {
        let (mut random, mut sum) = (SmallRng::seed_from_u64(seed), AuditCost::default());
        for _ in 0..runs {
            let one = self.run(&mut random).unwrap_or_default();
            sum.labels += one.labels;
            sum.passes += one.passes;
            sum.failures += one.failures;
        }
        let [labels, passes, failures] =
            [sum.labels, sum.passes, sum.failures].map(|sum| sum / f64::from(runs));
        AuditCost { labels, passes, failures }
    }

    fn run(&self, random: &mut SmallRng) -> Option<AuditCost> {
        let shift = self.auc.map(|auc| std::f64::consts::SQRT_2 * normal_quantile(auc));
        // A passed row's risk, and whether it escaped.
        let row = |random: &mut SmallRng| {
            let (kind, rank): (f64, f64) = (random.random(), random.random());
            let risk = match shift {
                Some(shift) if kind < self.rate => normal_cdf(normal_quantile(rank) + shift),
                Some(_) => rank,
                None => 0.0,
            };
            (kind < self.passed).then_some((risk, kind < self.rate))
        };
        let aside = (0..SET_ASIDE).filter_map(|_| Some(row(random)?.0));
        let bins = Bins::new(aside.collect(), SET_ASIDE as u64)?;
        let caught = (0..self.seeded).filter(|_| random.random::<f64>() < self.caught).count();
        let (share, alpha) = least_caught(caught as u64, self.seeded, self.alpha);
        let (budget, mut labels, mut batches) =
            (bins.default_budget(self.tolerance), 0, Vec::new());
        loop {
            let labels_left = budget.saturating_sub(labels);
            let aim = Aim { tolerance: self.tolerance * share, alpha, labels_left };
            let passes = shortfall(&batches, aim.tolerance, alpha) <= 0.0;
            let fails = !passes && exceeds(&batches, self.tolerance, self.alpha);
            if passes || fails || bins.is_out_of_reach(&batches, aim) {
                let [passes, failures] = [passes, fails].map(f64::from);
                return Some(AuditCost { labels: labels as f64, passes, failures });
            }
            let mut batch = bins.next(&batches, aim);
            for _ in 0..batch.rows {
                let Some((risk, escaped)) = row(random) else { continue };
                let bin = batch.bins.get_mut(bins.of(risk))?;
                if random.random::<f64>() < bin.chance {
                    let found = u64::from(escaped && random.random::<f64>() < self.caught);
                    (bin.labelled, labels) = (bin.labelled + 1, labels + 1);
                    (bin.possible, bin.escapes) = (bin.possible + found, bin.escapes + found);
                }
            }
            batches.push(batch);
        }
    }
}
