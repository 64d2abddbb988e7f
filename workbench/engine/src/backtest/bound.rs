//! Chooses the bound that is valid for a sample, and applies the standard's rules to it.

use laas_counts::{Cell, VerifierCounts};
use laas_stats::{
    Cluster, Clusters, Rate, Stratum, least_count, sample_floor, stratified_lower,
    stratified_upper, wilson_upper,
};

use super::weights::Strata;
use super::{Method, Settings};
use crate::measure::{Measured, ratio};
use crate::{Clustering, Disposition, EngineError};

/// Advice to add more cases than this would help nobody.
const MAX_EXTRA_CASES: u64 = 1 << 40;

type Event = fn(Cell) -> bool;

/// A sample's escape rate, judged against a tolerance.
pub(crate) struct Judged<'a> {
    pub measured: Measured<'a>,
    pub clustering: Option<Clustering>,
    pub method: Method,
    /// With unresolved rows counted as escapes. It is 1 where no method is valid.
    pub upper: f64,
    pub disposition: Disposition,
    /// Present when weights apply and every row has a stratum.
    strata: Option<Strata>,
    tolerance: f64,
    floor: Option<u64>,
    settings: &'a Settings,
}

impl<'a> Judged<'a> {
    pub fn new(
        group: &'a VerifierCounts,
        tolerance: Rate,
        settings: &'a Settings,
    ) -> Result<Self, EngineError> {
        let clustering = Clustering::of(&group.sample, settings.max_cluster_size)?;
        let strata = settings.weights.as_ref().map(|w| w.strata(&group.slices)).transpose()?;
        let method = match (&strata, clustering) {
            (Some(_), _) => Method::FayFeuer,
            (None, Some(_)) => Method::Gaffke,
            (None, None) if settings.wilson => Method::Wilson,
            (None, None) => Method::ClopperPearson,
        };
        let mut judged = Self {
            measured: Measured::new(&group.sample, clustering),
            clustering,
            method,
            upper: 1.0,
            disposition: Disposition::NoSamplesForCt,
            strata: strata.flatten().filter(|_| clustering.is_none()),
            tolerance: tolerance.get(),
            floor: sample_floor(tolerance, settings.alpha),
            settings,
        };
        let upper = judged.bound(Cell::could_escape, 0);
        judged.upper = upper.unwrap_or(1.0);
        judged.disposition = judged.decide(upper);
        Ok(judged)
    }

    fn decide(&self, upper: Option<f64>) -> Disposition {
        let n = self.measured.sample.tally.rows();
        let within = |event| self.bound(event, 0).is_some_and(|bound| bound <= self.tolerance);
        let unresolved =
            self.measured.sample.tally.count(|cell| cell.could_escape() && !cell.escaped());
        match (self.floor, upper) {
            _ if n == 0 => Disposition::NoSamplesForCt,
            (None, _) => Disposition::RequiresDeterministicOrHumanGate,
            (_, None) if self.clustering.is_some() => Disposition::WeightsWithClusters,
            (_, None) => Disposition::StrataIncomplete,
            (Some(floor), _) if n < floor || !within(|_| false) => {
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
        let alpha = self.settings.alpha;
        match self.method {
            Method::FayFeuer => stratified_upper(&self.weighted(event, extra)?, alpha),
            Method::Wilson => {
                let (escapes, n) = self.clusters(event, extra).totals();
                Some(wilson_upper(escapes, n, alpha))
            }
            Method::ClopperPearson | Method::Gaffke => {
                Some(self.clusters(event, extra).upper(alpha))
            }
        }
    }

    /// Extra cases come in clusters of the largest size.
    fn clusters(&self, event: Event, extra: u64) -> Clusters {
        let size = self.measured.max_size;
        let clean = Cluster { events: 0, size, copies: extra.div_ceil(size) };
        Clusters::new(self.measured.rate(event, |_| true).iter().chain([clean]), size)
    }

    /// Extra cases are shared out by weight.
    fn weighted(&self, event: Event, extra: u64) -> Option<Vec<Stratum>> {
        let strata = self.strata.as_ref()?.iter().map(|(tally, weight)| Stratum {
            events: tally.count(event),
            size: tally.rows() + (extra as f64 * weight) as u64,
            weight: *weight,
        });
        Some(strata.collect())
    }

    /// The lower bound on the rate of observed escapes.
    pub fn lower(&self) -> f64 {
        let alpha = self.settings.alpha;
        if self.method != Method::FayFeuer {
            return self.clusters(Cell::escaped, 0).lower(alpha);
        }
        self.weighted(Cell::escaped, 0).and_then(|s| stratified_lower(&s, alpha)).unwrap_or(0.0)
    }

    pub fn weighted_rate(&self) -> Option<f64> {
        let strata = self.weighted(Cell::escaped, 0)?.into_iter().filter(|s| s.weight > 0.0);
        strata.map(|stratum| Some(stratum.weight * ratio(stratum.events, stratum.size)?)).sum()
    }

    /// How many more cases, none of them an escape, would bring the bound within tolerance.
    pub fn more_clean_cases(&self) -> Option<u64> {
        let (n, size) = (self.measured.sample.tally.rows(), self.measured.max_size);
        let enough = |clusters: u64| match self.method {
            // One p-value in place of a whole search for the bound.
            Method::Gaffke => {
                let sample = self.clusters(Cell::could_escape, clusters * size);
                sample.p_value(self.tolerance) <= self.settings.alpha.get()
            }
            _ => self.bound(Cell::could_escape, clusters).is_some_and(|u| u <= self.tolerance),
        };
        let least = self.floor?.saturating_sub(n).div_ceil(size);
        Some(least_count(least, MAX_EXTRA_CASES / size, enough)? * size).filter(|&extra| extra > 0)
    }
}
