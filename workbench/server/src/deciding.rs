//! Proposals and commits: gathers the situation, decides, and writes what follows.

use laas_evidence::Name;
use laas_gate::live::{
    Action, ApprovalBasis, Change, Code, Next, Outcome, Prior, Receipt, ReceivedVerdict, Reliance,
    Situation, State, Task, decide_on,
};

use crate::api::Answer;
use crate::proposal::{Aim, Prepared, Proposed, Turn};
use crate::tokenizer::Key;
use crate::trace::{Payload, ticket_of};
use crate::windows::Totals;
use crate::{Error, Shown, Transaction, Verifiers};

/// What came of putting a proposal to the state.
pub(crate) enum Step {
    Decided(Box<Answer>),
    /// This verifier must be called first. No decision has been written.
    Ask(Box<(Reliance, Shown, Turn)>),
    /// The same call is with that verifier, for another gate.
    Wait,
}

/// A decision that is not yet written.
struct Draft<'a> {
    action: Action,
    /// The token of its session, which a commit may have added.
    session: Option<String>,
    totals: Totals<'a>,
    situation: Situation,
    receipt: Receipt,
}

/// The verifier that the registry picked, whoever answered in the end.
fn first_verifier(receipt: &Receipt) -> Option<&Reliance> {
    receipt.escalated_by.as_deref().or(receipt.verifier.as_ref())
}

impl<'a> Transaction<'a> {
    /// A call as the rules read it.
    pub(crate) fn action_of(&self, call: &Prepared) -> Action {
        let mut action = call.request.action_as(call.identity, self.policy);
        let keyed = |mark: [u8; 2]| {
            let [first, second, ..] = self.tokenizer.key(&[b"value", &mark]);
            [first, second]
        };
        action.gist.iter_mut().for_each(|gist| gist.conceal(keyed));
        action
    }

    /// Reads a proposal's call by the rules, and stores the bad news that came with it.
    pub(crate) fn receive(&mut self, call: &Prepared) -> Result<Action, Error> {
        self.note_reports(call)?;
        let mut action = self.action_of(call);
        let known = &mut action.circumstances;
        (known.principal, known.session) = self.party_of(call);
        self.keep_refusals(&action, call.identity).map(|()| action)
    }

    /// Decides on a proposal, unless the picked verifier can be called and has not been.
    pub(crate) fn propose(
        &mut self,
        proposed: &Proposed,
        verifiers: &dyn Verifiers,
    ) -> Result<Step, Error> {
        let (call, tokenizer) = (&proposed.call, self.tokenizer);
        let mut action = self.receive(call)?;
        if proposed.turn == Turn::Held {
            self.note_answered(call.identity)?;
        }
        self.note_manifest(call, &mut action)?;
        let known = &mut action.circumstances;
        for pass in known.verdicts.iter_mut().filter_map(|received| received.pass.as_mut()) {
            pass.terms = pass.terms.clone().concealed(|name| tokenizer.party(name, None));
        }
        let (session, task) = (known.session.clone(), self.task_for(&action, proposed)?);
        let mut draft = self.draft(call, action, session.as_deref(), task, None)?;
        // A verifier that has abstained is not called again, but its plan still shows the actor.
        let abstainer =
            first_verifier(&draft.receipt).filter(|_| draft.receipt.has(Code::Abstained.name()));
        let abstainer =
            abstainer.filter(|_| draft.action.circumstances.actor_fingerprints.is_empty());
        if let Some((_, Some(actor))) =
            abstainer.and_then(|it| verifiers.fingerprints(it, &draft.action.actor))
        {
            draft.action.circumstances.actor_fingerprints.extend([actor]);
            draft =
                self.draft(call, draft.action, session.as_deref(), draft.situation.task, None)?;
        }

        let Draft { action, receipt, .. } = &draft;
        let worth_asking = receipt
            .findings
            .iter()
            .all(|found| found.calls_for != Some(Next::Stop) || found.code == Code::RetryExhausted);
        let unasked = receipt.verifier.as_ref().filter(|picked| {
            worth_asking && picked.verdict.is_none() && !action.circumstances.provider_error
        });
        if let Some(picked) = unasked.filter(|picked| verifiers.reaches(picked, &action.actor)) {
            let Some(turn) = self.take_turn(action, proposed, picked)? else {
                return Ok(Step::Wait);
            };
            let input = call.input_for(self.policy.sees_whole_call(picked));
            let shown = Shown { input, attributes: action.attributes.clone() };
            return Ok(Step::Ask(Box::new((picked.clone(), shown, turn))));
        }
        let dispatch = proposed.aim == Aim::Decide && receipt.outcome == Outcome::Allow;
        let reference =
            proposed.reference.as_ref().map(|id| tokenizer.token(&[id.as_str().as_bytes()]));
        Ok(Step::Decided(Box::new(self.conclude(call, draft, reference, dispatch)?)))
    }

    /// Decides again on fresh state and, if the receipt still holds, spends it.
    pub(crate) fn commit(
        &mut self,
        call: &Prepared,
        receipt: &str,
        verifiers: &dyn Verifiers,
    ) -> Result<Answer, Error> {
        // Before anything can fail, so that the report is never lost.
        self.note_reports(call)?;
        if call.request.circumstances.input_trusted == Some(false) {
            self.distrust_proposal(receipt)?;
        }
        let (sequence, earlier) = self.payload(receipt)?;
        let mut task = self.task(&earlier.receipt.context.task, &earlier.action.actor)?;
        let mut action = self.action_of(call);
        let distrusted = action.circumstances.input_trusted.filter(|trusted| !trusted);
        action.circumstances = earlier.action.circumstances;
        self.note_manifest(call, &mut action)?;
        let known = &mut action.circumstances;
        known.input_trusted = distrusted.or(known.input_trusted);
        known.actor_fingerprints.extend(call.fingerprint);
        if known.verdicts.iter().any(|received| received.signer.is_none()) {
            // A verdict from the gate's own call holds only while both parties are as they were.
            let picked = first_verifier(&earlier.receipt);
            let now = picked.and_then(|picked| verifiers.fingerprints(picked, &action.actor));
            let unchanged = |received: &ReceivedVerdict| {
                now.is_some_and(|(verifier, _)| verifier == received.verdict.fingerprint)
            };
            known.verdicts.retain(|received| received.signer.is_some() || unchanged(received));
            known.actor_fingerprints.extend(now.and_then(|(_, actor)| actor));
        }

        // A commit may name what the proposal left out, which adds a window. It replaces none.
        let (principal, session) = self.party_of(call);
        // A session belongs to its principal, so neither may be added to the other afterwards.
        let in_person = earlier
            .receipt
            .approval
            .as_ref()
            .is_some_and(|approved| approved.basis == ApprovalBasis::PerAction);
        let (now, then) = ((&principal, &session), (&known.principal, &known.session));
        let other_party = match (now, then) {
            // A person approved it for no session, and another needs its own approval.
            ((_, session), (_, None)) if session.is_some() && in_person => true,
            (_, (None, None)) => false,
            ((principal, None), (proposed, _)) => principal.is_some() && principal != proposed,
            ((principal, session), (proposed, earlier)) => {
                principal != proposed || (earlier.is_some() && session != earlier)
            }
        };
        // Asking for a new task does not hide what the gate said in it.
        let latest =
            self.store.pending_task(self.pending_key(&action, &earlier.party), self.now)?;
        task.setbacks += latest.filter(|it| it.id != task.id).map_or(0, |it| it.setbacks);
        let known = &mut action.circumstances;
        let prior = Prior {
            context: earlier.receipt.context_digest,
            allowed: earlier.receipt.outcome == Outcome::Allow,
            expires: earlier.receipt.expires,
            consumed: earlier.dispatched || self.store.is_consumed(sequence)?,
            other_party,
            outdated: task.setbacks != earlier.situation.task.setbacks,
        };
        known.committed_for = principal.filter(|_| known.principal.is_none());
        let session = known.session.clone().or(session);
        let draft = self.draft(call, action, session.as_deref(), task, Some(prior))?;
        let dispatch = draft.receipt.outcome == Outcome::Allow;
        if dispatch {
            self.store.consume(sequence)?;
        }
        self.conclude(call, draft, earlier.reference, dispatch)
    }

    /// A stored receipt, for as long as its payload is kept.
    pub(crate) fn receipt(&self, id: &str) -> Result<Answer, Error> {
        let (_, Payload { receipt, .. }) = self.payload(id)?;
        let ticket = ticket_of(&receipt);
        // Only the first answer may cause a call.
        let (report_effect, untrusted_result, reason) = Default::default();
        let id = id.to_owned();
        Ok(Answer { dispatch: false, id, ticket, report_effect, untrusted_result, reason, receipt })
    }

    /// The tokens of the principal and the session that a call names.
    pub(crate) fn party_of(&self, call: &Prepared) -> (Option<String>, Option<String>) {
        let whose = call.principal.as_ref().unwrap_or(&call.request.actor).as_str();
        (
            call.principal.as_ref().map(|_| self.tokenizer.party(whose, None)),
            call.session.as_ref().map(|own| self.tokenizer.party(whose, Some(own.as_str()))),
        )
    }

    /// The token of an action's session, or else its principal, or else its actor.
    pub(crate) fn party(&self, action: &Action) -> String {
        let known = &action.circumstances;
        let named = known.session.clone().or_else(|| known.principal.clone());
        named.unwrap_or_else(|| self.tokenizer.party(action.actor.as_str(), None))
    }

    /// Stores what follows from the proxy's reports of its actor and its input, which hold
    /// whatever comes of the call.
    pub(crate) fn note_reports(&mut self, call: &Prepared) -> Result<(), Error> {
        let known = &call.request.circumstances;
        if known.input_trusted == Some(false) {
            self.distrust(
                &call.request.actor,
                self.party_of(call).1.as_deref(),
                known.stated_input,
            )?;
        }
        let (actor, Some(seen)) = (&call.request.actor, call.fingerprint) else { return Ok(()) };
        self.learn_all(self.policy.on_fingerprint(actor, seen, self.knowledge, self.now))
    }

    fn task_number(&self, id: &str) -> Result<i64, Error> {
        let number = || id.strip_prefix(self.gate_id)?.strip_prefix('-')?.parse().ok();
        number().ok_or(Error::NotFound("task"))
    }

    pub(crate) fn task(&self, id: &str, actor: &Name) -> Result<Task, Error> {
        self.store.task(self.task_number(id)?, actor)?.ok_or(Error::NotFound("task"))
    }

    pub(crate) fn pending_key(&self, action: &Action, party: &str) -> Key {
        self.tokenizer.key(&[&action.digest.bytes(), party.as_bytes()])
    }

    /// Leaving the task out, or naming another, is no way to a new retry budget.
    fn task_for(&self, action: &Action, proposed: &Proposed) -> Result<Task, Error> {
        if proposed.aim == Aim::Shadow {
            let id = "shadow".to_owned();
            return Ok(Task::open(id, &action.actor, &action.tool, self.policy, self.now));
        }
        let open =
            self.store.pending_task(self.pending_key(action, &self.party(action)), self.now)?;
        let open = open.filter(|task| !proposed.new_task && task.pin == self.policy.pin());
        match (open, &proposed.task) {
            (Some(open), Some(named)) if open.id != *named => {
                Err(Error::Conflict("the same action is open in another task"))
            }
            (Some(open), _) => Ok(open),
            (None, Some(named)) => {
                let task = self.task(named, &action.actor)?;
                let whose = task.terms.as_ref().and_then(|terms| terms.principal.as_deref());
                match whose.is_none_or(|whose| Some(whose) == action.principal()) {
                    true => Ok(task),
                    false => Err(Error::Conflict("the task is another principal's")),
                }
            }
            (None, None) => {
                let id = format!("{}-{}", self.gate_id, self.store.next_task_number()?);
                Ok(Task::open(id, &action.actor, &action.tool, self.policy, self.now))
            }
        }
    }

    fn draft(
        &mut self,
        call: &Prepared,
        mut action: Action,
        session: Option<&str>,
        task: Task,
        prior: Option<Prior>,
    ) -> Result<Draft<'a>, Error> {
        action.circumstances.protected = self.protected;
        self.settle_trust(&mut action, session)?;
        self.recall_verdicts(&mut action, call.identity)?;
        let case = self.policy.rules().case_for(&action.actor, &action.tool);
        let budget_spent = case.map(|case| self.demote(case)).transpose()?.unwrap_or(0);
        let role = self.policy.rules().review_for(case).role.as_ref();
        let (open_reviews, under_review) =
            self.store.review_load(role, &task.id, self.policy.pin(), self.now)?;
        let totals = self.totals(&action, session)?;
        let situation = Situation {
            window_total: totals.across_sessions(),
            session_total: totals.in_session(),
            window_estimated_until: totals.estimated_until,
            refusals: self.refusals_charged(&action)?,
            unanswered: self.is_unanswered(&action, call.identity)?,
            clock_behind: self.clock_behind,
            first_definition: self.first_definition(&action)?,
            effect_unknown: action.external_effect && self.is_unknown(&action)?,
            budget_spent,
            open_reviews,
            under_review,
            prior,
            task,
        };
        let state = State { policy: self.policy, knowledge: self.knowledge, situation: &situation };
        let receipt = decide_on(&action, state, self.now);
        Ok(Draft { action, session: session.map(str::to_owned), totals, situation, receipt })
    }

    /// Writes a decision and what follows from it.
    fn conclude(
        &mut self,
        call: &Prepared,
        Draft { action, session, totals, situation, receipt }: Draft,
        reference: Option<String>,
        dispatched: bool,
    ) -> Result<Answer, Error> {
        let (party, arguments) = (self.party(&action), self.minimized(call, &action));
        let payload =
            Payload { dispatched, party, reference, arguments, action, situation, receipt };
        let (id, ticket) = match payload.action.circumstances.shadow {
            true => {
                let id = self.trace_shadow(&payload)?;
                // Enforcement would have added nothing for a call that it blocked.
                if payload.receipt.outcome != Outcome::Block {
                    self.add_to_totals(&totals, payload.action.amount)?;
                }
                (id, None)
            }
            false => self.enforce(call, &payload, &totals)?,
        };
        let Payload { action, receipt, .. } = payload;
        self.keep_input(call, &action, &receipt, &id)?;
        // The gate's own call of a verifier sees the actor too.
        let changed = Code::RevalidationRequired;
        if receipt.findings.iter().any(|f| f.code == changed && f.target == action.actor.as_str()) {
            for seen in &action.circumstances.actor_fingerprints {
                self.learn_all(self.policy.on_fingerprint(
                    &action.actor,
                    *seen,
                    self.knowledge,
                    self.now,
                ))?;
            }
        }
        let tool = self.policy.rules().tools.get(&action.tool);
        let untrusted_result = tool.is_none_or(|tool| tool.untrusted_results);
        let is_called =
            dispatched || (action.circumstances.shadow && receipt.outcome != Outcome::Block);
        if untrusted_result && is_called {
            self.distrust(&action.actor, session.as_deref(), None)?;
        }
        Ok(Answer {
            dispatch: dispatched,
            id,
            ticket,
            report_effect: dispatched && action.external_effect,
            untrusted_result,
            reason: call.reason.clone().filter(|_| tool.is_some_and(|tool| tool.show_reason)),
            receipt,
        })
    }

    /// Writes the trace, the task and the review and, for a dispatch, all that the action uses up.
    /// Gives the receipt's id and the ticket.
    fn enforce(
        &mut self,
        call: &Prepared,
        payload: &Payload,
        totals: &Totals,
    ) -> Result<(String, Option<String>), Error> {
        let Payload { dispatched, party, action, situation, receipt, .. } = payload;
        let (id, ticket) = (self.trace_decision(payload)?, self.update_review(call, payload)?);
        let (number, mut task) = (self.task_number(&situation.task.id)?, situation.task.clone());
        task.setbacks += u64::from(situation.prior.is_none() && receipt.outcome != Outcome::Allow);
        self.store.save_task(number, &action.actor, &task.after(receipt, *dispatched))?;
        self.store.set_pending(self.pending_key(action, party), (!dispatched).then_some(number))?;
        if *dispatched {
            self.add_to_totals(totals, action.amount)?;
            self.open_effect(action, receipt)?;
            self.spend(action, receipt)?;
        }
        if *dispatched && situation.unanswered {
            self.note_answered(call.identity)?;
        }
        if *dispatched && receipt.escalated_by.is_some() {
            self.refund_abstention(action, call.identity)?;
        }
        Ok((id, ticket))
    }

    /// Passes are many and short-lived, so they have a table. Other grants are knowledge for ever.
    fn spend(&mut self, action: &Action, receipt: &Receipt) -> Result<(), Error> {
        // A spare pass for this action must not pay for it again.
        for pass in action.circumstances.verdicts.iter().filter_map(|said| said.pass.as_ref()) {
            self.store.spend_pass(pass.id)?;
        }
        for &grant in &receipt.spends {
            self.weighty = true;
            if !self.store.spend_pass(grant)? {
                let amount = action.amount.unwrap_or_default();
                self.learn(Change::Spent { approval: grant, amount }, None)?;
            }
        }
        Ok(())
    }
}
