//! The validation report and the dossier of one attempt to qualify.

mod dossier;
mod report;
mod summary;
mod validation;

use laas_engine::backtest::Backtest;
use laas_engine::qualify::Dossier;
use laas_evidence::Section;
use laas_results::Attempt;

use super::*;

/// The backtest that the answer turns on: the lowest tier sought that failed, or else the highest.
fn deciding(attempt: &Attempt) -> Option<&Backtest> {
    let target = attempt.evidence.dossier.claim.target_ct;
    let all = attempt.evidence.backtests.iter().map(|result| &result.content);
    let mut sought = all.filter(|r| r.ct <= target && r.n > 0 && !r.residual_tolerance.is_zero());
    sought.clone().find(|result| result.verdict == Verdict::Fail).or(sought.next_back())
}

/// Where the same rows stand for every tier, they are described once.
fn distinct_backtests(attempt: &Attempt) -> Vec<&Backtest> {
    let all = attempt.evidence.backtests.iter().map(|result| &result.content);
    let mut listed = attempt.listed.get(&Section::Backtest).into_iter().flatten();
    let same_rows = |one: &&Backtest| all.clone().all(|other| other.outcomes == one.outcomes);
    match deciding(attempt).filter(same_rows) {
        Some(one) if listed.all(|case| case.tier.is_none()) => vec![one],
        _ => all.filter(|result| result.n > 0).collect(),
    }
}

fn section_name(section: Section) -> String {
    capitalized(spelt_out(section))
}
