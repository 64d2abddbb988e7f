//! The live gate's receipts, queues and audits.

use laas_gate::live::{ExceptionView, Finding, Next, Obstacle, Outcome, Receipt, Status};
use laas_results::live::{
    Answer, Attested, Blocked, ClockSet, Coverage, Pinned, Restored, RuleChange, STRATA,
    SeenManifest, Settled, ShadowReport, ShadowTally, Stored, Ticket, Unsettled, Verified,
};

use super::*;

const STRATUM_NAMES: [&str; STRATA] = ["CT0", "CT1", "CT2", "CT3", "CT4", "Blocked"];
const SIGN_AGAIN: &str = "Every grant, promotion, fact and passing run from before now is void, \
    and every task is closed. Sign or run again what is still needed.";

pub(super) fn finding(Finding { code, target, message, covered_by, .. }: &Finding) -> String {
    let cover = covered_by.map(|id| format!(" (covered by exception {:.12})", id.hex()));
    format!("{code} {target}: {message}{}", cover.unwrap_or_default())
}

fn findings(findings: &[Finding]) -> Block {
    Block::items(findings.iter().map(finding))
}

fn action(Receipt { context, .. }: &Receipt) -> String {
    format!("{} by {} at {}", code(&context.tool), context.actor, context.ct)
}

/// A list of things that need no verdict, and how many there are.
fn list(kind: &'static str, items: Vec<Vec<Block>>, noun: &str, state: &str) -> Report {
    let total = Block::line(format!("{} {state}.", counted(items.len() as u64, noun)));
    Report { checks: Vec::new(), ..Report::notice(kind, blocks![items, total]) }
}

impl Report {
    /// A receipt. Its heading is its status, so an exception never reads as a pass.
    pub fn receipt(Answer { dispatch, id, ticket, reason, receipt, .. }: &Answer) -> Self {
        let verdict = match receipt.status {
            Status::Pass => Verdict::Pass,
            Status::Waived => Verdict::Indeterminate,
            Status::Blocked => Verdict::Fail,
        };
        let next = match (receipt.outcome, receipt.next) {
            (Outcome::Allow, _) if *dispatch => "act: call the tool now".to_owned(),
            (Outcome::Allow, _) => {
                "act: the tool may be called only on a commit's own answer".to_owned()
            }
            (_, next @ (Next::Retry | Next::Switch)) => {
                let left = counted(receipt.retries_left.into(), "more attempt");
                format!("{next}, with {left} left")
            }
            (_, next) => next.to_string(),
        };
        let case = receipt.case.iter().zip(receipt.rung);
        let verifier = receipt.verifier.iter().map(|v| format!("{}@{}", v.id, v.version));
        let facts = Facts::new()
            .with("Next", next)
            .with("Receipt", id)
            .with("Task", &receipt.context.task)
            .with("Action", receipt.context.action.hex())
            .with_any("Ticket", ticket)
            .with_any("Case", case.map(|(case, rung)| format!("{case}, {rung}")))
            .with_any("Verifier", verifier)
            .with_any("Its reason", reason.iter().map(literal))
            .with_any("Manifest", receipt.context.manifest)
            .with_any("Approved by", receipt.approval.iter().map(|approved| &approved.approver));
        let ruling = Ruling::worded(verdict, receipt.status, action(receipt));
        Self::short("Receipt", verdict, blocks![ruling, findings(&receipt.findings), facts])
    }

    /// What came of an effect.
    pub fn effect(Settled { receipt, outcome, harmful, findings: found }: &Settled) -> Self {
        let harm = if *harmful { ", and harmful" } else { "" };
        let recorded = format!("The effect of {receipt} is recorded as {outcome}{harm}.");
        Self::notice("Effect", [Block::Line(recorded), findings(found)])
    }

    /// Open reviews, each with the whole call that it is about.
    pub fn tickets(tickets: &[Ticket]) -> Self {
        let review = |ticket: &Ticket| {
            let Ticket { id, role, expires, principal, session, receipt, .. } = ticket;
            let facts = Facts::new()
                .with("Ticket", id)
                .with("Open until", format!("{expires:.0}"))
                .with_any("For", role)
                .with("Principal", or_unknown(principal.as_ref()))
                .with_any("Session", session)
                .with("Input", if receipt.input_trusted { "trusted" } else { "NOT trusted" })
                .with_any("Window total", ticket.window_total.map(String::from))
                .with_any("Context", ticket.context.iter().map(literal))
                .with_any("Verifier's reason", ticket.reason.iter().map(literal));
            let ruling = Ruling::worded(Verdict::Indeterminate, "review", action(receipt));
            let arguments = Block::verbatim(ticket.indented_arguments().lines());
            blocks![ruling, facts, arguments, findings(&receipt.findings)]
        };
        list("Reviews", tickets.iter().map(review).collect(), "review", "open")
    }

    /// Blocked actions.
    pub fn blocked(actions: &[Blocked]) -> Self {
        let blocked = |Blocked { receipt, at, actor, tool, ct, codes }: &Blocked| {
            let subject = format!("{} by {} at {ct}", code(tool), or_unknown(actor.as_ref()));
            let why = format!("{receipt} at {at:.0}: {}", codes.join(", "));
            blocks![Ruling::worded(Verdict::Fail, "blocked", subject).because([why])]
        };
        list("Blocked actions", actions.iter().map(blocked).collect(), "blocked action", "listed")
    }

    /// Effects whose outcome is not known.
    pub fn unsettled(effects: &[Unsettled]) -> Self {
        let rows = effects.iter().map(|effect| {
            let waits = if effect.needs_reconciliation { "a reconciliation" } else { "its proxy" };
            row![&effect.receipt, format!("{:.0}", effect.dispatched_at), waits]
        });
        Self::notice("Unsettled effects", Table::new(["Receipt", "Dispatched", "Waits for"], rows))
    }

    /// Rules that have been signed, and the tools that nothing could clear.
    pub fn pinned(pinned: &Pinned) -> Self {
        let Pinned { changed, obstacles, estimated_windows, dry_run, changes, standings } = pinned;
        let signed = Block::line(match changed {
            true if *dry_run => {
                "Nothing was signed. These rules would close open tasks, void earlier grants, and change:"
            }
            true => "The rules are signed. Open tasks are closed, and earlier grants are void.",
            false => "Those rules are signed already.",
        });
        let obstacles = Block::items(obstacles.iter().map(|Obstacle { tool, actor, why }| {
            let who = actor.as_ref().map_or("Nobody can".to_owned(), |id| code(id) + " cannot");
            format!("{who} clear {}: {why}", code(tool))
        }));
        let full = Block::items(estimated_windows.iter().map(|(class, until)| {
            format!(
                "The window {} needs more than earlier rules kept. Until {until:.0}, a gate that \
                 has dispatched anything takes it to hold the most that it could. With a longer \
                 period, that is full.",
                code(class)
            )
        }));
        let changes = Block::items(changes.iter().filter(|_| *dry_run).map(|change| {
            let RuleChange { key, from, to } = change;
            match (from.is_null(), to.is_null()) {
                (true, _) => literal(format!("{key}: {to} is new")),
                (_, true) => literal(format!("{key}: {from} is removed")),
                _ => literal(format!("{key}: {from} becomes {to}")),
            }
        }));
        let candidates = Block::items(standings.iter().filter_map(|standing| {
            let (first, rest) =
                standing.verifiers.split_first().filter(|(_, rest)| !rest.is_empty())?;
            Some(format!(
                "{} by {} goes to {} before {}; its `verifier` can name another",
                code(&standing.tool),
                literal(&standing.actor),
                literal(first),
                literal(rest.join(", "))
            ))
        }));
        Self::notice("Rules", [signed, changes, obstacles, candidates, full])
    }

    /// What enforcement would have done with the calls that were only shadowed.
    pub fn shadow(ShadowReport { results, .. }: &ShadowReport) -> Self {
        let total = |part: fn(&ShadowTally) -> u64| results.iter().map(part).sum::<u64>();
        let (asked, blocked) = (total(|t| t.would_escalate), total(|t| t.would_block));
        let summary = Block::paragraph(format!(
            "Shadow mode stopped nothing. Of {}, enforcement would have blocked {} and sent {} to \
             a person.",
            counted(total(|t| t.would_allow) + asked + blocked, "call"),
            count(blocked),
            count(asked)
        ));
        let whose =
            |t: &ShadowTally| format!("{} by {}", code(&t.tool), or_unknown(t.actor.as_ref()));
        let rows = results.iter().map(|t| {
            row![whose(t), count(t.would_allow), count(t.would_escalate), count(t.would_block)]
        });
        let table = Table::new(["Calls of", ">Would allow", ">Would ask", ">Would block"], rows);
        let reasons = Block::items(results.iter().filter(|t| !t.codes.is_empty()).map(|tally| {
            let codes =
                tally.codes.iter().map(|(name, calls)| format!("{name} ({})", count(*calls)));
            format!("{}: {}", whose(tally), Vec::from_iter(codes).join(", "))
        }));
        Self::notice("Shadow", blocks![summary, table, reasons])
    }

    /// Run manifests.
    pub fn manifests(seen: &[SeenManifest]) -> Self {
        let entry = |SeenManifest { digest, first_seen, manifest }: &SeenManifest| {
            let facts = Facts::new()
                .with("Actor", literal(&manifest.actor))
                .with("First seen", format!("{first_seen:.0}"))
                .with_any("Model", manifest.run.model.iter().map(literal))
                .with_any("Prompt", manifest.run.prompt.map(|prompt| prompt.hex()))
                .with("Rules", manifest.rules.digest.hex())
                .with("Tools", manifest.run.tools.len());
            blocks![Block::verbatim([digest]), facts]
        };
        list("Manifests", seen.iter().map(entry).collect(), "manifest", "seen")
    }

    /// What came of a restore.
    pub fn restored(Restored { entries, lost }: &Restored) -> Self {
        let restored = format!("The state is restored, up to entry {}.", count(*entries));
        let consequences = lost.as_ref().map(|why| {
            Block::items([
                &format!("Later entries may be lost: {why}."),
                SIGN_AGAIN,
                "Every token is revoked, and each window counts as full for one period.",
                "Hand in again any failure, alarm or rejection from after that entry.",
                "This machine now refuses every other copy of this state, in a folder or a database.",
            ])
        });
        Self::notice("Restore", blocks![Block::Line(restored), consequences])
    }

    /// What came of setting a gate's time.
    pub fn clock_set(ClockSet { from, to, went_back, windows_full }: &ClockSet) -> Self {
        let set = format!("The gate's time was {from:.0}, and is now {to:.0}.");
        let full = windows_full.then_some("Each window counts as full for one period.");
        let consequences = went_back.then_some(SIGN_AGAIN).into_iter().chain(full);
        Self::notice("Clock", [Block::Line(set), Block::items(consequences)])
    }

    /// Tokens that have been issued, each as its holder, role and expiry.
    pub fn tokens(tokens: impl Iterator<Item = (impl Display, impl Display, Timestamp)>) -> Self {
        let rows =
            tokens.map(|(name, role, expiry)| row![code(name), role, format!("{expiry:.0}")]);
        Self::notice("Tokens", Table::new(["Name", "Role", "Expires"], rows))
    }

    /// A record that a gate has stored.
    pub fn stored(Stored { id, findings: found }: &Stored) -> Self {
        Self::notice("Record", [Block::line(format!("Stored as {id}")), findings(found)])
    }

    /// The register of exceptions.
    pub fn exceptions(register: &[ExceptionView]) -> Self {
        let entries = register.iter().map(exception).collect();
        list("Exceptions", entries, "exception", "in the register")
    }

    /// A trace that verifies.
    pub fn trace(found: &Verified, against_outside: bool) -> Self {
        let [entries, decisions, replayed, anchors, unanchored] = [
            found.entries,
            found.decisions,
            found.replayed,
            found.anchors as u64,
            found.unanchored,
        ]
        .map(count);
        let decisions = format!("{decisions}, of which {replayed} are kept and replay the same");
        let anchors = format!("{anchors}, with {unanchored} of the entries still to be anchored");
        let facts = Facts::new()
            .with("Entries", format!("{entries} in {}", counted(found.chains as u64, "chain")))
            .with("Decisions", decisions)
            .with_any("In shadow", (found.shadowed > 0).then(|| count(found.shadowed)))
            .with("Anchors", anchors);
        let outdated = (found.outdated > 0).then(|| {
            Block::paragraph(format!(
                "{} from before the upgrade rested on a qualification that is now read more \
                 strictly. Their bytes verify, but they cannot be replayed.",
                counted(found.outdated, "decision")
            ))
        });
        let limit =
            "Only anchors kept elsewhere (`--anchors`) would show a trace that was cut short.";
        let limit = (!against_outside).then(|| Block::paragraph(limit));
        let ruling = Ruling::new(Verdict::Pass, "the trace verifies");
        Self::short("Trace", Verdict::Pass, blocks![ruling, facts, outdated, limit])
    }

    /// An attestation that verifies.
    pub fn attestation(
        Attested { summary, sampled, auditors, gate_chose_seed }: &Attested,
    ) -> Self {
        let verdict = if auditors.is_empty() { Verdict::Indeterminate } else { Verdict::Pass };
        let found = match verdict {
            Verdict::Pass => "the sample is sound and countersigned",
            _ if *gate_chose_seed => "the gate had a hand in the seed; draw it again",
            _ => "the sample is sound, and no trusted auditor has countersigned it",
        };
        let every = summary.decisions == *sampled;
        let seed = if every { "none needed: it holds every decision" } else { &summary.seed };
        let facts = Facts::new()
            .with("Period", format!("{:.0} to {:.0}", summary.from, summary.until))
            .with("Root", summary.root.hex())
            .with("Seed", literal(seed))
            .with_any("Auditor", auditors);
        let strata = STRATUM_NAMES.iter().zip(summary.decisions).zip(sampled);
        let rows = strata.map(|((name, all), some)| row![name, count(all), count(*some)]);
        let table = Table::new(["Stratum", ">Decisions", ">Sampled"], rows);
        let idle = summary.obligations.iter().filter_map(|(id, coverage)| match coverage {
            Coverage::NotApplicable(why) => Some(format!("{id} is not applicable: {why}")),
            Coverage::Entry(_) => None,
        });
        let content = blocks![Ruling::new(verdict, found), facts, table, Block::items(idle)];
        Self::short("Attestation", verdict, content)
    }
}

pub(super) fn exception(entry: &ExceptionView) -> Vec<Block> {
    let ExceptionView { id, grantor, state, uses_left, expires, exception } = entry;
    let (kind, target, case) = (exception.kind, &exception.target, &exception.case);
    let subject = format!("{kind} of {target} in {case}, until {expires:.0}");
    blocks![
        Ruling::worded(None, state, subject),
        Block::paragraph(format!("{}: {}", or_unknown(grantor.as_ref()), exception.rationale)),
        Facts::new().with("Uses left", uses_left),
        Block::verbatim([id]),
    ]
}
