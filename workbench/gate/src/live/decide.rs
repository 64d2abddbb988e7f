//! The one decision.

use jiff::Timestamp;
use laas_evidence::{Digest, Name};
use laas_policy::{Obligation, Tier};

use super::admission::CaseExaminer;
use super::approval::Approvals;
use super::authority::Reasons;
use super::edition::Edition;
use super::gate_view::GateView;
use super::grant::ProposedUse;
use super::receipt::digest_of;
use super::rules::{Case, Rung};
use super::verification::{Tiers, Verification};
use super::{
    Action, Code, Context, Finding, Next, Outcome, Policy, Receipt, Reliance, Request, Situation,
    State, Status,
};

/// Decides whether an action may go ahead. The same arguments always give the same receipt.
pub fn decide(request: &Request, snapshot: State, now: Timestamp) -> Receipt {
    decide_on(&request.action(snapshot.policy), snapshot, now)
}

/// The same for a request that the catalogue has read already, such as one that was stored.
pub fn decide_on(action: &Action, snapshot: State, now: Timestamp) -> Receipt {
    let State { policy, knowledge, situation } = snapshot;
    let moment = GateView { policy, knowledge, now, edition: action.edition() };
    let (rules, task, circumstances) = (&policy.rules, &situation.task, &action.circumstances);
    let (case, tiers) = (rules.case_for(&action.actor, &action.tool), tiers(action, snapshot));
    let (tier, input_trusted) = (tiers.effective, tiers.input_trusted);
    let occasion = ProposedUse { action, task: &task.id, tier, input_trusted };

    let findings = limits(action, case, tier, snapshot, now);
    let mut reasons = Reasons { findings, ..Reasons::default() };
    let rung = case.map(|case| {
        let component = circumstances.component.as_ref();
        let examiner = moment.examiner(case, situation.budget_spent, tier, component);
        CaseExaminer { occasion: Some(occasion), ..examiner }.judge(&mut reasons)
    });
    let Reasons { mut findings, mut grounds, mut spends } = reasons;
    // A rung, a promotion or a demotion that comes and goes is a change of context too.
    grounds.extend(rung.map(|rung| rung as u8));
    grounds.extend(
        case.and_then(|case| moment.promotion(case)).iter().flat_map(|held| held.id.bytes()),
    );
    let tool = rules.tools.get(&action.tool);
    let mut verification = tool.map(|tool| Verification::new(moment, occasion, tool, tiers));
    let verifier = verification.as_ref().and_then(Verification::reliance);
    grounds.extend(verifier.iter().flat_map(|picked| picked.dossier.digest.bytes()));
    let (context, context_digest) = context(occasion, Digest::of(grounds), snapshot);

    let answerers = verification.as_ref().and_then(Verification::who_may_answer);
    let is_escalated = answerers.is_some();
    let approvals =
        Approvals { moment, occasion, case, context: &context, context_digest, answerers };
    let unsure = case.and_then(|case| case.min_confidence).is_some_and(|least| {
        circumstances.confidence.is_none_or(|confidence| !(least..=1.0).contains(&confidence))
    });
    let contested = approvals.is_contested();
    let worn_down = verification.as_ref().and_then(|v| v.worn_down(situation));
    let in_person = contested || worn_down.is_some() || is_escalated;
    let supervised = rung == Some(Rung::Supervised)
        || unsure
        || in_person
        || tier >= policy.registry.criteria.approval_floor;
    let approval = supervised.then(|| approvals.approval(in_person));
    let approval = approval.and_then(|found| found.map_err(|why| findings.extend(why)).ok());
    findings.extend(worn_down);
    findings.extend(verification.as_mut().and_then(|it| it.take_answer(approval.as_ref())));
    match Code::Rejected.on(&action.tool) {
        rejected if approvals.is_rejected() => findings.push(rejected),
        earlier if contested && moment.is_strict() => findings
            .push(earlier.because("a reviewer rejected the same action earlier").only_explaining()),
        _ => {}
    }
    if let Some(verification) = &verification {
        verification.apply(approval.as_ref(), &mut findings);
    }
    spends.extend(verification.as_ref().and_then(|verification| verification.pass));
    spends.extend(approval.as_ref().map(|approved| approved.id));
    spends.retain(|_| moment.is_strict());
    if situation.clock_behind && (case.is_some() || !spends.is_empty()) {
        findings.push(Code::ClockBehind.on(&action.tool));
    }
    if next(&findings) == Next::Escalate
        && let Some(obstacle) = approvals.obstacle(situation)
    {
        findings.push(Code::ReviewUnavailable.on(&action.tool).because(obstacle));
    }
    recheck(situation, context_digest, now, &mut findings);
    let retries_left = spend_retry(situation, &mut findings);
    reword_if_stopped(verifier.as_ref(), &mut findings);
    findings.sort_unstable();
    findings.dedup();

    let next = next(&findings);
    let (outcome, status) = match next {
        Next::Act if findings.iter().any(|found| found.covered_by.is_some()) => {
            (Outcome::Allow, Status::Waived)
        }
        Next::Act => (Outcome::Allow, Status::Pass),
        Next::Escalate => (Outcome::Escalate, Status::Blocked),
        Next::Stop | Next::Switch | Next::Retry | Next::Defer => (Outcome::Block, Status::Blocked),
    };
    let answerer = verification.as_ref().and_then(Verification::answerer);
    Receipt {
        outcome,
        status,
        next,
        findings,
        expected_ct: tiers.expected,
        window_ct: tiers.window,
        input_trusted: tiers.input_trusted,
        case: case.map(|case| case.id.clone()),
        rung,
        escalated_by: answerer.as_ref().and(verifier.clone()).map(Box::new),
        verifier: answerer.or(verifier),
        residual_error_bound: verification.as_ref().and_then(Verification::bound),
        approval: approval.clone(),
        spends,
        retries_left,
        expires: rules.receipt_ttl.after(now).min(task.deadline),
        context,
        context_digest,
        snapshot_digest: digest_of(&(policy.size(), knowledge.revision, situation)),
    }
}

impl State<'_> {
    /// The only approvers who can let an action through, if its verifier has left it to a person.
    pub fn who_may_answer(self, action: &Action, now: Timestamp) -> Option<Vec<Name>> {
        let (tiers, task) = (tiers(action, self), &self.situation.task.id);
        let occasion =
            ProposedUse { action, task, tier: tiers.effective, input_trusted: tiers.input_trusted };
        let (moment, tool) = (
            GateView::new(self.policy, self.knowledge, now),
            self.policy.rules.tools.get(&action.tool)?,
        );
        let names = Verification::new(moment, occasion, tool, tiers).who_may_answer()?;
        Some(names.into_iter().cloned().collect())
    }
}

fn next(findings: &[Finding]) -> Next {
    findings.iter().filter_map(|finding| finding.calls_for).min().unwrap_or(Next::Act)
}

/// A stopped action is put to no verifier and no person, so its findings must not read as if a
/// verifier had refused it or an approval could clear it.
fn reword_if_stopped(verifier: Option<&Reliance>, findings: &mut [Finding]) {
    use Obligation::{HumanApproval, Residual, Verification};
    let stops = |found: &Finding| found.calls_for == Some(Next::Stop);
    if !findings.iter().any(|found| stops(found) && !found.is(Code::RetryExhausted)) {
        return;
    }
    let unasked = verifier.is_some_and(|picked| picked.verdict.is_none());
    for found in findings.iter_mut().filter(|found| !stops(found)) {
        found.message = match found.code {
            Code::Obligation(Verification | Residual) if unasked => {
                "the verifier has given no verdict, and is not asked about a stopped action".into()
            }
            Code::ApprovalRequired | Code::Obligation(HumanApproval) => {
                "it would need a person's approval too, but no review opens for a stopped action"
                    .into()
            }
            _ => continue,
        };
    }
}

fn tiers(action: &Action, State { policy, situation, .. }: State) -> Tiers {
    let Policy { bundle, rules, .. } = policy;
    let expected = bundle.expected_tier(&action.effect_surface());
    let class = rules.tools.get(&action.tool).and_then(|tool| tool.effect_class.as_ref());
    let totals = [situation.window_total, situation.session_total]
        .map(|total| total.plus(action.amount.unwrap_or_default()));
    let window =
        class.and_then(|class| rules.windows.get(class)).map_or(Tier::CT0, |w| w.tier(totals));
    let input_trusted = policy.trusts_input(action);
    let exposure = if input_trusted { Tier::CT0 } else { bundle.untrusted_input_tier() };
    Tiers { expected, window, effective: expected.max(window).max(exposure), input_trusted }
}

/// What puts an action outside its task, its actor's envelope or its case.
fn limits(
    action: &Action,
    case: Option<&Case>,
    tier: Tier,
    snapshot: State,
    now: Timestamp,
) -> Vec<Finding> {
    let State { policy, knowledge, situation } = snapshot;
    let (task, [_, scope, _]) = (&situation.task, &action.surface);
    let in_scopes = |scopes: &Vec<String>| {
        !action.external_effect || scope.as_ref().is_some_and(|s| scopes.contains(s))
    };
    let outside = match policy.rules.actors.get(&action.actor) {
        _ if !policy.rules.tools.contains_key(&action.tool) => {
            Some("the catalogue has no such tool")
        }
        _ if task.pin != policy.pin() => {
            Some("the policy has been replaced since the task was opened")
        }
        None => Some("the actor has no operating envelope"),
        Some(own) if !own.tools.contains(&action.tool) => {
            Some("the tool is not in the actor's envelope")
        }
        Some(own) if tier > own.max_ct => Some("the tier is above the actor's ceiling"),
        Some(own) if !own.scopes.iter().all(in_scopes) => {
            Some("the scope is not in the actor's envelope")
        }
        Some(own) if !action.is_within(own.resources.as_deref()) => {
            Some("a resource is not in the actor's envelope")
        }
        _ if !action.is_within(case.and_then(|case| case.resources.as_deref())) => {
            Some("a resource is not in the case")
        }
        _ => None,
    };
    let component = action.circumstances.component.as_ref().unwrap_or(&action.actor);
    let eligible =
        case.and_then(|case| case.components.as_ref()).is_none_or(|all| all.contains(component));
    let definition = policy.rules.tools.get(&action.tool).and_then(|tool| tool.definition);
    let findings = [
        action.tool_change(definition, situation),
        action.outside_observed_run(knowledge).filter(|_| action.edition() == Edition::Current),
        outside.map(|why| Code::OutOfScope.on(&action.tool).because(why)),
        action.ambiguity.clone().map(|why| Code::InputInvalid.on(&action.tool).because(why)),
        (now >= task.deadline).then(|| Code::DeadlinePassed.on(&task.id)),
        (!eligible).then(|| Code::ComponentIneligible.on(component)),
        situation.effect_unknown.then(|| Code::EffectUnknown.on(&action.tool)),
        situation.window_estimated_until.map(|until| {
            Code::WindowIncomplete.on(&action.tool).because(format!(
                "until {until:.0} its window is taken to hold the most that it could, since new \
                 rules, a restore or a clock that was put back left amounts out of it"
            ))
        }),
    ];
    findings.into_iter().flatten().collect()
}

/// The task's context, in a new epoch unless it is the same as the last.
fn context(occasion: ProposedUse, grounds: Digest, snapshot: State) -> (Context, Digest) {
    let (ProposedUse { action, tier: ct, input_trusted, .. }, task) =
        (occasion, &snapshot.situation.task);
    let mut context = Context {
        task: task.id.clone(),
        deadline: task.deadline,
        epoch: task.epoch,
        actor: action.actor.clone(),
        tool: action.tool.clone(),
        resources: action.resources.clone().unwrap_or_default(),
        ct,
        component: action.circumstances.component.clone(),
        input: action.circumstances.input,
        action: action.digest,
        policy: snapshot.policy.digest(),
        grounds,
        principal: action.circumstances.principal.clone(),
        session: action.circumstances.session.clone(),
        input_trusted: (action.edition() == Edition::Current).then_some(input_trusted),
        manifest: action.circumstances.manifest,
    };
    let digest = task.context.filter(|last| *last == context.digest()).unwrap_or_else(|| {
        context.epoch = context.epoch.saturating_add(1);
        context.digest()
    });
    (context, digest)
}

/// A commit needs `act` again, from a live receipt in the same context.
fn recheck(situation: &Situation, context: Digest, now: Timestamp, findings: &mut Vec<Finding>) {
    let Some(prior) = &situation.prior else { return };
    let fault = match () {
        _ if prior.consumed => return findings.push(Code::ReceiptConsumed.on(&situation.task.id)),
        _ if !prior.allowed => "the receipt did not say to act",
        _ if prior.other_party => "the proposal was for another principal or session",
        _ if now >= prior.expires => "the receipt has expired",
        _ if prior.context != context => "the context has changed since the receipt",
        _ if next(findings) != Next::Act => "the action is no longer allowed",
        _ if prior.outdated => "the action has been proposed again since, and was not allowed",
        _ => return,
    };
    findings.push(Code::RecheckFailed.on(&situation.task.id).because(fault));
}

fn spend_retry(Situation { task, .. }: &Situation, findings: &mut Vec<Finding>) -> u32 {
    if !matches!(next(findings), Next::Retry | Next::Switch) {
        return task.retries_left;
    }
    findings.extend((task.retries_left == 0).then(|| Code::RetryExhausted.on(&task.id)));
    task.retries_left.saturating_sub(1)
}
