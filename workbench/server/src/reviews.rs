//! The escalation queue.

use laas_evidence::{Digest, Name};
use laas_gate::live::rules::Case;
use laas_gate::live::{Outcome, Receipt, Situation};
use serde_json::Value;

use crate::api::{Blocked, Ticket};
use crate::effects::MAX_LISTED;
use crate::trace::{Entry, Event, receipt_id};
use crate::{Error, Session};

/// The ticket that a decision waits on.
pub(crate) fn ticket_of(receipt: &Receipt) -> Option<String> {
    (receipt.outcome == Outcome::Escalate)
        .then(|| receipt.context_digest.hex().chars().take(32).collect())
}

impl Session<'_> {
    fn role(&self, case: Option<&Case>) -> String {
        self.policy.rules().review_for(case).role.as_ref().map(Name::to_string).unwrap_or_default()
    }

    /// How many reviews a role has open for other tasks, and the context of this task's.
    pub(crate) fn review_load(
        &self,
        case: Option<&Case>,
        task: &str,
    ) -> Result<(u64, Option<Digest>), Error> {
        let query = "SELECT count(*) FILTER (WHERE role = ?1 AND task != ?2), max(context) FILTER (WHERE task = ?2)
            FROM reviews WHERE expires > ?3 AND pin = ?4";
        let row = self
            .store
            .rows::<(i64, Option<[u8; 32]>)>(
                query,
                (self.role(case), task, self.micros(), self.policy.pin().bytes()),
            )?
            .pop();
        let (others, own) = row.unwrap_or_default();
        Ok((others.unsigned_abs(), own.map(Digest::from)))
    }

    /// Opens the review that a decision waits for, and closes one that it has left behind.
    pub(crate) fn update_review(
        &self,
        receipt: &Receipt,
        situation: &Situation,
        arguments: &Value,
    ) -> Result<Option<String>, Error> {
        let (context, ticket) = (&receipt.context, ticket_of(receipt));
        let same = situation.under_review == Some(receipt.context_digest);
        if situation.under_review.is_some() && (!same || receipt.outcome == Outcome::Allow) {
            self.store.run("DELETE FROM reviews WHERE task = ?", [&context.task])?;
        }
        if let Some(id) = ticket.clone().filter(|_| !same) {
            let case = self.policy.rules().case_for(&context.actor, &context.tool);
            let review = self.policy.rules().review_for(case);
            let (role, expires) = (review.role.clone(), review.ttl.after(self.now));
            let opened = Ticket {
                id,
                role,
                expires,
                arguments: arguments.clone(),
                receipt: receipt.clone(),
            };
            let row = (
                &context.task,
                receipt.context_digest.bytes(),
                self.policy.pin().bytes(),
                self.role(case),
                expires.as_microsecond(),
                serde_json::to_string(&opened)?,
            );
            self.store.run("INSERT OR REPLACE INTO reviews VALUES (?, ?, ?, ?, ?, ?)", row)?;
        }
        Ok(ticket)
    }

    pub(crate) fn close_review(&self, context: Digest) -> Result<(), Error> {
        self.store.run("DELETE FROM reviews WHERE context = ?", [context.bytes()]).map(drop)
    }

    /// The open reviews, the soonest to close first.
    pub fn queue(&self) -> Result<Vec<Ticket>, Error> {
        self.store.json(
            "SELECT ticket FROM reviews WHERE expires > ? AND pin = ? ORDER BY expires, rowid",
            (self.micros(), self.policy.pin().bytes()),
        )
    }

    /// The latest blocked actions, the newest first.
    pub fn blocked(&self) -> Result<Vec<Blocked>, Error> {
        let query = "SELECT hash, entry FROM trace INDEXED BY blocked WHERE stratum = 5 ORDER BY sequence DESC LIMIT ?";
        let mut blocked = Vec::new();
        for (hash, text) in self.store.rows::<([u8; 32], String)>(query, [MAX_LISTED])? {
            let Entry { sequence, timestamp, actor_id, event, .. } = serde_json::from_str(&text)?;
            let Event::Decision(decided) = event else { continue };
            let (receipt, ct) = (receipt_id(sequence, hash.into()), decided.effective_ct);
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
