//! The validation report and the dossier of one attempt to qualify.

mod dossier;
mod report;
mod standing;
mod summary;
mod validation;

use laas_engine::backtest::Backtest;
use laas_engine::qualify::Dossier;
use laas_evidence::Section;
use laas_results::Attempt;

use super::*;

/// The backtest that the answer turns on: the lowest tier sought that failed, or else the highest.
fn deciding(attempt: &Attempt) -> Option<&Backtest> {
    sought(attempt).find(|result| result.verdict == Verdict::Fail).or(sought(attempt).next_back())
}

/// The backtests of the tiers sought that a sample can speak for, lowest first.
fn sought(attempt: &Attempt) -> impl DoubleEndedIterator<Item = &Backtest> {
    let target = attempt.evidence.dossier.claim.target_ct;
    let all = attempt.evidence.backtests.iter().map(|result| &result.content);
    all.filter(move |r| r.ct <= target && r.n > 0 && !r.residual_tolerance.is_zero())
}

/// Where the same rows stand for every tier, they are described once, against the highest sought.
fn distinct_backtests(attempt: &Attempt) -> Vec<&Backtest> {
    let all = attempt.evidence.backtests.iter().map(|result| &result.content);
    let mut listed = attempt.listed.get(&Section::Backtest).into_iter().flatten();
    let same_rows = |one: &&Backtest| all.clone().all(|other| other.outcomes == one.outcomes);
    match sought(attempt).next_back().filter(same_rows) {
        Some(one) if listed.all(|case| case.tier.is_none()) => vec![one],
        _ => all.filter(|result| result.n > 0).collect(),
    }
}

fn section_name(section: Section) -> String {
    capitalized(spelt_out(section))
}
