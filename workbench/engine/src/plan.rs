//! How many cases to label, worked out in advance.

use laas_policy::{Bundle, Tier};
use laas_stats::{
    Alpha, AuditScenario, PhiScenario, Rate, max_escapes, pass_probability, phi_power, plan_n,
    plan_phi_n, sample_floor,
};
use serde::Serialize;

use crate::backtest::tolerance;
use crate::independence::MIN_CASES;
use crate::text::{count, percent_exact};
use crate::{EngineError, Verdict};

/// The power of phi's bound is not enumerated beyond this many cases.
const MAX_PHI_CASES: u64 = 200_000;

/// An audit of a smaller tolerance takes too many labels to simulate, or to buy.
const LEAST_AUDITED: f64 = 0.0005;

/// What is known before any case is labelled.
#[derive(Clone, Copy, Debug)]
pub struct Question {
    /// The tier sought.
    pub tier: Tier,
    /// The backtest's level.
    pub alpha: Alpha,
    /// The chance of passing that is wanted.
    pub power: Rate,
    /// The escape rate expected.
    pub expected_rate: Option<Rate>,
    /// The size of a set in mind.
    pub cases: Option<u64>,
    /// For an audit, the chance that an escape scores riskier than a correct pass.
    pub score_auc: Option<Rate>,
    /// The errors expected of an independence run.
    pub phi: Option<PhiScenario>,
}

/// The answer.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct Plan {
    pub verdict: Verdict,
    pub ct: Tier,
    pub residual_tolerance: Rate,
    pub confidence: f64,
    pub power: Rate,
    pub min_samples_required: Option<u64>,
    pub expected_rate: Option<Rate>,
    pub recommended_samples: Option<u64>,
    pub first_sufficient_samples: Option<u64>,
    pub n: Option<u64>,
    pub escapes_allowed: Option<u64>,
    pub pass_probability: Option<f64>,
    pub audit_labels: Option<u64>,
    pub audit_pass_probability: Option<f64>,
    pub phi_recommended_samples: Option<u64>,
    pub phi_pass_probability: Option<f64>,
    pub notes: Vec<String>,
}

/// Plans a backtest and, if asked, an independence run. The verdict is a pass when every question
/// has an answer.
pub fn plan(question: Question, bundle: &Bundle) -> Result<Plan, EngineError> {
    let Question { tier, alpha, power, expected_rate, cases, score_auc, phi } = question;
    let (tolerance, limit) =
        (tolerance(bundle, tier)?, bundle.criteria().max_error_correlation.get());
    if let Some(scenario) = phi.filter(|scenario| scenario.conditional_rates().is_none()) {
        return Err(EngineError::ImpossiblePhi(scenario.phi));
    }
    let floor = sample_floor(tolerance, alpha);
    let size = expected_rate.and_then(|rate| plan_n(tolerance, rate, power, alpha));
    let phi_size =
        phi.and_then(|scenario| plan_phi_n(scenario, limit, power, MIN_CASES, Alpha::STANDARD));
    let n = cases.or(size.map(|size| size.stable));

    let mut notes = Vec::new();
    match (floor, expected_rate, cases) {
        (None, ..) => notes.push(format!(
            "{tier} tolerates no escapes, which no sample can demonstrate. Gate it with a \
             deterministic check or a person."
        )),
        (_, Some(rate), _) if size.is_none() => notes.push(format!(
            "No practical number of cases shows that a rate of {} is within {}. Improve the \
             verifier first.",
            percent_exact(rate.get()),
            percent_exact(tolerance.get()),
        )),
        (Some(floor), _, Some(n)) if n < floor => {
            notes.push(format!("A set of {} is below the floor, so it cannot pass.", count(n)));
        }
        _ => {}
    }
    if let Some(scenario) = phi.filter(|_| phi_size.is_none()) {
        notes.push(format!(
            "No practical number of cases shows that a phi of {} is within {limit}.",
            scenario.phi
        ));
    }
    let phi_chance = |(n, scenario)| {
        if n < MIN_CASES { Some(0.0) } else { phi_power(n, scenario, limit, Alpha::STANDARD) }
    };
    let audit = Some(tolerance.get()).filter(|it| *it >= LEAST_AUDITED).map(|tolerance| {
        let (rate, auc) = (expected_rate.map_or(0.0, Rate::get), score_auc.map(Rate::get));
        let scenario =
            AuditScenario { tolerance, alpha, rate, passed: 1.0, auc, caught: 1.0, seeded: 0 };
        // A run's work grows as the tolerance shrinks. With no escapes, runs hardly differ.
        let runs = if rate > 0.0 { (tolerance * 20_000.0).clamp(50.0, 400.0) } else { 5.0 };
        scenario.simulate(runs as u32, 0)
    });
    Ok(Plan {
        audit_labels: audit.map(|cost| cost.labels.round() as u64),
        audit_pass_probability: audit.map(|cost| cost.passes),
        verdict: if notes.is_empty() { Verdict::Pass } else { Verdict::Indeterminate },
        ct: tier,
        residual_tolerance: tolerance,
        confidence: alpha.confidence(),
        power,
        min_samples_required: floor,
        expected_rate,
        recommended_samples: size.map(|size| size.stable),
        first_sufficient_samples: size.map(|size| size.first),
        n,
        escapes_allowed: n.and_then(|n| max_escapes(n, tolerance, alpha)),
        pass_probability: n
            .zip(expected_rate)
            .map(|(n, rate)| pass_probability(n, tolerance, rate, alpha)),
        phi_recommended_samples: phi_size,
        phi_pass_probability: cases.filter(|&n| n <= MAX_PHI_CASES).zip(phi).and_then(phi_chance),
        notes,
    })
}
