//! Builds the standard's decision record for an action, and applies the twelve obligations to it.

use std::cmp::Reverse;

use laas_evidence::{Digest, Name, Role};
use laas_policy::{
    Member, NO_LINEAGE, Obligation, Record, Severity, Tier, Verifier, VerifierKind, VerifierVerdict,
};

use super::gate_view::GateView;
use super::grant::{Grant, GrantMismatch, ProposedUse};
use super::rules::Tool;
use super::{
    Action, Approved, Code, Finding, Next, Policy, ReceivedVerdict, Reliance, Situation, Verdict,
};
use crate::verified::QualifiedVerifier;

/// The tiers of an action, and why.
#[derive(Clone, Copy)]
pub(crate) struct Tiers {
    pub expected: Tier,
    pub window: Tier,
    pub effective: Tier,
    pub input_trusted: bool,
}

/// An action of a known tool, with the verifier that the registry picks for it.
pub(crate) struct Verification<'a> {
    moment: GateView<'a>,
    action: &'a Action,
    tool: &'a Tool,
    tiers: Tiers,
    picked: Option<QualifiedVerifier<'a>>,
    /// What the picked verifier said.
    verdict: Option<&'a Verdict>,
    /// The signed pass that this is, if it is one.
    pub pass: Option<Digest>,
    /// Why its signed passes do not count.
    lapsed: Vec<GrantMismatch>,
    /// Whether any verifier said anything but `pass`.
    refused: bool,
    /// Whether all that stands against the action is that the picked verifier, a sampled one, abstained.
    pub escalated: bool,
    /// The person who then let it through.
    answerer: Option<QualifiedVerifier<'a>>,
}

impl Policy {
    /// Whether a verdict comes from the verifier that it names, or from the gate's own call.
    pub fn is_authentic(&self, received: &ReceivedVerdict) -> bool {
        received.signer.is_none_or(|key| {
            let holder = if received.verdict.passes() {
                self.holder(key, Role::Verifier)
            } else {
                self.once_held(key, Role::Verifier)
            };
            holder.is_some_and(|holder| {
                holder.name == received.verdict.verifier.as_str() && !self.is_actor(holder)
            })
        })
    }
}

impl<'a> Verification<'a> {
    pub fn new(
        moment: GateView<'a>,
        occasion: ProposedUse<'a>,
        tool: &'a Tool,
        tiers: Tiers,
    ) -> Self {
        let action = occasion.action;
        let picked = pick(moment, &action.actor, tool, &action.attributes, tiers.effective);
        let received = action.circumstances.verdicts.iter().filter(|received| {
            received.verdict.action == action.digest
                && moment.now < received.expires
                && moment.policy.is_authentic(received)
        });
        let refused = received.clone().any(|received| !received.verdict.passes());
        let known = picked.as_ref().map(|picked| &picked.qualification.verifier);
        let is_own = |ReceivedVerdict { verdict, .. }: &&ReceivedVerdict| {
            known.is_some_and(|k| verdict.verifier == k.whole.id && verdict.version == k.version)
        };
        let escalated = refused
            && moment.is_strict()
            && picked.as_ref().is_some_and(|picked| !picked.held.grant.is_exact())
            && received
                .clone()
                .all(|it| it.verdict.passes() || (it.verdict.abstains() && is_own(&it)));
        let own = received.filter(is_own);
        let mut lapsed = Vec::new();
        let counting = own.filter(|received| {
            let lapse = pass_lapse(moment, received, occasion);
            lapsed.extend(lapse);
            lapse.is_none()
        });
        // No pass hides a refusal.
        let said = counting.min_by_key(|received| received.verdict.passes());
        let (verdict, pass) = (said.map(|s| &s.verdict), said.and_then(|s| s.pass.as_ref()));
        let pass = pass.map(|pass| pass.id);
        Self {
            moment,
            action,
            tool,
            tiers,
            picked,
            verdict,
            pass,
            lapsed,
            refused,
            escalated,
            answerer: None,
        }
    }

    /// The people who may answer an escalation. What they let through escapes too, so their bound
    /// and the picked verifier's must fit in one tolerance.
    fn answerers(&self) -> impl Iterator<Item = QualifiedVerifier<'a>> {
        let (GateView { policy, now, .. }, action, tier) =
            (self.moment, self.action, self.tiers.effective);
        let class = self.tool.claim_class.as_ref();
        let in_role = move || {
            class.into_iter().flat_map(move |class| {
                policy.registry.put_forward(action.actor.as_str(), class.as_str())
            })
        };
        in_role().filter_map(move |qualification| {
            let (first, person) = (self.picked.as_ref()?, &qualification.verifier.whole);
            let held =
                qualification.best_for(&policy.registry.criteria, now, &action.attributes)?;
            let bounds =
                [(first.qualification, first.held), (qualification, held)].map(|(own, it)| {
                    let bound = it.grant.residual_error_bounds.get(&tier).copied();
                    bound.filter(|_| !it.is_bound_refuted(tier, own, in_role()))
                });
            let sum = bounds.into_iter().sum::<Option<f64>>();
            let may_answer = person.kind == VerifierKind::Human
                && qualification.verifier.members.is_empty()
                && person.id != first.qualification.verifier.whole.id
                && qualification.actor == first.qualification.actor
                && held.ct_ceiling >= tier
                && policy
                    .bundle
                    .tolerance(tier)
                    .is_none_or(|limit| sum.is_some_and(|sum| sum <= limit.get()))
                && self.moment.doubts_about(qualification, held).is_empty();
            may_answer.then_some(QualifiedVerifier { qualification, held })
        })
    }

    /// The only approvers whose approval counts, if the action was escalated.
    pub fn who_may_answer(&self) -> Option<Vec<&'a Name>> {
        self.escalated
            .then(|| self.answerers().map(|it| &it.qualification.verifier.whole.id).collect())
    }

    /// Takes an approval as the answer to an escalation, and says why a person was asked.
    pub fn take_answer(&mut self, approval: Option<&Approved>) -> Option<Finding> {
        let first = self.picked.as_ref().filter(|_| self.escalated)?;
        let abstained = Code::Abstained.on(&first.qualification.verifier.whole.id);
        let signed = |it: &QualifiedVerifier| {
            approval.is_some_and(|by| by.approver == it.qualification.verifier.whole.id.as_str())
        };
        let (answerer, is_unstaffed) =
            (self.answerers().find(signed), self.answerers().next().is_none());
        self.answerer = answerer;
        Some(match self.answerer {
            Some(_) => abstained.only_explaining(),
            None if is_unstaffed => abstained.because(
                "the verifier left the decision to a person, who can only reject it: no qualified \
                 human verifier's bound fits in what this one leaves of the tolerance, or later \
                 evidence has shown one of the two bounds to be too low",
            ),
            None => abstained,
        })
    }

    /// Whether the actor may have varied its call until a sampled verifier gave way. If so, the
    /// finding tells the reviewer why they are asked. At twice the budget it stops the action, so
    /// that the verifier is tried no more.
    pub fn worn_down(&self, situation: &Situation) -> Option<Finding> {
        self.picked.as_ref().filter(|picked| !picked.held.grant.is_exact())?;
        let allowed = self.moment.policy.rules.refusal_budget().allowed.get();
        let spent = Code::RefusalsSpent.on(&self.action.tool);
        match situation.refusals / u64::from(allowed) {
            0 => situation.unanswered.then(|| Code::VerdictLost.on(&self.action.tool)),
            1 => Some(spent.only_explaining()),
            _ => Some(spent),
        }
    }

    /// The person who answered an escalation, if one has.
    pub fn answerer(&self) -> Option<Reliance> {
        Some(Reliance {
            verdict: Some(VerifierVerdict::Pass),
            ..self.describe(self.answerer.as_ref()?)?
        })
    }

    pub fn reliance(&self) -> Option<Reliance> {
        self.describe(self.picked.as_ref()?)
    }

    fn describe(
        &self,
        QualifiedVerifier { qualification, held }: &QualifiedVerifier,
    ) -> Option<Reliance> {
        let known = &qualification.verifier;
        Some(Reliance {
            id: known.whole.id.clone(),
            version: known.version.clone(),
            kind: known.whole.kind,
            fingerprint: self.moment.policy.fingerprints(held.judged.sequence)?.verifier,
            independence_basis: held.grant.independence_basis,
            dossier: held.judged.attempt.dossier,
            error_correlation: held.grant.error_correlation,
            verdict: self.verdict.map(|said| {
                let mut verdicts = [&said.verdict].into_iter().chain(said.members.values());
                *verdicts
                    .find(|verdict| **verdict != VerifierVerdict::Pass)
                    .unwrap_or(&said.verdict)
            }),
        })
    }

    /// At CT2, for a tool that asks for no verifier, a current rehearsal of the rollback will do.
    fn rehearsal(&self) -> Option<&'a super::rules::Rollback> {
        let instead = self.tool.claim_class.is_none() && self.tiers.effective == Tier::CT2;
        self.tool
            .rollback
            .as_ref()
            .filter(|rollback| instead && rollback.is_rehearsed(self.moment.now))
    }

    pub fn bound(&self) -> Option<f64> {
        match &self.picked {
            Some(picked) => {
                let both = [picked].into_iter().chain(&self.answerer);
                both.map(|it| it.bound(&self.moment.policy.bundle, self.tiers.effective)).sum()
            }
            None => self.rehearsal()?.residual_error_bound,
        }
    }

    fn record(&self, approval: Option<&'a Approved>) -> Record<'a> {
        let relied_on = self.answerer.as_ref().or(self.picked.as_ref());
        let (action, known) = (self.action, relied_on.map(|it| it.qualification));
        let (verdict, unsaid) = match self.answerer {
            Some(_) => (None, VerifierVerdict::Pass),
            None => (self.verdict, VerifierVerdict::Indeterminate),
        };
        let verifier = known.map(|known| Verifier {
            id: known.verifier.whole.id.as_str().into(),
            version: Some(known.verifier.version.to_string().into()),
            kind: known.verifier.whole.kind,
            lineage: known.verifier.whole.lineage.as_str().into(),
            verdict: verdict.map_or(unsaid, |said| said.verdict),
            qualified: true,
            error_correlation: None,
            members: (verdict.into_iter().flat_map(|said| &said.members))
                .map(|(id, verdict)| Member { id: id.as_str().into(), verdict: *verdict })
                .collect(),
        });
        let dossier = relied_on.map(|it| it.held.judged.attempt.dossier.to_string());
        let rehearsed = || Some(self.rehearsal()?.evidence.as_ref()?.to_string());
        let vendor = self.tool.vendor.as_ref();
        Record {
            action_id: action.tool.as_str().into(),
            actor_id: action.actor.as_str().into(),
            actor_lineage: known.map_or(NO_LINEAGE, |known| known.actor.lineage.as_str()).into(),
            self_reported_ct: action.circumstances.self_reported_ct,
            claim_class: self.tool.claim_class.as_ref().map(|class| class.as_str().into()),
            attributes: (action.attributes.iter())
                .map(|(name, value)| (name.as_str().into(), value.as_str().into()))
                .collect(),
            surface: action.effect_surface(),
            assigned_ct: self.tiers.effective,
            bundle_version: self.moment.policy.bundle.id().into(),
            bundle_signed: true,
            out_of_process: action.circumstances.protected,
            window_ct: self.tiers.window,
            verifier,
            approval: approval.map(|approved| laas_policy::Approval {
                approved: true,
                approver_id: Some(approved.approver.as_str().into()),
                attestation_ref: Some(approved.id.to_string().into()),
                basis: Some(approved.basis.to_string().into()),
            }),
            vendor_used: vendor.is_some(),
            vendor_attributed: vendor.is_some_and(|vendor| vendor.attribution.is_some()),
            vendor_scope_limited: vendor.is_some_and(|vendor| vendor.scope_limited),
            input_trusted: self.tiers.input_trusted,
            append_only: action.circumstances.protected,
            blocked: false,
            residual_error_bound: self.bound(),
            evidence_refs: dossier.or_else(rehearsed).map(Into::into).into_iter().collect(),
        }
    }

    /// The obligations that the action would break if it were let through.
    pub fn apply(&self, approval: Option<&'a Approved>, findings: &mut Vec<Finding>) {
        let (GateView { policy, now, .. }, tier) = (self.moment, self.tiers.effective);
        let (bundle, circumstances) = (&policy.bundle, &self.action.circumstances);
        let mut assessment = match self.picked {
            Some(_) => policy.registry.assess(bundle, self.record(approval), now),
            None => laas_policy::evaluate(bundle, &self.record(approval)),
        };
        let unchecked = self.picked.is_none();
        let no_plan =
            tier >= Tier::CT3 && self.action.external_effect && self.tool.rollback.is_none();
        let self_refused =
            circumstances.self_check.is_some_and(|said| said != VerifierVerdict::Pass);
        let faults = [
            (no_plan, "the tool has no rollback plan"),
            (
                self.refused && self.verdict.is_none_or(Verdict::passes),
                "another verifier did not pass the action",
            ),
            (self_refused, "the actor's own check did not pass"),
            (
                tier == Tier::CT1
                    && unchecked
                    && circumstances.self_check.is_none()
                    && !(self.moment.is_strict() && self.tool.claim_class.is_some()),
                "the actor reported no self-check",
            ),
            (
                tier == Tier::CT2 && unchecked && self.rehearsal().is_none(),
                "there is neither a verifier's pass nor a current rehearsal",
            ),
        ];
        for (_, reason) in faults.into_iter().filter(|(applies, _)| *applies) {
            assessment.fire(bundle, Obligation::Verification, reason);
        }
        let doubts = self.doubts();
        if !doubts.is_empty() {
            assessment.fire(
                bundle,
                Obligation::Qualification,
                "the qualification does not hold for the parties as they are now",
            );
        }
        findings.extend(doubts);
        if unchecked && self.is_owed_a_verifier() {
            assessment.fire(bundle, Obligation::Qualification, self.why_none());
        }

        let lapsed = self.lapsed.iter().filter(|_| self.verdict.is_none());
        findings.extend(lapsed.map(|lapse| {
            let code =
                if *lapse == GrantMismatch::Spent { Code::PassSpent } else { Code::PassContext };
            let why = format!("the signed pass does not count: {}", lapse.reason());
            code.on(&self.action.tool).because(why).only_explaining()
        }));
        let unreachable = circumstances.provider_error && self.verdict.is_none();
        let picked = self.picked.as_ref().map(|picked| &picked.qualification.verifier.whole.id);
        findings.extend(picked.filter(|_| unreachable).map(|id| Code::ProviderError.on(id)));
        let lacking = if unreachable { Next::Defer } else { Next::Retry };
        findings.extend(assessment.violations().iter().map(|violation| {
            let next = match violation.obligation {
                Obligation::Verification if no_plan || self_refused => Next::Stop,
                Obligation::Verification if self.escalated => Next::Escalate,
                Obligation::Verification if self.refused => Next::Stop,
                Obligation::Verification | Obligation::Residual => lacking,
                Obligation::Qualification => Next::Retry,
                Obligation::Independence => Next::Switch,
                Obligation::HumanApproval => Next::Escalate,
                _ => Next::Stop,
            };
            Finding {
                code: Code::Obligation(violation.obligation),
                target: self.action.tool.to_string(),
                message: violation.reason.clone(),
                calls_for: (violation.severity == Severity::Error).then_some(next),
                covered_by: None,
            }
        }));
    }

    /// How the verifier and the actor differ now from the ones that were qualified.
    fn doubts(&self) -> Vec<Finding> {
        let Some(QualifiedVerifier { qualification: known, held }) = &self.picked else {
            return Vec::new();
        };
        let mut doubts = self.moment.doubts_about(known, *held);
        doubts.extend(self.action.unlike(&known.actor).filter(|_| self.moment.is_strict()));
        let Some(verdict) = self.verdict else { return doubts };
        let qualified = self.moment.policy.fingerprints(held.judged.sequence);
        let changed = |party: &laas_evidence::Name| {
            Code::RevalidationRequired
                .on(party)
                .because("its fingerprint is not the one that was qualified")
        };
        if qualified.is_none_or(|then| then.verifier != verdict.fingerprint) {
            doubts.push(changed(&verdict.verifier));
        }
        let (actor, seen) = (&known.actor, &self.action.circumstances.actor_fingerprints);
        if seen.iter().any(|now| qualified.is_none_or(|then| then.actor != *now)) {
            doubts.push(changed(&actor.id));
        }
        let observed = |name: &String| self.moment.fact(&format!("{}.{name}", actor.id)).is_some();
        if seen.is_empty() && !actor.depends_on.keys().all(observed) {
            doubts.push(
                Code::Unknown
                    .on(&actor.id)
                    .because("nothing shows that the actor is the one that was qualified"),
            );
        }
        doubts
    }

    /// A tool that names a claim class is owed its verifier at every tier.
    fn is_owed_a_verifier(&self) -> bool {
        let mut known = candidates(self.moment, &self.action.actor, self.tool).peekable();
        match self.tiers.effective.number() {
            _ if self.moment.is_strict() && self.tool.claim_class.is_some() => true,
            0 => false,
            1 => {
                self.tool.claim_class.is_some()
                    && (known.peek().is_none()
                        || known.any(|q| q.verifier.whole.kind == VerifierKind::Deterministic))
            }
            _ => self.rehearsal().is_none(),
        }
    }

    fn why_none(&self) -> String {
        let (Action { actor, attributes, .. }, tier) = (self.action, self.tiers.effective);
        let (GateView { policy, now, .. }, tool) = (self.moment, self.tool);
        let Some(class) = &tool.claim_class else {
            return "the tool has no claim class, so no verifier can be picked".to_owned();
        };
        let known = candidates(self.moment, actor, tool);
        let held = known.flat_map(|known| known.current(&policy.registry.criteria, now));
        let high_enough = held.filter(|held| held.ct_ceiling >= tier);
        let detail = match high_enough.max_by_key(|held| held.judged.sequence) {
            None => String::new(),
            Some(held) if !held.scope().covers(attributes) => format!(
                "; one is qualified only where {}, which the tool's `attributes` do not show",
                held.scope()
            ),
            Some(_) => "; a class that has had an exact verifier takes no sampled one".to_owned(),
        };
        format!("no verifier is now qualified for {tier}, `{actor}` and `{class}`{detail}")
    }
}

/// Why a signed pass does not count. A refusal, or the gate's own call, is no grant.
fn pass_lapse(
    moment: GateView,
    received: &ReceivedVerdict,
    occasion: ProposedUse,
) -> Option<GrantMismatch> {
    let Some(pass) = &received.pass else {
        let unbound = moment.is_strict() && received.signer.is_some() && received.verdict.passes();
        return unbound.then_some(GrantMismatch::Binding("it is bound to nothing"));
    };
    let grant = Grant {
        id: pass.id,
        issued: pass.issued,
        expires: received.expires,
        revision: u64::MAX,
        terms: moment.policy.bind_pass(pass.terms.clone(), pass.issued, occasion.action),
        resources: None,
        max_uses: (!pass.spent).into(),
        max_amount: None,
        max_total: None,
    };
    moment
        .lapses(&grant, Some(occasion))
        .into_iter()
        .min_by_key(|lapse| *lapse != GrantMismatch::Spent)
}

/// The verifiers that have been put forward for a tool, whatever came of them.
pub(crate) fn candidates<'a>(
    moment: GateView<'a>,
    actor: &'a Name,
    tool: &Tool,
) -> impl Iterator<Item = &'a laas_registry::Qualification> {
    let known = tool
        .claim_class
        .iter()
        .flat_map(move |class| moment.policy.registry.put_forward(actor.as_str(), class.as_str()));
    known.filter(|known| tool.verifier.as_ref().is_none_or(|pin| *pin == known.verifier.pin()))
}

/// One verifier, whatever verdicts are offered: a choice among several would multiply escapes.
fn pick<'a>(
    moment: GateView<'a>,
    actor: &'a Name,
    tool: &Tool,
    attributes: &[(String, String)],
    tier: Tier,
) -> Option<QualifiedVerifier<'a>> {
    let GateView { policy, now, .. } = moment;
    let had_exact = policy.has_had_exact(tool.claim_class.as_ref()?, attributes);
    let current = candidates(moment, actor, tool).filter_map(|qualification| {
        let held = qualification.best_for(&policy.registry.criteria, now, attributes)?;
        let (kind, exact) = (qualification.verifier.whole.kind, held.grant.is_exact());
        let wanted = match moment.is_strict() {
            true => exact || kind == VerifierKind::Human || !had_exact,
            false => tier >= if exact { Tier::CT1 } else { Tier::CT2 },
        };
        (wanted && held.ct_ceiling >= tier).then_some(QualifiedVerifier { qualification, held })
    });
    current.min_by_key(|candidate| precedence(moment, candidate))
}

/// An exact verifier comes first and a person last. Of one kind, the one that has been qualified
/// the longest stays, so that qualifying a candidate changes nothing at a gate.
pub(crate) fn precedence(moment: GateView, candidate: &QualifiedVerifier) -> impl Ord + use<> {
    let QualifiedVerifier { qualification, held } = candidate;
    let is_person = qualification.verifier.whole.kind == VerifierKind::Human;
    // A renewal in time carries its place on, and one after a lapse does not.
    let mut since = held.judged;
    for earlier in qualification.attempts.iter().rev() {
        let grant = earlier.attempt.grant.as_ref().filter(|_| !earlier.revoked);
        if earlier.sequence < since.sequence
            && grant.is_some_and(|g| g.expires_at > since.recorded_at)
        {
            since = earlier;
        }
    }
    let seniority = moment.is_strict().then_some(since.sequence);
    (!held.grant.is_exact(), is_person, seniority, Reverse(held.judged.sequence))
}
