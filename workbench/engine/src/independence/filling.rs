//! Phi's bound when some rows could belong to more than one cell of the table.

use std::collections::BTreeMap;

use laas_counts::{Answer, Cell, Sample, Tally, Truth};
use laas_stats::{Alpha, JointTable, phi_cluster_upper};

use super::Design;

/// The cells that a row could be in, in the order of [`JointTable::cells`].
type Options = [bool; 4];
/// How many rows of each kind are put in each cell.
type Filling = BTreeMap<Options, [u64; 4]>;

/// Which end of the interval is sought, and which filling of missing values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aim {
    /// The upper bound, as high as the missing values could make it.
    HighestUpper,
    /// The upper bound, as low as they could make it.
    LowestUpper,
    /// The lower bound, as low as they could make it.
    LowestLower,
}

fn options(cell: Cell, design: Design) -> Options {
    let could_be =
        |truth: Truth, wrong: bool| truth == Truth::Unknown || (truth == Truth::Wrong) == wrong;
    [(true, true), (true, false), (false, true), (false, false)].map(|(actor, verifier)| {
        let verifier_could = match design {
            Design::IndependentRuns => could_be(cell.own_truth, verifier),
            // A judge errs by passing a wrong action, or by not passing a correct one.
            Design::Judging if cell.answer == Answer::Missing => true,
            Design::Judging => ((cell.answer == Answer::Pass) == actor) == verifier,
        };
        could_be(cell.truth, actor) && verifier_could
    })
}

fn kinds(tally: &Tally, design: Design) -> BTreeMap<Options, u64> {
    let mut kinds = BTreeMap::new();
    tally.iter().for_each(|(cell, rows)| *kinds.entry(options(cell, design)).or_default() += rows);
    kinds
}

fn allowed(options: Options) -> impl Iterator<Item = usize> + Clone {
    (0..4).zip(options).filter_map(|(cell, possible)| possible.then_some(cell))
}

fn all_in(cell: usize, rows: u64) -> [u64; 4] {
    std::array::from_fn(|at| if at == cell { rows } else { 0 })
}

fn total<'a>(parts: impl Iterator<Item = &'a [u64; 4]>) -> [u64; 4] {
    parts.fold([0; 4], |mut sum, part| {
        sum.iter_mut().zip(part).for_each(|(sum, rows)| *sum += rows);
        sum
    })
}

/// A sample's rows by the cells that they could be in.
pub(super) struct Errors {
    kinds: BTreeMap<Options, u64>,
    clusters: Vec<(BTreeMap<Options, u64>, u64)>,
    max_size: u64,
}

impl Errors {
    pub fn new(sample: &Sample, design: Design, max_size: u64) -> Self {
        let clusters =
            sample.clusters.iter().map(|(tally, copies)| (kinds(tally, design), *copies));
        Self { kinds: kinds(&sample.tally, design), clusters: clusters.collect(), max_size }
    }

    /// The rows whose cell is known.
    pub fn observed(&self) -> JointTable {
        let known = |cell| self.kinds.get(&std::array::from_fn(|at| at == cell)).copied();
        std::array::from_fn(|cell| known(cell).unwrap_or(0)).into()
    }

    /// The bound that `aim` asks for and the table that gives it.
    ///
    /// Every way of putting each kind of row wholly in one cell is tried. The best is then
    /// improved by moving rows between cells, in ever smaller steps.
    pub fn search(&self, aim: Aim, alpha: Alpha) -> (Option<f64>, JointTable) {
        let sign = if aim == Aim::HighestUpper { 1.0 } else { -1.0 };
        let scored =
            |filling: Filling| (self.bound(&filling, aim, alpha).map(|b| b * sign), filling);
        let mut corners = vec![Filling::new()];
        for (&options, &rows) in &self.kinds {
            let extend = |corner: Filling| {
                allowed(options).map(move |cell| {
                    corner.clone().into_iter().chain([(options, all_in(cell, rows))]).collect()
                })
            };
            corners = corners.into_iter().flat_map(extend).collect();
        }
        let better =
            |a: (Option<f64>, Filling), b: (Option<f64>, Filling)| if b.0 > a.0 { b } else { a };
        let mut best = corners.into_iter().map(scored).reduce(better).unwrap_or_default();

        let mut step = self.kinds.values().max().map_or(0, |rows| rows.next_power_of_two());
        while step > 0 {
            let before = best.0;
            best = moves(&best.1.clone(), step).map(scored).fold(best, better);
            step /= if best.0 > before { 1 } else { 2 };
        }
        (best.0.map(|score| score * sign), total(best.1.values()).into())
    }

    fn bound(&self, filling: &Filling, aim: Aim, alpha: Alpha) -> Option<f64> {
        let lone_rows = total(filling.values().filter(|_| self.clusters.is_empty()));
        let lone_rows =
            (0..4).zip(lone_rows).map(|(cell, rows)| (all_in(cell, 1).map(|x| x as f64), rows));
        // Each cluster takes its share of the way that each kind of row is spread.
        let clusters = self.clusters.iter().map(|(kinds, copies)| {
            let mut table = [0.0; 4];
            for (rows, spread) in
                kinds.iter().filter_map(|(kind, rows)| Some((rows, filling.get(kind)?)))
            {
                let share = *rows as f64 / spread.iter().sum::<u64>() as f64;
                table.iter_mut().zip(spread).for_each(|(cell, n)| *cell += share * *n as f64);
            }
            (table, *copies)
        });
        let tables = lone_rows.chain(clusters);
        if aim == Aim::LowestLower {
            // Exchanging the verifier's right and wrong negates phi.
            let mirrored: Vec<_> =
                tables.map(|([a, b, c, d], copies)| ([b, a, d, c], copies)).collect();
            return phi_cluster_upper(&mirrored, self.max_size, alpha).map(|upper| -upper);
        }
        phi_cluster_upper(&tables.collect::<Vec<_>>(), self.max_size, alpha)
    }
}

/// Every filling that differs by `step` rows of one kind changing cell.
fn moves(filling: &Filling, step: u64) -> impl Iterator<Item = Filling> {
    let pairs = filling.keys().flat_map(|&kind| {
        allowed(kind).flat_map(move |from| allowed(kind).map(move |to| (kind, from, to)))
    });
    pairs.filter(|(_, from, to)| from != to).filter_map(move |(kind, from, to)| {
        let mut moved = filling.clone();
        let [from, to] = moved.get_mut(&kind)?.get_disjoint_mut([from, to]).ok()?;
        (*from, *to) = (from.checked_sub(step)?, *to + step);
        Some(moved)
    })
}
