//! The sequential audit: bets against a rate, on rows that are labelled with known chances.
//!
//! Each row multiplies a wealth by `1 + stake × (u − Z)`. `Z` is one over the row's chance of a label
//! if it was found to escape, and otherwise 0. Chances and stakes are fixed before the row is drawn,
//! so at a true rate of `u` or more the wealth is a supermartingale, and by Ville's inequality
//! reaches 1/α at most α of the time. The working model below affects only the cost.

use std::f64::consts::SQRT_2;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use statrs::function::erf::{erfc, erfc_inv};

use crate::root::first_at_most_zero;
use crate::{Alpha, cp_lower};

/// The working model's escape rates, as shares of the tolerance.
const RATES: [f64; 9] = [0.05, 0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85];
/// How far it takes escapes to lie above other rows, in standard deviations of the score.
const SHIFTS: [f64; 9] = [0.0, 0.0, 0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0];
/// Each bin holds half of the rows that the safer ones leave.
const HALVINGS: i32 = 6;
const LEAST_CHANCE: f64 = 0.1;
const MOST_STAKE: f64 = 0.9;
/// The default budget, in expected escapes at the tolerance.
const BUDGET: f64 = 160.0;
/// The part of the level that pays for bounding how many faults a labeller catches.
const FOR_SEEDED_FAULTS: u64 = 5;

pub(crate) fn normal_cdf(z: f64) -> f64 {
    0.5 * erfc(-z / SQRT_2)
}

pub(crate) fn normal_quantile(share: f64) -> f64 {
    -SQRT_2 * erfc_inv(2.0 * share.clamp(0.0, 1.0))
}

/// Passed rows grouped by risk, from rows that are then set aside.
#[derive(Clone, Debug, PartialEq)]
pub struct Bins {
    /// The highest risk of each bin but the last.
    pub edges: Vec<f64>,
    /// Each bin's share of all rows, passed or not.
    pub shares: Vec<f64>,
}

/// What the next bet is for.
#[derive(Clone, Copy, Debug)]
pub struct Aim {
    /// The rate that is to be ruled out.
    pub tolerance: f64,
    /// The level.
    pub alpha: Alpha,
    /// How many more passed rows may be labelled.
    pub labels_left: u64,
}

/// Rows that were walked under one bet, and what they showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Batch {
    /// How many, passed or not. A batch may be cut short.
    pub rows: u64,
    /// Those that repeat an earlier row's input. They can lose a bet, and win none.
    pub copies: u64,
    /// The share of the wealth that was staked.
    pub stake: f64,
    /// By risk, safest first.
    pub bins: Vec<BinCount>,
}

/// One bin of a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BinCount {
    /// Each row's chance of being chosen for a label.
    pub chance: f64,
    /// The rows that were.
    pub labelled: u64,
    /// Those of them that are not known to be correct.
    pub possible: u64,
    /// Those that are known to have escaped.
    pub escapes: u64,
}

impl Bins {
    /// From the risks of the passed rows among `rows`. Nothing, if none passed.
    pub fn new(mut risks: Vec<f64>, rows: u64) -> Option<Self> {
        risks.sort_unstable_by(f64::total_cmp);
        let highest = *risks.last()?;
        let quantile = |halvings| {
            let rank = (risks.len() as f64 * (1.0 - 0.5_f64.powi(halvings))).ceil() as usize;
            risks.get(rank.saturating_sub(1)).copied()
        };
        let mut edges: Vec<_> =
            (1..=HALVINGS).filter_map(quantile).filter(|edge| *edge < highest).collect();
        edges.dedup();
        let bins = Self { edges, shares: Vec::new() };
        let members = risks.chunk_by(|a, b| bins.of(*a) == bins.of(*b));
        let shares = members.map(|members| members.len() as f64 / rows as f64).collect();
        Some(Self { shares, ..bins })
    }

    /// The bin of a risk.
    pub fn of(&self, risk: f64) -> usize {
        self.edges.partition_point(|edge| *edge < risk)
    }

    /// The share of rows that pass.
    pub fn passed(&self) -> f64 {
        self.shares.iter().sum()
    }

    /// The labels on passed rows after which an audit is seldom worth going on with.
    pub fn default_budget(&self, tolerance: f64) -> u64 {
        (BUDGET * self.passed() / tolerance).round() as u64
    }

    /// Whether even labels with no escape among them could not pass.
    pub fn is_out_of_reach(&self, batches: &[Batch], aim: Aim) -> bool {
        shortfall(batches, aim.tolerance, aim.alpha)
            >= aim.labels_left as f64 * aim.tolerance / self.passed()
    }

    fn mean(&self, values: impl Iterator<Item = f64>) -> f64 {
        self.shares.iter().zip(values).map(|(share, value)| share * value).sum()
    }

    /// Each bin's chance of an escape: the working model's posterior mean.
    fn risks(&self, batches: &[Batch], tolerance: f64) -> Vec<f64> {
        let mut seen = vec![(0.0, 0.0); self.shares.len()];
        for batch in batches {
            for ((escaped, clean), bin) in seen.iter_mut().zip(&batch.bins) {
                *escaped += bin.possible as f64;
                *clean += (bin.labelled - bin.possible) as f64;
            }
        }
        let below = self.shares.iter().scan(0.0, |sum, share| {
            *sum += share;
            Some(normal_quantile(*sum / self.passed()))
        });
        let cuts: Vec<_> = std::iter::once(f64::NEG_INFINITY).chain(below).collect();
        let mut models = Vec::new();
        for shift in SHIFTS {
            let under: Vec<_> = cuts.iter().map(|cut| normal_cdf(cut - shift)).collect();
            for rate in RATES {
                let bins = under.array_windows().zip(&self.shares);
                let risk = |([low, high], share): (&[f64; 2], &f64)| {
                    (rate * tolerance * (high - low) / share).clamp(1e-12, 0.9)
                };
                let risks: Vec<_> = bins.map(risk).collect();
                let fits = risks.iter().zip(&seen);
                let fit = fits.map(|(p, (escaped, clean))| escaped * p.ln() + clean * (-p).ln_1p());
                models.push((fit.sum::<f64>(), risks));
            }
        }
        let best = models.iter().map(|(fit, _)| *fit).fold(f64::NEG_INFINITY, f64::max);
        let (mut sums, mut total) = (vec![0.0; self.shares.len()], 0.0);
        for (fit, risks) in models {
            let belief = (fit - best).exp();
            total += belief;
            sums.iter_mut().zip(risks).for_each(|(sum, risk)| *sum += belief * risk);
        }
        sums.into_iter().map(|sum| sum / total).collect()
    }

    /// The next batch, with nothing counted yet. The aim must be neither met nor out of reach.
    pub fn next(&self, batches: &[Batch], aim: Aim) -> Batch {
        let (t, passed, left) = (aim.tolerance, self.passed(), aim.labels_left as f64);
        let (risks, gap) = (self.risks(batches, t), shortfall(batches, t, aim.alpha));
        let rate = self.mean(risks.iter().copied());
        let wanted = risks.iter().map(|risk| (risk + (t - rate) / (2.0 * passed)).sqrt());
        let most = wanted.clone().fold(0.0, f64::max);
        let chances: Vec<_> = wanted.map(|it| (it / most).max(LEAST_CHANCE)).collect();
        let cap = MOST_STAKE * chances.iter().copied().fold(1.0, f64::min);
        let bins = || risks.iter().zip(&chances);

        // Kelly's stake grows the wealth fastest. A short budget needs a bolder one.
        let (mut kelly, mut above) = (0.0, cap);
        for _ in 0..20 {
            let middle = (kelly + above) / 2.0;
            let grows = self.mean(bins().map(|(risk, chance)| risk / (1.0 - middle / chance))) < t;
            *if grows { &mut kelly } else { &mut above } = middle;
        }
        let per_row = self.mean(chances.iter().copied());
        let variance = self.mean(bins().map(|(risk, chance)| risk / chance)) * t / rate;
        let hurried = 0.9 * (2.0 * gap * per_row / (left * variance)).sqrt();
        let stake = kelly.max(hurried).min(cap);
        let rows = ((passed / t).min(left) / per_row).min(gap / (stake * t).ln_1p());
        let bins = chances.iter().map(|&chance| BinCount { chance, ..BinCount::default() });
        Batch { rows: rows.ceil() as u64, copies: 0, stake, bins: bins.collect() }
    }

    /// About how many more labels would pass, at the pace of this batch and with no more escapes.
    pub fn labels_to_pass(&self, pace: &Batch, gap: f64, tolerance: f64) -> u64 {
        let per_row = self.mean(pace.bins.iter().map(|bin| bin.chance));
        (per_row * gap / (pace.stake * tolerance).ln_1p()).ceil() as u64
    }
}

impl Batch {
    fn log_gain(&self, rows: u64, stake: f64, found: fn(&BinCount) -> u64, rate: f64) -> f64 {
        let losses = self.bins.iter().filter(|bin| found(bin) > 0);
        let losses =
            losses.map(|bin| found(bin) as f64 * (stake * (rate - 1.0 / bin.chance)).ln_1p());
        let clean = rows.saturating_sub(self.bins.iter().map(found).sum());
        losses.sum::<f64>() + clean as f64 * (stake * rate).ln_1p()
    }
}

/// How far the log of the wealth is from showing that the escape rate is below `rate`.
pub fn shortfall(batches: &[Batch], rate: f64, alpha: Alpha) -> f64 {
    let gain = |it: &Batch| it.log_gain(it.rows - it.copies, it.stake, |bin| bin.possible, rate);
    -alpha.get().ln() - batches.iter().map(gain).sum::<f64>()
}

/// The least rate that the bets rule out. It holds whenever and however often it is read.
pub fn betting_upper(batches: &[Batch], alpha: Alpha) -> f64 {
    first_at_most_zero(|rate| shortfall(batches, rate, alpha), 0.0, 1.0)
}

/// The same for the opposite bets, on known escapes alone, that the rate is above `rate`.
fn shortfall_above(batches: &[Batch], rate: f64, alpha: Alpha) -> f64 {
    let gain = |batch: &Batch| {
        let stake = batch.bins.iter().map(|bin| bin.chance).fold(1.0, f64::min);
        batch.log_gain(batch.rows, -stake, |bin| bin.escapes, rate)
    };
    -alpha.get().ln() - batches.iter().map(gain).sum::<f64>()
}

/// Whether the escape rate is shown to be above `rate`.
pub fn exceeds(batches: &[Batch], rate: f64, alpha: Alpha) -> bool {
    shortfall_above(batches, rate, alpha) <= 0.0
}

/// The greatest rate that is shown to be exceeded.
pub fn betting_lower(batches: &[Batch], alpha: Alpha) -> f64 {
    1.0 - first_at_most_zero(|clean| shortfall_above(batches, 1.0 - clean, alpha), 0.0, 1.0)
}

/// The rows to draw for an audit. A scored one walks up to eight passed rows for each label.
pub fn most_rows(tolerance: f64, budget: Option<u64>) -> u64 {
    ((BUDGET / tolerance).ceil() as u64).max(2 * budget.unwrap_or_default()).saturating_mul(8)
}

/// For labellers who caught `caught` of `seeded` planted faults: the least share of faults that
/// they catch, and the level that is left for the bets. The tolerance shrinks by that share.
pub fn least_caught(caught: u64, seeded: u64, alpha: Alpha) -> (f64, Alpha) {
    let spent = alpha.split(FOR_SEEDED_FAULTS);
    match Alpha::try_from(alpha.get() - spent.get()) {
        Ok(left) if seeded > 0 => (cp_lower(caught, seeded, spent), left),
        _ => (1.0, alpha),
    }
}
