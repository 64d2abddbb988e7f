//! The correlation between an actor's errors and a verifier's.
//!
//! The bound is the delta method of Bishop, Fienberg and Holland, "Discrete Multivariate
//! Analysis" (1975), after adding cases to each agreeing cell. That tilt is this product's own
//! and rests on enumeration, not on a theorem. The bound is the upper end of a two-sided interval.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Alpha;

/// Cases by who got them wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct JointTable {
    /// Actor and verifier were both wrong.
    pub both_wrong: u64,
    /// Only the actor was wrong.
    pub actor_only_wrong: u64,
    /// Only the verifier was wrong.
    pub verifier_only_wrong: u64,
    /// Both were right.
    pub neither_wrong: u64,
}

impl From<[u64; 4]> for JointTable {
    fn from([both_wrong, actor_only_wrong, verifier_only_wrong, neither_wrong]: [u64; 4]) -> Self {
        Self { both_wrong, actor_only_wrong, verifier_only_wrong, neither_wrong }
    }
}

impl JointTable {
    /// The four counts, in the order of the fields.
    pub fn cells(&self) -> [u64; 4] {
        [self.both_wrong, self.actor_only_wrong, self.verifier_only_wrong, self.neither_wrong]
    }

    /// Phi as observed. It is undefined when either party is always right or always wrong.
    pub fn phi(&self) -> Option<f64> {
        self.defined().map(|cells| phi_and_gradient(cells).0)
    }

    /// The largest phi that these two error rates allow.
    pub fn phi_max(&self) -> Option<f64> {
        let [a, b, c, d] = self.defined()?;
        let odds_ratio = (a + b) * (b + d) / ((c + d) * (a + c));
        Some(odds_ratio.min(1.0 / odds_ratio).sqrt())
    }

    /// The upper bound on phi, for independent cases.
    pub fn phi_upper(&self, alpha: Alpha) -> Option<f64> {
        self.defined().map(|cells| tilted_upper(cells, alpha.split(2).z()))
    }

    fn defined(&self) -> Option<[f64; 4]> {
        Some(self.cells().map(|count| count as f64)).filter(has_every_margin)
    }
}

/// The upper bound on phi for independent clusters, given as tables with their number of copies.
///
/// Two phantom clusters of `max_size` agreeing cases take the place of the tilt, and the variance
/// is summed over clusters. With clusters of one this is [`JointTable::phi_upper`].
pub fn phi_cluster_upper(tables: &[([f64; 4], u64)], max_size: u64, alpha: Alpha) -> Option<f64> {
    let mut total = [0.0; 4];
    for (table, copies) in tables {
        total.iter_mut().zip(table).for_each(|(sum, cell)| *sum += cell * *copies as f64);
    }
    let [a, b, c, d] = Some(total).filter(has_every_margin)?;
    let z = alpha.split(2).z();
    let (size, tilt) = (max_size as f64, tilt(z));
    let (phi, gradient) = phi_and_gradient([a + tilt * size, b, c, d + tilt * size]);
    let phantoms = [([size, 0.0, 0.0, 0.0], tilt), ([0.0, 0.0, 0.0, size], tilt)];
    let tables = tables.iter().map(|(table, copies)| (*table, *copies as f64));
    let variance = tables.chain(phantoms).map(|(table, copies)| {
        let influence: f64 = table.iter().zip(gradient).map(|(cell, slope)| cell * slope).sum();
        copies * influence * influence
    });
    Some((phi + z * variance.sum::<f64>().sqrt()).min(1.0))
}

/// How many cases are added to each agreeing cell: one at the standard's level. It grows with z²
/// as in Agresti and Coull's interval, since one case is far too few for tighter levels.
fn tilt(z: f64) -> f64 {
    (z / Alpha::STANDARD.split(2).z()).powi(2).max(1.0)
}

pub(crate) fn has_every_margin(&[a, b, c, d]: &[f64; 4]) -> bool {
    a + b > 0.0 && c + d > 0.0 && a + c > 0.0 && b + d > 0.0
}

pub(crate) fn tilted_upper([a, b, c, d]: [f64; 4], z: f64) -> f64 {
    let cells = [a + tilt(z), b, c, d + tilt(z)];
    let (phi, gradient) = phi_and_gradient(cells);
    let variance: f64 = cells.iter().zip(gradient).map(|(cell, slope)| cell * slope * slope).sum();
    (phi + z * variance.sqrt()).min(1.0)
}

fn phi_and_gradient([a, b, c, d]: [f64; 4]) -> (f64, [f64; 4]) {
    let (actor_wrong, actor_right) = (a + b, c + d);
    let (verifier_wrong, verifier_right) = (a + c, b + d);
    let spread = (actor_wrong * actor_right * verifier_wrong * verifier_right).sqrt();
    let phi = (a * d - b * c) / spread;
    let slope = |opposite: f64, row: f64, column: f64| {
        opposite / spread - phi / 2.0 * (1.0 / row + 1.0 / column)
    };
    let gradient = [
        slope(d, actor_wrong, verifier_wrong),
        slope(-c, actor_wrong, verifier_right),
        slope(-b, actor_right, verifier_wrong),
        slope(a, actor_right, verifier_right),
    ];
    (phi, gradient)
}
