//! What actions leave behind: tasks, reviews, verdicts, windows and effects.

use jiff::Timestamp;
use laas_evidence::{Digest, Name};
use laas_gate::live::{Amount, Question, ReceivedVerdict, Task, Terms};

use super::Store;
use super::row::{micros, time};
use crate::Error;
use crate::api::Ticket;
use crate::tokenizer::Key;

/// An action that is about to be dispatched.
pub(crate) struct NewEffect<'a> {
    pub sequence: u64,
    /// The keys of its exact digest, its call and its effect.
    pub keys: [Key; 3],
    pub parts: &'a [Key],
    pub case: Option<&'a Name>,
    pub at: Timestamp,
    pub deadline: Timestamp,
}

/// A dispatched action, as it stands.
pub(crate) struct EffectRow {
    pub action: Key,
    pub case: Option<String>,
    pub deadline: Timestamp,
    /// `None` while it is unknown.
    pub succeeded: Option<bool>,
    pub reported: bool,
    pub harmful: bool,
}

impl Store {
    pub fn next_task_number(&self) -> Result<u64, Error> {
        Ok(self.use_task_number(0)? + 1)
    }

    pub fn task(&self, number: i64, actor: &Name) -> Result<Option<Task>, Error> {
        let query = "SELECT task FROM tasks WHERE number = ? AND actor = ?";
        Ok(self.json(query, (number, actor.as_str()))?.pop())
    }

    /// The open task of an uncommitted action.
    pub fn pending_task(&self, action: Key, now: Timestamp) -> Result<Option<Task>, Error> {
        if self.are_unused(&[action]) {
            return Ok(None);
        }
        let query = "SELECT tasks.task FROM pending JOIN tasks ON number = pending.task
            WHERE action = ? AND deadline > ?";
        let task = self.json(query, (action, micros(now)))?.pop();
        self.cache.borrow_mut().not_pending = Some(action).filter(|_| task.is_none());
        Ok(task)
    }

    pub fn save_task(&self, number: i64, actor: &Name, task: &Task) -> Result<(), Error> {
        let row = (number, actor.as_str(), micros(task.deadline), serde_json::to_string(task)?);
        if self.use_task_number(number.unsigned_abs())? < number.unsigned_abs() {
            return self.insert("INSERT INTO tasks VALUES (?, ?, ?, ?)", row);
        }
        self.write(
            "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4) ON CONFLICT (number) DO UPDATE SET task = ?4",
            row,
        )
    }

    /// With no task, the action is pending no more.
    pub fn set_pending(&self, action: Key, task: Option<i64>) -> Result<(), Error> {
        let not_pending = self.cache.borrow_mut().not_pending.take() == Some(action);
        match task {
            Some(task) => {
                self.note_used(&[action]);
                let upsert = "INSERT INTO pending VALUES (?1, ?2) ON CONFLICT (action) DO UPDATE SET task = ?2";
                self.write(upsert, (action, task))
            }
            None if not_pending || self.are_unused(&[action]) => Ok(()),
            None => self.write("DELETE FROM pending WHERE action = ?", [action]),
        }
    }

    pub fn is_consumed(&self, receipt: u64) -> Result<bool, Error> {
        Ok(self.count("SELECT count(*) FROM consumed WHERE sequence = ?", [receipt as i64])? > 0)
    }

    pub fn consume(&self, receipt: u64) -> Result<(), Error> {
        self.write("INSERT INTO consumed VALUES (?)", [receipt as i64])
    }

    /// How many reviews a role has open for other tasks, and the context of this task's.
    pub fn review_load(
        &self,
        role: Option<&Name>,
        task: &str,
        pin: Digest,
        now: Timestamp,
    ) -> Result<(u64, Option<Digest>), Error> {
        let role = role.map_or("", Name::as_str);
        self.with_open_reviews(pin, now, |open| {
            let others = open.iter().filter(|(other, (its, _))| its == role && *other != task);
            (others.count() as u64, open.get(task).map(|(_, context)| *context))
        })
    }

    pub fn open_review(&self, ticket: &Ticket, asked: &Question, pin: Digest) -> Result<(), Error> {
        let (task, context) = (&asked.context.task, ticket.receipt.context_digest.bytes());
        let (role, expires) =
            (ticket.role.as_ref().map_or("", Name::as_str), micros(ticket.expires));
        let effect = asked.keys.map(|keys| keys.effect.bytes());
        self.close_review(task)?;
        if let Some((under, at, open)) = &mut self.cache.borrow_mut().reviews
            && (*under == pin && micros(*at) < expires)
        {
            open.insert(task.clone(), (role.to_owned(), context.into()));
        }
        let row =
            (task, context, pin.bytes(), role, expires, serde_json::to_string(ticket)?, effect);
        self.write("INSERT INTO reviews VALUES (?, ?, ?, ?, ?, ?, ?)", row)?;
        let row = (&ticket.id, context, expires, serde_json::to_string(asked)?);
        let upsert = "INSERT INTO questions VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT (ticket) DO UPDATE SET context = ?2, expires = ?3, question = ?4";
        self.write(upsert, row)
    }

    pub fn close_review(&self, task: &str) -> Result<(), Error> {
        if let Some((.., open)) = &mut self.cache.borrow_mut().reviews {
            open.remove(task);
        }
        self.erase("DELETE FROM reviews WHERE task = ?", [task]).map(drop)
    }

    /// Closes the review of every action with this effect.
    pub fn close_reviews_of(&self, effect: Digest) -> Result<(), Error> {
        self.cache.borrow_mut().reviews = None;
        self.erase("DELETE FROM reviews WHERE effect = ?", [effect.bytes()]).map(drop)
    }

    /// A ticket's context, what it asked, and whether its review is open.
    pub fn question(
        &self,
        ticket: &str,
        pin: Digest,
        now: Timestamp,
    ) -> Result<Option<(Digest, Question, bool)>, Error> {
        let query = "SELECT context, question, EXISTS (SELECT 1 FROM reviews
            WHERE reviews.context = questions.context AND pin = ?2 AND reviews.expires > ?3)
            FROM questions WHERE ticket = ?1";
        let row =
            self.row::<([u8; 32], String, bool)>(query, (ticket, pin.bytes(), micros(now)))?;
        let Some((context, asked, open)) = row else { return Ok(None) };
        Ok(Some((context.into(), serde_json::from_str(&asked)?, open)))
    }

    /// The open reviews, the soonest to close first.
    pub fn tickets(&self, pin: Digest, now: Timestamp) -> Result<Vec<Ticket>, Error> {
        let query =
            "SELECT ticket FROM reviews WHERE expires > ? AND pin = ? ORDER BY expires, rowid";
        self.json(query, (micros(now), pin.bytes()))
    }

    /// How many reviews are open, and how many effects have no known outcome.
    pub fn backlog(&self, pin: Digest, now: Timestamp) -> Result<(i64, i64), Error> {
        let query = "SELECT (SELECT count(*) FROM reviews WHERE expires > ? AND pin = ?),
            (SELECT count(*) FROM effects INDEXED BY effects_unknown WHERE succeeded IS NULL)";
        Ok(self.row(query, (micros(now), pin.bytes()))?.unwrap_or_default())
    }

    /// What a signed pass is bound to, and whether it is spent.
    pub fn pass(&self, id: Digest) -> Result<Option<(Terms, bool)>, Error> {
        let query = "SELECT terms, spent FROM passes WHERE id = ?";
        let Some((terms, spent)) = self.row::<(String, bool)>(query, [id.bytes()])? else {
            return Ok(None);
        };
        Ok(Some((serde_json::from_str(&terms)?, spent)))
    }

    /// Whether a pass was signed so early that it may have been used before passes were spent.
    pub fn predates_spending(&self, issued: Timestamp) -> Result<bool, Error> {
        Ok(self.count("SELECT count(*) FROM gate WHERE passes_after >= ?", [micros(issued)])? > 0)
    }

    pub fn bind_pass(&self, id: Digest, terms: &Terms, expires: Timestamp) -> Result<(), Error> {
        let upsert = "INSERT INTO passes VALUES (?1, ?2, ?3, FALSE) ON CONFLICT (id) DO UPDATE SET terms = ?3";
        self.write(upsert, (id.bytes(), micros(expires), serde_json::to_string(terms)?))
    }

    /// Says whether the grant was a pass.
    pub fn spend_pass(&self, id: Digest) -> Result<bool, Error> {
        Ok(self.run("UPDATE passes SET spent = TRUE WHERE id = ?", [id.bytes()])? > 0)
    }

    /// The refusals that stand against either of an action's keys.
    pub fn refusals(&self, keys: [Key; 2], now: Timestamp) -> Result<Vec<ReceivedVerdict>, Error> {
        if self.are_unused(&keys) {
            return Ok(Vec::new());
        }
        let [exact, call] = keys;
        let query = "SELECT heard FROM refusals WHERE action = ?1 AND expires > ?3
            UNION ALL SELECT heard FROM refusals WHERE action = ?2 AND expires > ?3";
        self.json(query, (exact, call, micros(now)))
    }

    pub fn add_refusal(&self, action: Key, refusal: &ReceivedVerdict) -> Result<(), Error> {
        self.note_used(&[action]);
        let (verifier, text) = (refusal.verdict.verifier.as_str(), serde_json::to_string(refusal)?);
        let row = (action, verifier, micros(refusal.expires), text);
        let upsert = "INSERT INTO refusals VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT (action, verifier) DO UPDATE SET expires = ?3, heard = ?4";
        self.write(upsert, row)
    }

    /// Keeps what a refusal needs that names only a call's exact digest: the key of all its
    /// spellings, its budget and its claim class.
    pub fn note_proposal(
        &self,
        action: Key,
        (call, budget, class): (Key, Key, &Name),
        until: Timestamp,
    ) -> Result<(), Error> {
        let upsert = "INSERT INTO proposals VALUES (?1, ?2, ?3, ?4, ?5)
                      ON CONFLICT (action, budget) DO UPDATE SET expires = ?5";
        self.write(upsert, (action, budget, call, class.as_str(), micros(until)))
    }

    pub fn proposals_of(&self, action: Key) -> Result<Vec<(Key, Key, String)>, Error> {
        self.rows("SELECT call, budget, class FROM proposals WHERE action = ?", [action])
    }

    /// When a call was put to a verifier whose answer has not been stored.
    pub fn asked_at(&self, call: Key) -> Result<Option<Timestamp>, Error> {
        Ok(self.value("SELECT at FROM asked WHERE call = ?", [call])?.map(time))
    }

    /// With no time, it has been answered.
    pub fn set_asked(&self, call: Key, at: Option<Timestamp>) -> Result<(), Error> {
        match at {
            Some(at) => self.write("INSERT INTO asked VALUES (?, ?)", (call, micros(at))),
            None => self.write("DELETE FROM asked WHERE call = ?", [call]),
        }
    }

    pub fn charge_refusal(&self, budget: Key, call: Key, now: Timestamp) -> Result<(), Error> {
        let insert = "INSERT INTO refused_calls VALUES (?1, ?2, ?3)
            ON CONFLICT (budget, call) DO UPDATE SET at = ?3";
        self.write(insert, (budget, call, micros(now)))
    }

    /// It counts no further than `most`.
    pub fn refusals_charged(&self, budget: Key, since: Timestamp, most: u32) -> Result<u64, Error> {
        let query = "SELECT count(*) FROM
            (SELECT 1 FROM refused_calls WHERE budget = ? AND at > ? LIMIT ?) AS charged";
        self.count(query, (budget, micros(since), most))
    }

    /// `before` is what the window holds.
    pub fn add_to_window(
        &self,
        (window, before): (Key, Amount),
        amount: Amount,
        sequence: u64,
        until: Timestamp,
    ) -> Result<(), Error> {
        let item = (micros(until), sequence as i64, window, amount.0.to_be_bytes());
        self.insert("INSERT INTO window_items VALUES (?, ?, ?, ?)", item)?;
        self.set_window_total(window, before.plus(amount))
    }

    /// A backlog is left for the next transaction, and meanwhile only keeps totals high.
    pub fn roll_windows(&self, now: Timestamp) -> Result<(), Error> {
        let due = "SELECT expires, sequence, name, amount FROM window_items WHERE expires <= ?
            ORDER BY expires LIMIT 2000";
        for (expires, sequence, window, amount) in
            self.rows::<(i64, i64, Key, Key)>(due, [micros(now)])?
        {
            let delete = "DELETE FROM window_items WHERE expires = ? AND sequence = ? AND name = ?";
            self.write(delete, (expires, sequence, window))?;
            let left = self.window_total(window)?.0.saturating_sub(u128::from_be_bytes(amount));
            self.set_window_total(window, Amount(left))?;
        }
        Ok(())
    }

    /// Whether anything had an effect before the gate had seen this event of the registry. A read
    /// leaves no effect, so with `reads` any action that was allowed counts.
    pub fn dispatched_before(&self, event: u64, reads: bool) -> Result<bool, Error> {
        let query = match reads {
            true => "SELECT entry FROM trace WHERE stratum < 5 ORDER BY sequence LIMIT 1",
            false => "SELECT entry FROM trace WHERE sequence = (SELECT min(sequence) FROM effects)",
        };
        let first = self.json::<serde_json::Value>(query, ())?.pop();
        let seen = first.map(|entry| entry.get("registry_size").and_then(|size| size.as_u64()));
        Ok(seen.is_some_and(|size| size.unwrap_or(0) < event))
    }

    pub fn open_effect(&self, new: &NewEffect) -> Result<(), Error> {
        let NewEffect { sequence, keys: [action, call, effect], parts, case, at, deadline } = *new;
        self.note_used(&[call, effect]);
        self.add_parts(sequence, parts)?;
        self.cache.borrow_mut().not_due.retain(|_, by| micros(*by) < micros(deadline));

        let insert =
            "INSERT INTO effects (sequence, action, call, effect, case_id, at, deadline, due)
                      VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        let (case, at, deadline) = (case.map(Name::as_str), micros(at), micros(deadline));
        self.insert(insert, (sequence as i64, action, call, effect, case, at, deadline, deadline))
    }

    fn add_parts(&self, sequence: u64, parts: &[Key]) -> Result<(), Error> {
        self.note_used(parts);
        let insert = "INSERT INTO effect_parts VALUES (?, ?) ON CONFLICT DO NOTHING";
        parts.iter().try_for_each(|part| self.write(insert, (part, sequence as i64)))
    }

    /// For an effect that was settled, and is unknown again.
    pub fn reopen_effect(&self, sequence: u64, parts: &[Key]) -> Result<(), Error> {
        self.cache.borrow_mut().unused.clear();
        self.add_parts(sequence, parts)?;
        self.write(
            "UPDATE effects SET call = coalesce(call, action) WHERE sequence = ?",
            [sequence as i64],
        )
    }

    /// Whether a call with either key has no known outcome.
    pub fn is_in_flight(&self, [exact, call]: [Key; 2]) -> Result<bool, Error> {
        if self.are_unused(&[exact, call]) {
            return Ok(false);
        }
        let query = "SELECT 1 FROM effects WHERE call = ?1 AND succeeded IS NULL
            UNION ALL SELECT 1 FROM effects WHERE call = ?2 AND succeeded IS NULL LIMIT 1";
        Ok(self.value::<i64>(query, (exact, call))?.is_some())
    }

    /// Whether such an effect, or part of one, has no known outcome and was due by this time. One
    /// that was reported unknown is due at once.
    pub fn is_unknown_by(&self, effect: Key, time: Timestamp) -> Result<bool, Error> {
        if self.are_unused(&[effect]) || self.cache.borrow().not_due.get(&effect) == Some(&time) {
            return Ok(false);
        }
        let query = "SELECT 1 FROM effects WHERE effect = ?1 AND due <= ?2 AND succeeded IS NULL
            UNION ALL SELECT 1 FROM effect_parts CROSS JOIN effects
            WHERE part = ?1 AND effects.sequence = effect_parts.sequence AND due <= ?2 LIMIT 1";
        let unknown = self.value::<i64>(query, (effect, micros(time)))?.is_some();
        self.cache.borrow_mut().not_due.extend((!unknown).then_some((effect, time)));
        Ok(unknown)
    }

    /// The effects with this part that have no known outcome, and whether each was due by this time.
    pub fn unknown_with(&self, part: Key, time: Timestamp) -> Result<Vec<(u64, bool)>, Error> {
        if self.are_unused(&[part]) {
            return Ok(Vec::new());
        }
        let query = "SELECT effects.sequence, due <= ?2 FROM effect_parts CROSS JOIN effects
            WHERE part = ?1 AND effects.sequence = effect_parts.sequence";
        let rows = self.rows::<(i64, bool)>(query, (part, micros(time)))?.into_iter();
        Ok(rows.map(|(sequence, is_due)| (sequence.unsigned_abs(), is_due)).collect())
    }

    pub fn effect(&self, sequence: u64) -> Result<Option<EffectRow>, Error> {
        let query = "SELECT action, case_id, deadline, succeeded, reported, harmful FROM effects WHERE sequence = ?";
        let row = self.row::<(_, _, i64, _, _, _)>(query, [sequence as i64])?;
        Ok(row.map(|(action, case, deadline, succeeded, reported, harmful)| EffectRow {
            action,
            case,
            deadline: time(deadline),
            succeeded,
            reported,
            harmful,
        }))
    }

    pub fn settle_effect(
        &self,
        sequence: u64,
        succeeded: Option<bool>,
        harmful: bool,
    ) -> Result<(), Error> {
        self.cache.borrow_mut().not_due.clear();
        if succeeded.is_some() {
            self.write("DELETE FROM effect_parts WHERE sequence = ?", [sequence as i64])?;
        }
        let update = "UPDATE effects SET succeeded = ?, reported = TRUE, due = 0, harmful = ? WHERE sequence = ?";
        self.write(update, (succeeded, harmful, sequence as i64))
    }

    /// A case's effects since a time that are harmful, and all that are unknown past their deadline.
    pub fn costly_effects(
        &self,
        case: &Name,
        since: Timestamp,
        now: Timestamp,
    ) -> Result<u64, Error> {
        let query = "SELECT count(*) FROM effects INDEXED BY effects_costly
            WHERE case_id IS NOT NULL AND (harmful OR succeeded IS NULL)
            AND case_id = ? AND ((harmful AND at > ?) OR (succeeded IS NULL AND deadline <= ?))";
        self.count(query, (case.as_str(), micros(since), micros(now)))
    }

    /// The oldest effects with no known outcome: each one's entry, its hash, its time, and whether
    /// it is too late for its proxy to report.
    pub fn unknown_effects(
        &self,
        now: Timestamp,
        most: i64,
    ) -> Result<Vec<(u64, Digest, Timestamp, bool)>, Error> {
        let query = "SELECT sequence, hash, effects.at, reported OR deadline <= ?
            FROM effects INDEXED BY effects_unknown JOIN trace USING (sequence)
            WHERE succeeded IS NULL ORDER BY sequence LIMIT ?";
        let rows = self.rows::<(i64, [u8; 32], i64, bool)>(query, [micros(now), most])?.into_iter();
        Ok(rows
            .map(|(at, hash, when, late)| (at.unsigned_abs(), hash.into(), time(when), late))
            .collect())
    }
}
