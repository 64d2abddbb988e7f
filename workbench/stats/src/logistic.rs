//! The model behind a scorecard. It only orders cases by risk, so no bound depends on its fit.

use statrs::distribution::{ContinuousCDF, Normal};

const RIDGE: f64 = 2.0;
const RIDGE_OF_INTERCEPT: f64 = 1e-3;
const NEWTON_STEPS: usize = 8;

/// A score's mid-rank among sorted scores, as a standard normal quantile.
pub fn normal_rank(score: f64, sorted: &[f64]) -> f64 {
    let [below, up_to] =
        [sorted.partition_point(|&s| s < score), sorted.partition_point(|&s| s <= score)];
    Normal::standard().inverse_cdf((below + up_to + 1) as f64 / (2 * sorted.len() + 2) as f64)
}

/// A fitted logistic regression.
#[derive(Clone, Debug)]
pub struct Logistic {
    /// The log loss, with the penalty.
    pub loss: f64,
    /// The intercept, then one for each group, then one for each column.
    pub weights: Vec<f64>,
}

/// Fits a ridge regression of `outcomes` on each case's group, below `group_count`, and on some
/// columns, by Newton's method from zero.
pub fn fit_logistic(
    outcomes: &[bool],
    (groups, group_count): (&[usize], usize),
    columns: &[&[f64]],
) -> Logistic {
    let size = 1 + group_count + columns.len();
    let ridge = |at: usize| if at == 0 { RIDGE_OF_INTERCEPT } else { RIDGE };
    // A case is in one group, so only a few of its features are not zero.
    let features = |case: usize| {
        let group = groups.get(case).map(|group| (1 + group, 1.0));
        let values = columns.iter().map(move |column| column.get(case).copied().unwrap_or(0.0));
        [(0, 1.0)].into_iter().chain(group).chain((1 + group_count..).zip(values))
    };
    let logit = |weights: &[f64], case| -> f64 {
        features(case).map(|(at, x)| x * weights.get(at).unwrap_or(&0.0)).sum()
    };
    let (mut weights, mut row) = (vec![0.0; size], Vec::new());
    for _ in 0..NEWTON_STEPS {
        // Each equation is a row of the Hessian, and then its entry of the gradient.
        let penalty = |(at, weight): (usize, &f64)| {
            let hessian = (0..size).map(|other| if other == at { ridge(at) } else { 0.0 });
            hessian.chain([ridge(at) * weight]).collect()
        };
        let mut equations: Vec<Vec<f64>> = weights.iter().enumerate().map(penalty).collect();
        for (case, &outcome) in outcomes.iter().enumerate() {
            let p = 1.0 / (1.0 + (-logit(&weights, case)).exp());
            row.clear();
            row.extend(features(case).map(|(at, x)| (at, x * p * (1.0 - p))));
            row.push((size, p - f64::from(outcome)));
            for (at, x) in features(case) {
                let Some(equation) = equations.get_mut(at) else { continue };
                for (other, y) in &row {
                    equation.get_mut(*other).into_iter().for_each(|sum| *sum += x * y);
                }
            }
        }
        weights.iter_mut().zip(solve(equations)).for_each(|(weight, step)| *weight -= step);
    }
    let losses = outcomes.iter().enumerate().map(|(case, &outcome)| {
        let logit = logit(&weights, case);
        logit.max(0.0) + (-logit.abs()).exp().ln_1p() - f64::from(outcome) * logit
    });
    let penalties =
        weights.iter().enumerate().map(|(at, weight)| ridge(at) * weight * weight / 2.0);
    Logistic { loss: losses.chain(penalties).sum(), weights }
}

/// Gauss-Jordan elimination. The penalty makes the matrix positive definite, so it needs no pivoting.
fn solve(mut equations: Vec<Vec<f64>>) -> impl Iterator<Item = f64> {
    for at in 0..equations.len() {
        let own = equations.get(at).cloned().unwrap_or_default();
        let pivot = own.get(at).copied().unwrap_or(1.0);
        for (other, equation) in equations.iter_mut().enumerate() {
            let entry = equation.get(at).copied().unwrap_or(0.0);
            for (value, own) in equation.iter_mut().zip(&own) {
                *value = if other == at { own / pivot } else { *value - entry * own / pivot };
            }
        }
    }
    equations.into_iter().filter_map(|equation| equation.last().copied())
}
