//! Confidence bounds from counts, as pure functions.
//!
//! `docs/methods.md` gives each method's formula, assumptions and measured error rate. Bounds are
//! one-sided unless a function says otherwise, and every root is rounded to the cautious side.
//!
//! A new interval is a function here, and a variant of `Interval` in the engine's `backtest`.
//!
//! An [`Alpha`] is the chance that a bound may be wrong, and a [`Rate`] is a share from 0 to 1.
//!
//! ```
//! use laas_stats::{Alpha, cp_upper};
//!
//! // With no escape, it takes 149 cases to show a rate within 2%.
//! assert!(cp_upper(0, 149, Alpha::STANDARD) <= 0.02);
//! assert!(cp_upper(0, 148, Alpha::STANDARD) > 0.02);
//! ```

mod audit_cost;
mod betting;
mod binomial;
mod cluster;
mod exponential_sum;
mod logistic;
mod paired;
mod phi;
mod planning;
mod proportion;
mod root;
mod sequential;
mod stratified;
mod units;

pub use audit_cost::{AuditCost, AuditScenario, SET_ASIDE};
pub use betting::{
    Aim, Batch, BinCount, Bins, betting_lower, betting_upper, exceeds, least_caught, most_rows,
    shortfall,
};
pub use binomial::{binomial_cdf, binomial_pmf};
pub use cluster::{Cluster, Clusters};
pub use logistic::{Logistic, fit_logistic, normal_rank};
pub use paired::{
    Discordance, PairedTest, clustered_difference, mcnemar, tango_interval, unpaired_difference,
};
pub use phi::{JointTable, phi_cluster_upper};
pub use planning::{
    PhiScenario, SampleSize, max_escapes, pass_probability, phi_power, plan_n, plan_phi_n,
};
pub use proportion::{cp_lower, cp_upper, sample_floor, wilson_upper};
pub use root::least_count;
pub use sequential::{Cusum, anytime_upper, attempt_alpha, laxest_certified, possible_stacks};
pub use stratified::{Stratum, stratified_lower, stratified_upper};
pub use units::{Alpha, OutOfRange, Rate};
