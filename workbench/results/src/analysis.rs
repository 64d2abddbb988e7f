//! The results of the jobs that read an eval set and record nothing.

use laas_counts::CaseLists;
use laas_engine::Verdict;
use laas_engine::compare::Comparison;
use laas_engine::monitor::{Monitoring, NotJudged};
use serde::Serialize;

/// Several results and the worst of their verdicts.
#[derive(Clone, Debug, Serialize)]
pub struct Results<T> {
    /// The worst.
    pub verdict: Verdict,
    /// By verifier, then tier.
    pub results: Vec<T>,
}

impl<T> Results<T> {
    /// Some results, each of which has a verdict.
    pub fn new(results: Vec<T>, verdict: impl Fn(&T) -> Verdict) -> Self {
        Self { verdict: Verdict::worst(results.iter().map(verdict)), results }
    }
}

/// A comparison, and the first ids behind its counts.
#[derive(Clone, Debug, Serialize)]
pub struct Compared {
    /// The comparison.
    #[serde(flatten)]
    pub comparison: Comparison,
    /// The ids.
    pub cases: CaseLists,
}

/// Each verifier version at each tier, in production.
#[derive(Clone, Debug, Serialize)]
pub struct Monitored {
    /// The tiers that have a tolerance, or the one asked for.
    #[serde(flatten)]
    pub judged: Results<Monitoring>,
    /// The outcomes at any other tier.
    pub not_judged: Vec<NotJudged>,
}
