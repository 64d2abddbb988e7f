//! The gate's decisions.

use laas_gate::Decision;
use laas_policy::Severity;

use crate::page::Page;

/// The decision on the record at a position in its file.
pub fn decision(position: usize, decision: &Decision) -> String {
    let mut page = Page::default();
    let (outcome, compliance) = match (decision.allowed, decision.compliant) {
        (_, true) if !decision.claims_verified => ("compliant", "its claims break no obligation"),
        _ if !decision.claims_verified => ("fail", "not compliant"),
        (true, _) => ("allow", "compliant"),
        (_, true) => ("block", "compliant because it was blocked"),
        _ => ("block", "not compliant"),
    };
    let action = decision.action_id.clone().unwrap_or_else(|| format!("record {position}"));
    page.heading(outcome, format!("{action} at {}: {compliance}", decision.effective_ct));
    for violation in &decision.violations {
        let kind = if violation.severity == Severity::Warning { " (warning)" } else { "" };
        page.item(format!("{}{kind}: {}", violation.id, violation.message));
    }
    page.finish()
}
