//! The gate's decisions on records.

use laas_gate::Decision;
use laas_policy::Severity;

use super::*;

impl Report {
    /// The decision on the record at a position in its file.
    pub fn gate_decision(position: usize, decision: &Decision) -> Self {
        let (verdict, word, compliance) = match (decision.allowed, decision.compliant) {
            (_, true) if !decision.claims_verified => {
                (Verdict::Indeterminate, "compliant", "its claims break no obligation")
            }
            _ if !decision.claims_verified => (Verdict::Fail, "fail", "not compliant"),
            (true, _) => (Verdict::Pass, "allow", "compliant"),
            (_, true) => (Verdict::Fail, "block", "compliant because it was blocked"),
            _ => (Verdict::Fail, "block", "not compliant"),
        };
        let action = decision.action_id.as_ref().map_or(format!("record {position}"), literal);
        let subject = format!("{action} at {}: {compliance}", decision.effective_ct);
        let violations = Block::items(decision.violations.iter().map(|violation| {
            let kind = if violation.severity == Severity::Warning { " (warning)" } else { "" };
            format!("{}{kind}: {}", violation.id, violation.message)
        }));
        let content = blocks![Ruling::worded(verdict, word, subject), violations];
        Self::short("Gate decision", verdict, content)
    }
}
