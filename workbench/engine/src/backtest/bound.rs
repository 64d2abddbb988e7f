//! Chooses the bound that is valid for a sample, and applies the standard's rules to it.

use laas_counts::{Cell, VerifierCounts};
use laas_stats::{
    Alpha, Cluster, Clusters, Rate, Stratum, least_count, sample_floor, stratified_lower,
    stratified_upper, wilson_upper,
};

use super::weights::Strata;
use super::{Interval, Method, Settings};
use crate::measure::{Measured, Share, ratio, resolved};
use crate::{Clustering, Disposition, EngineError, EscapeRate, Estimate};

/// Advice to add more cases than this would help nobody.
const MAX_EXTRA_CASES: u64 = 1 << 40;

type Event = fn(Cell) -> bool;

/// One way of counting a verifier's rows.
struct CountedRows<'a> {
    measured: Measured<'a>,
    /// Present when weights apply and every row has a stratum.
    strata: Option<Strata>,
}

impl CountedRows<'_> {
    /// Extra cases come in clusters of the largest size.
    fn clusters(&self, event: Event, rate: EscapeRate, extra: u64) -> Clusters {
        let size = self.measured.max_size;
        let clean = Cluster { events: 0, size, copies: extra.div_ceil(size) };
        Clusters::new(self.measured.rate(event, |c| rate.counts(c)).iter().chain([clean]), size)
    }

    /// Extra cases are shared out by weight.
    fn weighted(&self, event: impl Fn(Cell) -> bool, extra: u64) -> Option<Vec<Stratum>> {
        let strata = self.strata.as_ref()?.iter().map(|(tally, weight)| Stratum {
            events: tally.count(&event),
            size: tally.rows() + (extra as f64 * weight) as u64,
            weight: *weight,
        });
        Some(strata.collect())
    }

    fn weighted_rate(&self, event: impl Fn(Cell) -> bool) -> Option<f64> {
        let strata = self.weighted(event, 0)?.into_iter().filter(|s| s.weight > 0.0);
        strata.map(|stratum| Some(stratum.weight * ratio(stratum.events, stratum.size)?)).sum()
    }

    fn estimate(&self, share: Share, alpha: Alpha) -> Estimate {
        let plain = self.measured.estimate(share, alpha);
        self.reweighted(share, plain, alpha).unwrap_or(plain)
    }

    /// A share is events over events and others, so it is bounded by bounding each at half the level.
    fn reweighted(&self, share: Share, plain: Estimate, alpha: Alpha) -> Option<Estimate> {
        let other = |cell| (share.other)(cell) && !(share.event)(cell);
        let events = self.weighted_rate(|cell| (share.event)(cell) && resolved(cell))?;
        let cases = events + self.weighted_rate(other)?;
        let most = stratified_upper(&self.weighted(share.event, 0)?, alpha.split(2))?;
        let least = stratified_lower(&self.weighted(other, 0)?, alpha.split(2))?;
        Some(Estimate {
            rate: (cases > 0.0).then(|| events / cases),
            upper: most / (most + least),
            unweighted_upper: Some(plain.upper),
            ..plain
        })
    }
}

/// A sample's escape rate, judged against a tolerance.
pub(crate) struct EscapeBound<'a> {
    pub clustering: Option<Clustering>,
    pub method: Method,
    /// With unresolved rows counted as escapes. It is 1 where no method is valid.
    pub upper: f64,
    pub disposition: Disposition,
    rows: CountedRows<'a>,
    /// Copies of a caught input are no evidence, and copies of an escaping one are still escapes.
    /// So a set with copies must pass both as it is and with each input once.
    without_copies: Option<CountedRows<'a>>,
    tolerance: f64,
    floor: Option<u64>,
    settings: &'a Settings,
}

impl<'a> EscapeBound<'a> {
    pub fn new(
        group: &'a VerifierCounts,
        tolerance: Rate,
        settings: &'a Settings,
    ) -> Result<Self, EngineError> {
        let clustering = Clustering::of(&group.sample, settings.max_cluster_size)?;
        let view = |group: &'a VerifierCounts| {
            let strata = settings.weights.as_ref().map(|w| w.strata(&group.slices)).transpose()?;
            let strata = strata.flatten().filter(|_| clustering.is_none());
            Ok::<_, EngineError>(CountedRows {
                measured: Measured::new(&group.sample, clustering),
                strata,
            })
        };
        let method = match (&settings.weights, clustering) {
            (Some(_), _) => Method::FayFeuer,
            (None, Some(_)) => Method::Gaffke,
            (None, None) => match settings.interval {
                Interval::ClopperPearson => Method::ClopperPearson,
                Interval::Wilson => Method::Wilson,
            },
        };
        let mut judged = Self {
            clustering,
            method,
            upper: 1.0,
            disposition: Disposition::NoSamplesForCt,
            rows: view(group)?,
            without_copies: group.without_copies.as_deref().map(view).transpose()?,
            tolerance: tolerance.get(),
            floor: sample_floor(tolerance, settings.alpha),
            settings,
        };
        let upper = judged.bound(Cell::could_escape, 0);
        judged.upper = upper.unwrap_or(1.0);
        judged.disposition = judged.decide(upper);
        Ok(judged)
    }

    fn views(&self) -> impl Iterator<Item = &CountedRows<'a>> {
        std::iter::once(&self.rows).chain(&self.without_copies)
    }

    /// The rows as they are.
    pub fn measured(&self) -> Measured<'a> {
        self.rows.measured
    }

    /// The rows that count towards the floor.
    pub fn rows_judged(&self) -> u64 {
        let view = self.without_copies.as_ref().unwrap_or(&self.rows);
        view.measured.sample.tally.count(|cell| self.settings.decided_on.counts(cell))
    }

    fn decide(&self, upper: Option<f64>) -> Disposition {
        let tally = &self.rows.measured.sample.tally;
        let within = |event| self.bound(event, 0).is_some_and(|bound| bound <= self.tolerance);
        let unresolved = tally.count(|cell| cell.could_escape() && !cell.escaped());
        match (self.floor, upper) {
            _ if tally.rows() == 0 => Disposition::NoSamplesForCt,
            (None, _) => Disposition::RequiresDeterministicOrHumanGate,
            (_, None) if self.clustering.is_some() => Disposition::WeightsWithClusters,
            (_, None) => Disposition::StrataIncomplete,
            (Some(floor), _) if self.rows_judged() < floor || !within(|_| false) => {
                Disposition::InsufficientSampleSize
            }
            (_, Some(upper)) if upper <= self.tolerance => {
                if Clustering::undeclared(self.clustering) {
                    Disposition::ClusterSizeUndeclared
                } else {
                    Disposition::UpperCiBoundWithinTolerance
                }
            }
            _ if unresolved > 0 && within(Cell::escaped) => Disposition::UnresolvedRows,
            _ => Disposition::UpperCiBoundExceedsTolerance,
        }
    }

    /// The upper bound on `event` after `extra` more clean cases.
    fn bound(&self, event: Event, extra: u64) -> Option<f64> {
        let Settings { alpha, decided_on, .. } = *self.settings;
        let of_view = |view: &CountedRows| match self.method {
            Method::FayFeuer => stratified_upper(&view.weighted(event, extra)?, alpha),
            // An audit's bound is not a function of counts.
            Method::Betting => None,
            Method::Wilson => {
                let (escapes, n) = view.clusters(event, decided_on, extra).totals();
                Some(wilson_upper(escapes, n, alpha))
            }
            Method::ClopperPearson | Method::Gaffke => {
                Some(view.clusters(event, decided_on, extra).upper(alpha))
            }
        };
        self.views().try_fold(0.0, |highest, view| Some(of_view(view)?.max(highest)))
    }

    /// The lower bound on observed escapes.
    pub fn lower(&self, rate: EscapeRate) -> f64 {
        let alpha = self.settings.alpha;
        let of_view = |view: &CountedRows| match self.method {
            Method::FayFeuer => view
                .weighted(Cell::escaped, 0)
                .and_then(|strata| stratified_lower(&strata, alpha))
                .unwrap_or(0.0),
            _ => view.clusters(Cell::escaped, rate, 0).lower(alpha),
        };
        self.views().map(of_view).fold(1.0, f64::min)
    }

    pub fn weighted_rate(&self) -> Option<f64> {
        self.rows.weighted_rate(Cell::escaped)
    }

    /// What the rows show, under a bound that holds without their copies too.
    pub fn estimate(&self, share: Share) -> Estimate {
        let of_view = |view: &CountedRows| view.estimate(share, self.settings.alpha);
        let observed = of_view(&self.rows);
        let others = self.without_copies.iter().map(|view| of_view(view).upper);
        Estimate { upper: others.fold(observed.upper, f64::max), ..observed }
    }

    pub fn informative(&self) -> bool {
        self.views().all(|view| view.measured.informative(self.settings.alpha))
    }

    /// How many more rows, none of them an escape, would bring the bound within tolerance.
    pub fn more_clean_rows(&self) -> Option<u64> {
        let (Settings { alpha, decided_on, .. }, size) =
            (self.settings, self.rows.measured.max_size);
        let enough = |clusters: u64| match self.method {
            // One p-value in place of a whole search for the bound.
            Method::Gaffke => self.views().all(|view| {
                let sample = view.clusters(Cell::could_escape, *decided_on, clusters * size);
                sample.p_value(self.tolerance) <= alpha.get()
            }),
            _ => self.bound(Cell::could_escape, clusters).is_some_and(|u| u <= self.tolerance),
        };
        let least = self.floor?.saturating_sub(self.rows_judged()).div_ceil(size);
        Some(least_count(least, MAX_EXTRA_CASES / size, enough)? * size).filter(|&extra| extra > 0)
    }
}
