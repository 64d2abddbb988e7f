//! The live gate's receipts, queues and audits.

use laas_engine::Verdict;
use laas_engine::text::{count, counted};
use laas_gate::live::{Argument, ExceptionView, Finding, Next, Obstacle, Outcome, Status};
use laas_server::api::{Answer, Blocked, Settled, Ticket, Unsettled};
use laas_server::attest::{Attested, Coverage};
use laas_server::trace::Verified;
use laas_server::{ClockSet, Credential, Restored};

use crate::page::{Page, or_none};

const STRATA: [&str; 6] = ["CT0", "CT1", "CT2", "CT3", "CT4", "Blocked"];

fn reasons<'a>(page: &mut Page, findings: impl IntoIterator<Item = &'a Finding>) {
    for Finding { code, target, message, covered_by, .. } in findings {
        let cover = covered_by
            .map(|id| format!(" (covered by exception {:.12})", id.hex()))
            .unwrap_or_default();
        page.item(format!("{code} {target}: {message}{cover}"));
    }
}

/// A receipt. Its heading is its status, so an exception never reads as a pass.
pub fn receipt(Answer { dispatch, id, ticket, receipt }: &Answer) -> String {
    let (mut page, context) = (Page::default(), &receipt.context);
    page.heading(
        receipt.status,
        format!("{} by {} at {}", context.tool, context.actor, context.ct),
    );
    reasons(&mut page, &receipt.findings);
    page.field(
        "Next",
        match receipt.outcome {
            Outcome::Allow if *dispatch => "act: call the tool now".to_owned(),
            Outcome::Allow => {
                "act: the tool may be called only on a commit's own answer".to_owned()
            }
            _ if !matches!(receipt.next, Next::Retry | Next::Switch) => receipt.next.to_string(),
            _ => format!(
                "{}, with {} left",
                receipt.next,
                counted(receipt.retries_left.into(), "more attempt")
            ),
        },
    );
    page.field("Receipt", id);
    page.field("Task", &context.task);
    page.field("Action", context.action.hex());
    ticket.iter().for_each(|ticket| page.field("Ticket", ticket));
    receipt
        .case
        .iter()
        .zip(receipt.rung)
        .for_each(|(case, rung)| page.field("Case", format!("{case}, {rung}")));
    receipt
        .verifier
        .iter()
        .for_each(|picked| page.field("Verifier", format!("{}@{}", picked.id, picked.version)));
    receipt.approval.iter().for_each(|approved| page.field("Approved by", &approved.approver));
    page.finish()
}

/// What came of an effect.
pub fn effect(settled: &Settled) -> String {
    let mut page = Page::default();
    let harm = if settled.harmful { ", and harmful" } else { "" };
    page.line(format!(
        "The effect of {} is recorded as {}{harm}.",
        settled.receipt, settled.outcome
    ));
    reasons(&mut page, &settled.findings);
    page.finish()
}

/// Open reviews, each with the whole call that it is about.
pub fn tickets(tickets: &[Ticket]) -> String {
    let mut page = Page::default();
    for ticket @ Ticket { id, role, expires, principal, session, receipt, .. } in tickets {
        let context = &receipt.context;
        page.heading("review", format!("{} by {} at {}", context.tool, context.actor, context.ct));
        page.field("Ticket", id);
        page.field("Open until", format!("{expires:.0}"));
        role.iter().for_each(|role| page.field("For", role));
        page.field("Principal", or_none(principal.as_ref()));
        session.iter().for_each(|session| page.field("Session", session));
        page.field("Input", if receipt.input_trusted { "trusted" } else { "NOT trusted" });
        ticket.indented_arguments().lines().for_each(|line| page.verbatim(line));
        reasons(&mut page, &receipt.findings);
    }
    page.gap();
    page.line(format!("{} open.", counted(tickets.len() as u64, "review")));
    page.finish()
}

/// Blocked actions.
pub fn blocked(blocked: &[Blocked]) -> String {
    let mut page = Page::default();
    for action in blocked {
        page.heading(
            "blocked",
            format!("{} by {} at {}", action.tool, or_none(action.actor.as_ref()), action.ct),
        );
        page.paragraph(format!(
            "{} at {:.0}: {}",
            action.receipt,
            action.at,
            action.codes.join(", ")
        ));
    }
    page.gap();
    page.line(format!("{} listed.", counted(blocked.len() as u64, "blocked action")));
    page.finish()
}

/// Effects whose outcome is not known.
pub fn unsettled(effects: &[Unsettled]) -> String {
    let mut page = Page::default();
    let waits = |effect: &Unsettled| {
        if effect.needs_reconciliation { "a reconciliation" } else { "its proxy" }
    };
    page.table(
        ["Receipt", "Dispatched", "Waits for"],
        effects
            .iter()
            .map(|e| [e.receipt.clone(), format!("{:.0}", e.dispatched_at), waits(e).to_owned()]),
    );
    page.finish()
}

/// Rules that have been signed, and the tools that nothing could clear.
pub fn pinned(changed: bool, obstacles: &[Obstacle]) -> String {
    let mut page = Page::default();
    page.line(match changed {
        true => "The rules are signed. Open tasks are closed, and earlier grants are void.",
        false => "Those rules are signed already.",
    });
    for Obstacle { tool, actor, why } in obstacles {
        let who =
            actor.as_ref().map_or("Nobody can".to_owned(), |actor| format!("`{actor}` cannot"));
        page.item(format!("{who} clear `{tool}`: {why}"));
    }
    page.finish()
}

const SIGN_AGAIN: &str = "Every grant, promotion, fact and passing run from before now is void, \
    and every task is closed. Sign or run again what is still needed.";

/// What came of a restore.
pub fn restored(Restored { entries, lost }: &Restored) -> String {
    let mut page = Page::default();
    page.line(format!("The state is restored, up to entry {}.", count(*entries)));
    if let Some(why) = lost {
        page.item(format!("Later entries may be lost: {why}."));
        page.item(SIGN_AGAIN);
        page.item("Every token is revoked, and each window counts as full for one period.");
        page.item("Hand in again any failure, alarm or rejection from after that entry.");
    }
    page.finish()
}

/// What came of setting a gate's time.
pub fn clock_set(ClockSet { from, to, went_back }: &ClockSet) -> String {
    let mut page = Page::default();
    page.line(format!("The gate's time was {from:.0}, and is now {to:.0}."));
    if *went_back {
        page.item(SIGN_AGAIN);
    }
    page.finish()
}

/// Tokens that have been issued.
pub fn tokens(tokens: &[Credential]) -> String {
    let mut page = Page::default();
    page.table(
        ["Name", "Role", "Expires"],
        tokens.iter().map(|t| {
            [t.caller.name.to_string(), t.caller.role.to_string(), format!("{:.0}", t.expires)]
        }),
    );
    page.finish()
}

/// A record that a gate has stored.
pub fn stored(stored: &laas_server::api::Stored) -> String {
    let mut page = Page::default();
    page.line(format!("Stored as {}", stored.id));
    reasons(&mut page, &stored.findings);
    page.finish()
}

/// The word for a case as a whole. A case that has lost any of its authority is no pass.
pub(crate) fn standing(argument: &Argument) -> &'static str {
    match argument.status {
        Status::Blocked => "blocked",
        Status::Waived => "waived",
        Status::Pass if argument.holds() => "pass",
        Status::Pass => "demoted",
    }
}

/// What rests on an exception has not been shown, and so is neither a pass nor a fail.
pub fn verdict(argument: &Argument) -> Verdict {
    match argument.status {
        Status::Pass if argument.holds() => Verdict::Pass,
        Status::Waived if argument.rung == argument.ceiling => Verdict::Indeterminate,
        _ => Verdict::Fail,
    }
}

pub(crate) fn claim_state(claim: &laas_gate::live::ClaimView, dry_run: bool) -> &'static str {
    match () {
        _ if claim.findings.iter().any(|found| found.covered_by.is_some()) => "waived",
        _ if claim.is_undermined() => "undermined",
        _ if claim.latched => "latched",
        _ if claim.due.is_some() => "not yet due",
        _ if dry_run && !claim.needs.is_empty() => "not defeated",
        _ => "supported",
    }
}

/// Assurance cases as they stand.
pub fn arguments(arguments: &[Argument]) -> String {
    let mut page = Page::default();
    for argument in arguments {
        page.heading(
            standing(argument),
            format!("{} is {}; it argues for {}", argument.case, argument.rung, argument.ceiling),
        );
        let rows = argument.claims.iter().map(|claim| {
            let fallback = claim.fallback.map_or("mandatory".to_owned(), |rung| rung.to_string());
            [
                claim.id.to_string(),
                claim_state(claim, argument.dry_run).to_owned(),
                fallback,
                or_none(claim.says.as_ref()),
            ]
        });
        page.table(["Claim", "State", "Fallback", "Says"], rows);
        reasons(
            &mut page,
            argument.claims.iter().flat_map(|claim| &claim.findings).chain(&argument.findings),
        );
        if argument.dry_run && argument.claims.iter().any(|claim| !claim.needs.is_empty()) {
            page.paragraph(
                "A dry run tests defeaters only. `laas case show` examines the evidence too.",
            );
        }
    }
    if arguments.is_empty() {
        page.line("The signed rules have no cases.");
    }
    page.finish()
}

/// The register of exceptions.
pub fn exceptions(register: &[ExceptionView]) -> String {
    let mut page = Page::default();
    for ExceptionView { id, grantor, state, uses_left, expires, exception } in register {
        page.heading(
            state,
            format!(
                "{} of {} in {}, until {expires:.0}",
                exception.kind, exception.target, exception.case
            ),
        );
        page.paragraph(format!("{}: {}", or_none(grantor.as_ref()), exception.rationale));
        page.field("Uses left", uses_left);
        page.verbatim(id);
    }
    page.gap();
    page.line(format!("{} in the register.", counted(register.len() as u64, "exception")));
    page.finish()
}

/// A trace that verifies.
pub fn trace(found: &Verified, against_outside: bool) -> String {
    let mut page = Page::default();
    page.heading("pass", "the trace verifies");
    page.field(
        "Entries",
        format!("{} in {}", count(found.entries), counted(found.chains as u64, "chain")),
    );
    page.field(
        "Decisions",
        format!(
            "{}, of which {} are kept and replay the same",
            count(found.decisions),
            count(found.replayed)
        ),
    );
    page.field(
        "Anchors",
        format!(
            "{}, with {} of the entries still to be anchored",
            count(found.anchors as u64),
            count(found.unanchored)
        ),
    );
    if found.outdated > 0 {
        page.paragraph(format!(
            "{} from before the upgrade rested on a qualification that is now read more strictly. \
             Their bytes verify, but they cannot be replayed.",
            counted(found.outdated, "decision")
        ));
    }
    if !against_outside {
        page.paragraph(
            "Only anchors kept elsewhere (`--anchors`) would show a trace that was cut short.",
        );
    }
    page.finish()
}

/// An attestation that verifies.
pub fn attestation(Attested { summary, sampled, auditors, gate_chose_seed }: &Attested) -> String {
    let mut page = Page::default();
    match auditors.is_empty() {
        true if *gate_chose_seed => {
            page.heading("indeterminate", "the gate had a hand in the seed; draw it again");
        }
        true => page.heading(
            "indeterminate",
            "the sample is sound, and no trusted auditor has countersigned it",
        ),
        false => page.heading("pass", "the sample is sound and countersigned"),
    }
    page.field("Period", format!("{:.0} to {:.0}", summary.from, summary.until));
    page.field("Root", summary.root.hex());
    let every = summary.decisions == *sampled;
    page.field("Seed", if every { "none needed: it holds every decision" } else { &summary.seed });
    auditors.iter().for_each(|key| page.field("Auditor", key));
    let rows = STRATA.iter().zip(summary.decisions).zip(sampled);
    page.table(
        ["Stratum", ">Decisions", ">Sampled"],
        rows.map(|((name, all), some)| [(*name).to_owned(), count(all), count(*some)]),
    );
    for (id, coverage) in &summary.obligations {
        if let Coverage::NotApplicable(why) = coverage {
            page.item(format!("{id} is not applicable: {why}"));
        }
    }
    page.finish()
}
