//! Proposals and commits: gathers the situation, decides, and writes what follows.

use jiff::Timestamp;
use laas_evidence::{Digest, Name};
use laas_gate::live::{
    Action, Change, Circumstances, Code, Heard, Next, Outcome, Prior, Receipt, Reliance, Request,
    Signed, Situation, State, Task, decide_on,
};
use serde_json::Value;

use crate::api::{Answer, Commit, Proposal};
use crate::trace::Payload;
use crate::{Caller, CallerRole, Error, Session, Verifiers};

/// Each costs a signature check.
const MAX_VERDICTS: usize = 16;

/// A proposal with its caller's rights checked and its signatures opened.
pub(crate) struct Proposed {
    pub request: Request,
    /// Whether to commit it at once if it is allowed.
    commit: bool,
    task: Option<String>,
    new_task: bool,
    party: [Option<Name>; 2],
    reference: Option<Name>,
}

/// What is traced of a request besides its action.
struct Parties {
    party: String,
    reference: Option<String>,
}

impl Proposed {
    pub fn new(
        caller: &Caller,
        proposal: Proposal,
        commit: bool,
        now: Timestamp,
    ) -> Result<Self, Error> {
        let Proposal { principal, session, component, input, actor_fingerprint, .. } = &proposal;
        let for_proxy = [principal, session, component].iter().any(|field| field.is_some())
            || input.or(*actor_fingerprint).is_some()
            || proposal.input_trusted == Some(true)
            || proposal.new_task
            || commit;
        let actor = match (caller.role, proposal.actor) {
            (CallerRole::Proxy, actor) => {
                actor.ok_or_else(|| Error::Malformed("a proxy must name the `actor`".to_owned()))?
            }
            (CallerRole::Actor, actor)
                if !for_proxy && actor.iter().all(|named| *named == caller.name) =>
            {
                caller.name.clone()
            }
            _ => {
                return Err(Error::Forbidden(
                    "an actor may only propose, as itself, and may not state what a proxy must",
                ));
            }
        };
        if proposal.verdicts.len() > MAX_VERDICTS {
            return Err(Error::Malformed(format!("there are more than {MAX_VERDICTS} verdicts")));
        }
        let verdicts = proposal.verdicts.iter().map(|envelope| {
            let heard = Heard::signed(Signed::open(envelope, now)?);
            heard.ok_or_else(|| {
                Error::Malformed("`verdicts` holds another kind of record".to_owned())
            })
        });
        let circumstances = Circumstances {
            self_reported_ct: proposal.self_reported_ct,
            self_check: proposal.self_check,
            confidence: proposal.confidence,
            input_trusted: proposal.input_trusted,
            input: proposal.input,
            component: proposal.component,
            actor_fingerprints: proposal.actor_fingerprint.into_iter().collect(),
            verdicts: verdicts.collect::<Result<_, _>>()?,
            ..Circumstances::default()
        };
        Ok(Self {
            party: [proposal.principal.or_else(|| Some(actor.clone())), proposal.session],
            request: Request {
                actor,
                tool: proposal.tool,
                arguments: proposal.arguments.into(),
                circumstances,
            },
            commit,
            task: proposal.task,
            new_task: proposal.new_task,
            reference: proposal.reference,
        })
    }
}

impl Session<'_> {
    /// Decides on a proposal. Where `reaches` says that the picked verifier can be called and it
    /// has not been, nothing is written and that verifier comes back.
    pub(crate) fn propose(
        &mut self,
        proposed: &Proposed,
        reaches: impl Fn(&Reliance) -> bool,
    ) -> Result<Result<Answer, Reliance>, Error> {
        let reference = proposed
            .reference
            .as_ref()
            .map(|text| self.tokenizer.token(&[text.as_str().as_bytes()]));
        let parties = Parties { party: self.party(&proposed.party), reference };
        let action = self.read(&proposed.request)?;
        let task = self.task_for(&action, &parties, proposed)?;
        let situation = self.situation(&action, &parties, task, None)?;
        let receipt = self.decide(&action, &situation);
        let worth_asking = receipt.findings.iter().all(|found| {
            found.calls_for != Some(Next::Stop) || found.code == Code::RetryExhausted.name()
        });
        let unasked =
            |picked: &&Reliance| picked.verdict.is_none() && !action.circumstances.provider_error;
        if let Some(picked) = receipt
            .verifier
            .as_ref()
            .filter(unasked)
            .filter(|picked| worth_asking && reaches(picked))
        {
            return Ok(Err(picked.clone()));
        }
        let dispatch = proposed.commit && receipt.outcome == Outcome::Allow;
        self.conclude(&proposed.request.arguments, parties, action, situation, receipt, dispatch)
            .map(Ok)
    }

    /// Decides again on fresh state and, if the receipt still holds, spends it.
    pub fn commit(&mut self, commit: Commit, verifiers: &dyn Verifiers) -> Result<Answer, Error> {
        let (sequence, earlier) = self.payload(&commit.receipt)?;
        let consumed = self
            .store
            .count("SELECT count(*) FROM consumed WHERE sequence = ?", [sequence as i64])?
            > 0;
        let prior = Prior {
            context: earlier.receipt.context_digest,
            allowed: earlier.receipt.outcome == Outcome::Allow,
            expires: earlier.receipt.expires,
            consumed: consumed || earlier.dispatched,
        };
        let task = self.task(&earlier.receipt.context.task, &earlier.action.actor)?;
        let Commit { actor, tool, arguments, input_trusted, principal, session, .. } = commit;
        let mut circumstances = earlier.action.circumstances;
        circumstances.input_trusted =
            input_trusted.filter(|trusted| !trusted).or(circumstances.input_trusted);
        if circumstances.verdicts.iter().any(|heard| heard.signer.is_none()) {
            // A verdict from the gate's own call holds only while both parties are as they were.
            let now =
                earlier.receipt.verifier.and_then(|picked| verifiers.fingerprints(&picked, &actor));
            let unchanged = |heard: &Heard| {
                now.is_some_and(|(verifier, _)| verifier == heard.verdict.fingerprint)
            };
            circumstances.verdicts.retain(|heard| heard.signer.is_some() || unchanged(heard));
            circumstances.actor_fingerprints.extend(now.and_then(|(_, actor)| actor));
        }
        let party = match principal.is_some() || session.is_some() {
            true => self.party(&[principal.or_else(|| Some(actor.clone())), session]),
            false => earlier.party,
        };
        let request = Request { actor, tool, arguments: arguments.into(), circumstances };
        let (action, parties) =
            (self.read(&request)?, Parties { party, reference: earlier.reference });
        let situation = self.situation(&action, &parties, task, Some(prior))?;
        let receipt = self.decide(&action, &situation);
        let dispatch = receipt.outcome == Outcome::Allow;
        if dispatch {
            self.store.run("INSERT INTO consumed VALUES (?)", [sequence as i64])?;
        }
        self.conclude(&request.arguments, parties, action, situation, receipt, dispatch)
    }

    /// A stored receipt, for as long as its payload is kept.
    pub fn receipt(&self, id: &str) -> Result<Answer, Error> {
        let (_, Payload { receipt, .. }) = self.payload(id)?;
        // Only the first answer may cause a call.
        Ok(Answer {
            dispatch: false,
            id: id.to_owned(),
            ticket: crate::reviews::ticket_of(&receipt),
            receipt,
        })
    }

    /// The token of a principal and a session.
    fn party(&self, names: &[Option<Name>; 2]) -> String {
        self.tokenizer
            .token(&names.each_ref().map(|name| name.as_ref().map_or("", Name::as_str).as_bytes()))
    }

    pub(crate) fn action_key(&self, action: Digest) -> [u8; 16] {
        self.tokenizer.key(&[&action.bytes()])
    }

    /// The action of a request, with every refusal that a verifier has given it lately.
    fn read(&self, request: &Request) -> Result<Action, Error> {
        let mut action = request.action(self.policy);
        action.circumstances.protected = self.protected;
        let (key, verdicts) = (self.action_key(action.digest), &mut action.circumstances.verdicts);
        // Anyone can sign anything, and what is left here is stored.
        verdicts.retain(|heard| {
            heard.verdict.action == action.digest && self.policy.is_authentic(heard)
        });
        let known = self.store.json::<Heard>(
            "SELECT heard FROM refusals WHERE action = ? AND expires > ?",
            (key, self.micros()),
        )?;
        let refusals = verdicts.iter().filter(|heard| !heard.verdict.passes());
        for heard in refusals.filter(|heard| self.now < heard.expires && !known.contains(heard)) {
            let expires = self.policy.rules().deadline.after(self.now);
            let kept = serde_json::to_string(&Heard { expires, ..heard.clone() })?;
            let row = (key, heard.verdict.verifier.as_str(), expires.as_microsecond(), kept);
            self.store.run("INSERT OR REPLACE INTO refusals VALUES (?, ?, ?, ?)", row)?;
        }
        verdicts.extend(known);
        Ok(action)
    }

    fn task_number(&self, id: &str) -> Option<i64> {
        id.strip_prefix(self.gate_id)?.strip_prefix('-')?.parse().ok()
    }

    fn task(&self, id: &str, actor: &Name) -> Result<Task, Error> {
        let query = "SELECT task FROM tasks WHERE number = ? AND actor = ?";
        self.store
            .json(query, (self.task_number(id), actor.as_str()))?
            .pop()
            .ok_or(Error::NotFound("task"))
    }

    fn pending_key(&self, action: &Action, parties: &Parties) -> [u8; 16] {
        self.tokenizer.key(&[&action.digest.bytes(), parties.party.as_bytes()])
    }

    /// Leaving the task out, or naming another, is no way to a new retry budget.
    fn task_for(
        &self,
        action: &Action,
        parties: &Parties,
        proposed: &Proposed,
    ) -> Result<Task, Error> {
        let query = "SELECT tasks.task FROM pending JOIN tasks ON number = pending.task WHERE action = ? AND deadline > ?";
        let open = self
            .store
            .json::<Task>(query, (self.pending_key(action, parties), self.micros()))?
            .pop();
        match (
            open.filter(|task| !proposed.new_task && task.pin == self.policy.pin()),
            &proposed.task,
        ) {
            (Some(open), Some(named)) if open.id != *named => {
                return Err(Error::Conflict("the same action is open in another task"));
            }
            (Some(open), _) => return Ok(open),
            (None, Some(named)) => return self.task(named, &action.actor),
            (None, None) => {}
        }
        let number =
            self.store.count("SELECT seq FROM sqlite_sequence WHERE name = 'tasks'", ())? + 1;
        Ok(Task::open(
            format!("{}-{number}", self.gate_id),
            &action.actor,
            &action.tool,
            self.policy,
            self.now,
        ))
    }

    fn situation(
        &mut self,
        action: &Action,
        parties: &Parties,
        task: Task,
        prior: Option<Prior>,
    ) -> Result<Situation, Error> {
        let case = self.policy.rules().case_for(&action.actor, &action.tool);
        let budget_spent = case.map(|case| self.demote(case)).transpose()?.unwrap_or(0);
        let window = self.window_of(action, &parties.party);
        let (open_reviews, under_review) = self.review_load(case, &task.id)?;
        Ok(Situation {
            window_total: window
                .map(|(key, _)| self.window_total(key))
                .transpose()?
                .unwrap_or_default(),
            effect_unknown: action.external_effect && self.is_unknown(action.digest)?,
            budget_spent,
            open_reviews,
            under_review,
            prior,
            task,
        })
    }

    fn decide(&self, action: &Action, situation: &Situation) -> Receipt {
        decide_on(
            action,
            State { policy: self.policy, knowledge: self.knowledge, situation },
            self.now,
        )
    }

    /// Writes the trace and the task and, for a dispatch, all that the action uses up.
    fn conclude(
        &mut self,
        arguments: &Value,
        parties: Parties,
        action: Action,
        situation: Situation,
        receipt: Receipt,
        dispatch: bool,
    ) -> Result<Answer, Error> {
        let pending = self.pending_key(&action, &parties);
        let Parties { party, reference } = parties;
        let kept = self.minimized(arguments, &action);
        let payload = Payload {
            dispatched: dispatch,
            party,
            reference,
            arguments: kept,
            action,
            situation,
            receipt,
        };
        let id = self.trace_decision(&payload)?;
        let Payload { action, situation, receipt, party, .. } = payload;
        let ticket = self.update_review(&receipt, &situation, arguments)?;

        // After a commit, every other receipt of the task is for an earlier epoch.
        let context = (!dispatch).then_some(receipt.context_digest);
        let task = Task {
            retries_left: receipt.retries_left,
            epoch: receipt.context.epoch,
            context,
            ..situation.task
        };
        let row = (
            self.task_number(&task.id),
            action.actor.as_str(),
            task.deadline.as_microsecond(),
            serde_json::to_string(&task)?,
        );
        self.store.run(
            "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET task = ?4",
            row,
        )?;
        match dispatch {
            true => self.store.run("DELETE FROM pending WHERE action = ?", [pending])?,
            false => self.store.run(
                "INSERT OR REPLACE INTO pending VALUES (?, ?)",
                (pending, self.task_number(&task.id)),
            )?,
        };

        if dispatch {
            if let Some(window) = self.window_of(&action, &party) {
                self.add_to_window(window, situation.window_total, action.amount)?;
            }
            if action.external_effect {
                self.open_effect(&receipt)?;
            }
            if let Some(approval) = &receipt.approval {
                self.learn(
                    Change::Spent {
                        approval: approval.id,
                        amount: action.amount.unwrap_or_default(),
                    },
                    None,
                )?;
            }
        }
        Ok(Answer { dispatch, id, ticket, receipt })
    }
}
