//! Verifiers in production.

use laas_engine::monitor::{Monitoring, NotJudged};
use laas_results::Monitored;

use super::*;

impl Report {
    /// Each verifier version and tier, with those that no tolerance applies to.
    pub fn monitoring(Monitored { judged: outcome, not_judged }: &Monitored) -> Self {
        let overall = overall(outcome.verdict, outcome.results.iter().map(|r| r.verdict));
        let (judged, others) = (outcome.results.iter().map(judged), not_judged.iter().map(other));
        let content = blocks![judged, others, overall.map(Block::line)];
        Self::short("Monitoring report", outcome.verdict, content)
    }
}

fn pin(id: &Option<String>, version: &Option<String>) -> String {
    let name = id.as_deref().unwrap_or("the verifier");
    version.as_ref().map_or_else(|| named(id), |version| code(format!("{name}@{version}")))
}

fn escapes(escapes: u64, outcomes: u64, unresolved: u64) -> Facts {
    let said = format!("{}, {} unresolved", among(escapes, outcomes, "outcome"), count(unresolved));
    Facts::new().with("Escapes", said)
}

fn judged(result: &Monitoring) -> Vec<Block> {
    let name = pin(&result.verifier_id, &result.verifier_version);
    let subject = format!("{name} at {}{}", result.ct, selected(&result.origin));
    let bound = result.anytime_upper.map(|bound| {
        format!("{} (one-sided {}, valid at any time)", percent_up(bound), level(result.confidence))
    });
    let committed = Some(result.rows_judged).filter(|&rows| rows < result.n);
    let drift = result.drift_statistic.zip(result.drift_limit);
    let drift = drift.map(|(now, limit)| format!("{now:.2}; the alarm sounds at {limit:.2}"));
    let facts = escapes(result.escapes, result.n, result.unresolved)
        .with_any("Judged on", committed.map(|rows| counted(rows, "committed action")))
        .with("Upper bound", or_unknown(bound))
        .with_any("Drift", drift);
    blocks![Ruling::new(result.verdict, subject).because(result.notes.iter()), facts]
}

fn other(tier: &NotJudged) -> Vec<Block> {
    let subject = format!("{} at {}", pin(&tier.verifier_id, &tier.verifier_version), tier.ct);
    let ruling = Ruling::worded(None, "not judged", subject)
        .because(["This tier has no tolerance, or another was asked for."]);
    blocks![ruling, escapes(tier.escapes, tier.n, tier.unresolved)]
}
