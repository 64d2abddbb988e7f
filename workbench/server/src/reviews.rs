//! The escalation queue.

use laas_evidence::Digest;
use laas_gate::live::{Outcome, Question, State};

use crate::api::{Blocked, Review, Ticket};
use crate::effects::MAX_LISTED;
use crate::proposal::Prepared;
use crate::trace::{Entry, Event, Payload, receipt_id, ticket_of};
use crate::{Error, Transaction};

impl Transaction<'_> {
    /// Opens the review that a decision waits for, and closes one that it has left behind.
    pub(crate) fn update_review(
        &self,
        call: &Prepared,
        Payload { action, situation, receipt, .. }: &Payload,
    ) -> Result<Option<String>, Error> {
        let (context, ticket) = (&receipt.context, ticket_of(receipt));
        let same = situation.under_review == Some(receipt.context_digest);
        if situation.under_review.is_some() && (!same || receipt.outcome == Outcome::Allow) {
            self.store.close_review(&context.task)?;
        }
        if let Some(id) = ticket.clone().filter(|_| !same) {
            let rules = self.policy.rules();
            let review = rules.review_for(rules.case_for(&context.actor, &context.tool));
            let opened = Ticket {
                id,
                role: review.role.clone(),
                expires: review.ttl.after(self.now),
                principal: call.principal.clone(),
                session: call.session.clone(),
                arguments: serde_json::value::to_raw_value(&call.request.arguments)?,
                context: call.context.as_ref().map(serde_json::value::to_raw_value).transpose()?,
                reason: call.reason.clone(),
                window_total: (rules.tools.get(&action.tool))
                    .and_then(|tool| tool.effect_class.as_ref().and(action.amount))
                    .map(|amount| situation.window_total.plus(amount)),
                receipt: receipt.clone(),
            };
            let again = situation.task.context == Some(receipt.context_digest);
            let reopened_at = again.then_some(self.now);
            let state = State { policy: self.policy, knowledge: self.knowledge, situation };
            let review = Question {
                context: context.clone(),
                answerers: state.who_may_answer(action, self.now),
                keys: action.keys,
                parts: action.parts.clone(),
                gist: action.gist.clone(),
                reopened_at,
            };
            self.store.open_review(&opened, &review, self.policy.pin())?;
        }
        Ok(ticket)
    }

    /// What an answer to a ticket must say, even if its review has closed.
    pub(crate) fn review(&self, ticket: &str) -> Result<Review, Error> {
        let found = self.store.question(ticket, self.policy.pin(), self.now)?;
        let (context, Question { context: asked, .. }, open) =
            found.ok_or(Error::NotFound("ticket"))?;
        Ok(Review { action: asked.action, context, tool: asked.tool, open })
    }

    /// The latest blocked actions, the newest first.
    pub(crate) fn blocked(&self) -> Result<Vec<Blocked>, Error> {
        let mut blocked = Vec::new();
        for text in self.store.blocked_entries(MAX_LISTED)? {
            let Entry { sequence, timestamp, actor_id, event, .. } = serde_json::from_str(&text)?;
            let Event::Decision(decided) = event else { continue };
            let (receipt, ct) = (receipt_id(sequence, Digest::of(&text)), decided.effective_ct);
            blocked.push(Blocked {
                receipt,
                at: timestamp,
                actor: actor_id,
                tool: decided.tool,
                ct,
                codes: decided.codes,
            });
        }
        Ok(blocked)
    }
}
