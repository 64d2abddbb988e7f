//! The gate's answer.

use std::borrow::Cow;

use laas_policy::{Assessment, Severity, Tier};
use serde::Serialize;

use crate::Gate;

/// The id under which a malformed record is reported.
const INPUT_INVALID: &str = "INPUT_INVALID";

/// One violation.
#[derive(Clone, Debug, Serialize)]
pub struct RecordViolation {
    /// The obligation's id, or `INPUT_INVALID`.
    pub id: &'static str,
    /// Whether it costs the record its compliance.
    pub severity: Severity,
    /// What is wrong.
    pub message: Cow<'static, str>,
}

/// What the gate makes of one record.
#[derive(Clone, Debug, Serialize)]
pub struct Decision<'a> {
    /// The record's action, unless the record is malformed.
    pub action_id: Option<String>,
    /// The id of the policy.
    pub bundle: &'a str,
    /// The tier that the effect surface calls for.
    pub expected_ct: Tier,
    /// The tier at which the obligations were applied.
    pub effective_ct: Tier,
    /// Whether no violation is an error. A properly blocked action is compliant too.
    pub compliant: bool,
    /// Whether the action may commit: a registry bears it out, it is compliant, and it was not blocked.
    pub allowed: bool,
    /// Whether claims about the verifier were checked against a registry.
    pub claims_verified: bool,
    /// How many violations are errors.
    pub errors: usize,
    /// How many are warnings.
    pub warnings: usize,
    /// The ids of the errors, sorted and distinct.
    pub error_ids: Vec<&'static str>,
    /// The ids of the warnings, sorted and distinct.
    pub warning_ids: Vec<&'static str>,
    /// Highest precedence first.
    pub violations: Vec<RecordViolation>,
    /// The obligations that the policy has switched off.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub retired: &'a [&'static str],
}

impl<'a> Decision<'a> {
    /// Adds it to `out` as a line of JSON. The command is built for size, and would do this slowly.
    pub fn write_json_line(&self, out: &mut Vec<u8>) {
        // Writing to memory cannot fail.
        serde_json::to_writer(&mut *out, self).map(|()| out.push(b'\n')).unwrap_or_default()
    }

    pub(crate) fn of(
        gate: &'a Gate,
        action_id: String,
        blocked: bool,
        assessment: &Assessment,
    ) -> Self {
        let violations = assessment.violations().iter().map(|violation| RecordViolation {
            id: violation.obligation.id(),
            severity: violation.severity,
            message: violation.reason.clone(),
        });
        let decision = Self::new(gate, violations.collect());
        Self {
            action_id: Some(action_id),
            expected_ct: assessment.expected_ct,
            effective_ct: assessment.effective_ct,
            allowed: decision.claims_verified && decision.compliant && !blocked,
            ..decision
        }
    }

    pub(crate) fn malformed(gate: &'a Gate, reason: String) -> Self {
        Self::new(
            gate,
            vec![RecordViolation {
                id: INPUT_INVALID,
                severity: Severity::Error,
                message: reason.into(),
            }],
        )
    }

    /// A decision about an action of which nothing is known but its violations.
    fn new(gate: &'a Gate, violations: Vec<RecordViolation>) -> Self {
        let [(errors, error_ids), (warnings, warning_ids)] = [Severity::Error, Severity::Warning]
            .map(|severity| {
                let mut ids: Vec<_> =
                    violations.iter().filter(|v| v.severity == severity).map(|v| v.id).collect();
                let count = ids.len();
                ids.sort_unstable();
                ids.dedup();
                (count, ids)
            });
        Self {
            action_id: None,
            bundle: gate.bundle.id(),
            expected_ct: gate.bundle.undetermined_tier(),
            effective_ct: gate.bundle.undetermined_tier(),
            compliant: errors == 0,
            allowed: false,
            claims_verified: gate.registry.is_some(),
            errors,
            warnings,
            error_ids,
            warning_ids,
            violations,
            retired: &gate.retired,
        }
    }
}
