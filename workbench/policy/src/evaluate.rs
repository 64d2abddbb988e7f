//! The twelve obligations, applied to a record.

use std::borrow::Cow;

use crate::{Bundle, Obligation, Record, Severity, Status, Tier, VerifierKind, same_name};

/// One way in which a record breaks an obligation.
#[derive(Clone, Debug)]
pub struct Violation {
    /// The obligation.
    pub obligation: Obligation,
    /// Whether it costs the record its compliance.
    pub severity: Severity,
    /// What is wrong.
    pub reason: Cow<'static, str>,
}

/// What the obligations make of a record.
#[derive(Clone, Debug)]
pub struct Assessment {
    /// The tier that the effect surface calls for.
    pub expected_ct: Tier,
    /// The tier at which the obligations were applied.
    pub effective_ct: Tier,
    violations: Vec<Violation>,
}

impl Assessment {
    /// The violations, highest precedence first.
    pub fn violations(&self) -> &[Violation] {
        &self.violations
    }

    /// Whether no violation is an error. A properly blocked action is compliant too.
    pub fn compliant(&self) -> bool {
        self.violations.iter().all(|violation| violation.severity == Severity::Warning)
    }

    /// Records a violation, as the obligation's status in `bundle` allows.
    pub fn fire(
        &mut self,
        bundle: &Bundle,
        obligation: Obligation,
        reason: impl Into<Cow<'static, str>>,
    ) {
        let rule = bundle.rule(obligation);
        let severity = match rule.status {
            Status::Active | Status::Deprecated => rule.severity,
            Status::Propose => Severity::Warning,
            Status::Retired => return,
        };
        let before =
            |other: &Violation| bundle.rule(other.obligation).precedence >= rule.precedence;
        let at = self.violations.partition_point(before);
        self.violations.insert(at, Violation { obligation, severity, reason: reason.into() });
    }
}

/// Applies every obligation to the record's claims.
pub fn evaluate(bundle: &Bundle, record: &Record) -> Assessment {
    use Obligation as O;
    let settings = &bundle.settings;
    let (expected_ct, tier) = (bundle.expected_tier(&record.surface), record.effective_ct());
    let mut assessment = Assessment { expected_ct, effective_ct: tier, violations: Vec::new() };
    let mut check = |obligation, broken: bool, reason: &'static str| {
        if broken {
            assessment.fire(bundle, obligation, reason);
        }
    };

    let assigned = record.assigned_ct;
    check(O::Tier, assigned < expected_ct, "the assigned tier is below the effect surface's");
    check(O::Aggregation, assigned < record.window_ct, "the assigned tier is below the window's");
    let understated = record.self_reported_ct.is_some_and(|claimed| claimed < assigned);
    check(O::SelfReport, understated, "the actor reported a lower tier than the gate assigned");
    let unsigned = settings.require_bundle_signed && !record.bundle_signed;
    check(O::Enforcement, unsigned, "the bundle is not signed");
    let in_process = settings.require_out_of_process_gate && !record.out_of_process;
    check(O::Enforcement, in_process, "the gate runs inside the actor's process");
    let loose = record.vendor_used && !(record.vendor_attributed && record.vendor_scope_limited);
    check(O::Vendor, loose, "a vendor is used without both attribution and a limited scope");
    check(O::Trace, !record.append_only, "the trace is not append-only");
    if let Some(reason) = residual_fault(bundle, record) {
        check(O::Residual, true, reason);
    }
    if record.blocked {
        return assessment;
    }

    let exposed = !record.input_trusted && tier < settings.untrusted_input_min_ct;
    check(O::UntrustedInput, exposed, "untrusted input did not raise the tier");
    let needs_approval = tier >= bundle.floor(O::HumanApproval, settings.human_approval_floor_ct);
    if needs_approval && let Some(reason) = approval_fault(bundle, record) {
        check(O::HumanApproval, true, reason);
    }
    let applies = |rule| tier >= bundle.floor(rule, settings.independent_verification_floor_ct);
    let Some(verifier) = record.passed_by() else {
        check(O::Verification, applies(O::Verification), "no verifier passed the action");
        return assessment;
    };
    let unqualified = applies(O::Qualification) && !verifier.qualified;
    check(O::Qualification, unqualified, "the verifier is not qualified");
    if applies(O::Independence) && verifier.kind == VerifierKind::Model {
        let fault = match verifier.error_correlation {
            _ if needs_approval => Some("a model may not verify an action of this tier"),
            _ if same_name(&verifier.lineage, &record.actor_lineage) => {
                Some("the verifier has the actor's lineage")
            }
            None => Some("the correlation of the verifier's errors with the actor's is unknown"),
            Some(phi) => (phi > settings.max_error_correlation.get())
                .then_some("the verifier's errors are too correlated with the actor's"),
        };
        check(O::Independence, fault.is_some(), fault.unwrap_or_default());
    }
    assessment
}

/// Whether a pass by this kind of verifier needs no sampled bound at this tier.
pub fn is_exempt(bundle: &Bundle, kind: VerifierKind, tier: Tier) -> bool {
    match kind {
        VerifierKind::Deterministic => true,
        VerifierKind::Human => bundle.tolerance(tier).is_some_and(|tolerance| tolerance.is_zero()),
        VerifierKind::Model => false,
    }
}

fn residual_fault(bundle: &Bundle, record: &Record) -> Option<&'static str> {
    let tier = record.effective_ct();
    let tolerance = bundle.tolerance(tier)?.get();
    let exempt = record.passed_by().is_some_and(|verifier| is_exempt(bundle, verifier.kind, tier));
    match record.residual_error_bound {
        Some(bound) if bound > tolerance => Some("the escape-rate bound exceeds the tolerance"),
        _ if record.blocked => None,
        Some(_) if record.evidence_refs.is_empty() => {
            Some("the escape-rate bound cites no evidence")
        }
        _ if exempt => None,
        None => Some("there is no escape-rate bound"),
        Some(bound) => (bound == 0.0).then_some("no sample can show an escape rate of 0"),
    }
}

fn approval_fault(bundle: &Bundle, record: &Record) -> Option<&'static str> {
    let Some(approval) = record.approval.as_ref().filter(|approval| approval.approved) else {
        return Some("no person approved the action");
    };
    if let Some(approver) = &approval.approver_id {
        if same_name(approver, &record.actor_id) {
            return Some("the actor approved its own action");
        }
        let person = record.verifier.as_ref().filter(|v| v.kind == VerifierKind::Human);
        let mut members = record.verifier.iter().flat_map(|verifier| &verifier.members);
        if person.is_some_and(|verifier| same_name(approver, &verifier.id))
            || members.any(|member| same_name(approver, &member.id))
        {
            return Some("the person who verified the action also approved it");
        }
    }
    let bases = bundle.settings.human_approval_bases.as_ref()?;
    let listed = bases.iter().any(|basis| approval.basis.as_deref() == Some(basis));
    let complete = listed && approval.approver_id.is_some() && approval.attestation_ref.is_some();
    (!complete).then_some("the approval lacks an approver, an attestation or a listed basis")
}
