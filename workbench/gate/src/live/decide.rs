//! The one decision.

use jiff::Timestamp;
use laas_evidence::Digest;
use laas_policy::Tier;

use super::admission::Scene;
use super::approval::Panel;
use super::receipt::digest_of;
use super::regime::{Regime, Tiers};
use super::rules::{Case, Rung};
use super::{
    Action, Code, Context, Finding, Next, Outcome, Policy, Receipt, Request, Situation, State,
    Status,
};

/// Decides whether an action may go ahead. The same arguments always give the same receipt.
pub fn decide(request: &Request, snapshot: State, now: Timestamp) -> Receipt {
    decide_on(&request.action(snapshot.policy), snapshot, now)
}

/// The same for a request that the catalogue has read already, such as one that was stored.
pub fn decide_on(action: &Action, snapshot: State, now: Timestamp) -> Receipt {
    let State { policy, knowledge, situation } = snapshot;
    let (scene, rules, task) = (Scene { policy, knowledge, now }, &policy.rules, &situation.task);
    let (case, tiers) = (rules.case_for(&action.actor, &action.tool), tiers(action, snapshot));
    let circumstances = &action.circumstances;

    let (mut findings, mut grounds) =
        (limits(action, case, tiers.effective, snapshot, now), Vec::new());
    let rung = case.map(|case| {
        let component = circumstances.component.as_ref();
        let hearing = scene.hearing(case, situation.budget_spent, tiers.effective, component);
        hearing.judge(&task.id, &mut findings, &mut grounds)
    });
    // A rung, a promotion or a demotion that comes and goes is a change of context too.
    grounds.extend(rung.map(|rung| rung as u8));
    grounds.extend(
        case.and_then(|case| scene.promotion(case)).iter().flat_map(|held| held.id.bytes()),
    );
    let regime = rules.tools.get(&action.tool).map(|tool| Regime::new(scene, action, tool, tiers));
    let verifier = regime.as_ref().and_then(Regime::reliance);
    grounds.extend(verifier.iter().flat_map(|picked| picked.dossier.digest.bytes()));
    let (context, context_digest) = context(action, tiers.effective, Digest::of(grounds), snapshot);

    let panel = Panel { scene, action, case, context: context_digest };
    let unsure = case.and_then(|case| case.min_confidence).is_some_and(|least| {
        circumstances.confidence.is_none_or(|confidence| !(least..=1.0).contains(&confidence))
    });
    let supervised = rung == Some(Rung::Supervised)
        || unsure
        || panel.is_contested()
        || tiers.effective >= policy.registry.criteria.approval_floor;
    let approval = supervised.then(|| panel.approval()).and_then(|outcome| {
        outcome
            .map_err(|codes| findings.extend(codes.into_iter().map(|code| code.on(&action.tool))))
            .ok()
    });
    findings.extend(panel.is_rejected().then(|| Code::Rejected.on(&action.tool)));
    if let Some(regime) = &regime {
        regime.apply(approval.as_ref(), &mut findings);
    }
    if next(&findings) == Next::Escalate
        && let Some(obstacle) = panel.obstacle(situation)
    {
        findings.push(Code::ReviewUnavailable.on(&action.tool).because(obstacle));
    }
    recheck(situation, context_digest, now, &mut findings);
    let retries_left = spend_retry(situation, &mut findings);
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
        verifier,
        residual_error_bound: regime.as_ref().and_then(Regime::bound),
        approval: approval.clone(),
        retries_left,
        expires: rules.receipt_ttl.after(now).min(task.deadline),
        context,
        context_digest,
        snapshot_digest: digest_of(&(policy.size(), knowledge.revision, situation)),
    }
}

fn next(findings: &[Finding]) -> Next {
    findings.iter().filter_map(|finding| finding.calls_for).min().unwrap_or(Next::Act)
}

fn tiers(action: &Action, State { policy, situation, .. }: State) -> Tiers {
    let Policy { bundle, rules, .. } = policy;
    let expected = bundle.expected_tier(&action.effect_surface());
    let class = rules.tools.get(&action.tool).and_then(|tool| tool.effect_class.as_ref());
    let total = situation.window_total.plus(action.amount.unwrap_or_default());
    let window =
        class.and_then(|class| rules.windows.get(class)).map_or(Tier::CT0, |w| w.tier(total));
    let by_default = rules.actors.get(&action.actor).is_some_and(|envelope| envelope.trusted_input);
    let input_trusted = action.circumstances.input_trusted.unwrap_or(by_default);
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
    let State { policy, situation, .. } = snapshot;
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
    let findings = [
        outside.map(|why| Code::OutOfScope.on(&action.tool).because(why)),
        action.ambiguity.clone().map(|why| Code::InputInvalid.on(&action.tool).because(why)),
        (now >= task.deadline).then(|| Code::DeadlinePassed.on(&task.id)),
        (!eligible).then(|| Code::ComponentIneligible.on(component)),
        situation.effect_unknown.then(|| Code::EffectUnknown.on(&action.tool)),
    ];
    findings.into_iter().flatten().collect()
}

/// The task's context, in a new epoch unless it is the same as the last.
fn context(action: &Action, ct: Tier, grounds: Digest, snapshot: State) -> (Context, Digest) {
    let task = &snapshot.situation.task;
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
        _ if now >= prior.expires => "the receipt has expired",
        _ if prior.context != context => "the context has changed since the receipt",
        _ if next(findings) != Next::Act => "the action is no longer allowed",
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
