//! One run: ask what the journal lacks, then put the replies beside the labels.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use laas_evalset::{Dataset, Query, Table, column};
use laas_evidence::Digest;
use serde::Serialize;

use crate::adapter::Reply;
use crate::cases::{Case, EXPECTED};
use crate::results::{self, Rows};
use crate::{Adapter, CaseFile, Journal, RunError, Stamp, Task};

/// The run stops after this many errors with no answer at all, or eight times as many in a row.
const ERRORS_TO_STOP: u64 = 25;

const UNMARKABLE: &str = "the answer is not the expected one, but may be it in another form";

/// Someone to ask.
#[derive(Clone)]
pub struct Party {
    /// How to reach it.
    pub adapter: Adapter,
    /// What its replies are filed under, so that a changed party is asked again.
    pub fingerprint: Digest,
}

/// Is told how many replies have come, and how many are being asked for. It can stop the run.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) -> ControlFlow<()> + Sync);

/// What a run did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// Replies needed: cases times repeats, for each party.
    pub total: u64,
    /// Those that the journal already had.
    pub reused: u64,
    /// Those asked for now.
    pub asked: u64,
    /// Those that are still errors, or were never reached.
    pub errors: u64,
    /// The same by cause.
    pub causes: BTreeMap<String, u64>,
    /// Whether it gave up before asking everything.
    pub stopped_early: bool,
    /// Tokens that the endpoints reported for what was asked now.
    pub prompt_tokens: u64,
    /// The same for their replies.
    pub completion_tokens: u64,
}

/// Cases, and who is to be asked about them.
pub struct Run<'a> {
    /// The cases.
    pub cases: &'a CaseFile,
    /// The verifier.
    pub verifier: &'a Party,
    /// With an actor, both attempt each case by themselves, and no verdict is asked for.
    pub actor: Option<&'a Party>,
    /// The `verifier_id` to write.
    pub verifier_id: Option<&'a str>,
    /// How many times each case is asked.
    pub repeats: u32,
}

/// What has happened so far, shared by the threads that deliver replies.
struct State<'a> {
    journal: &'a mut Journal,
    summary: Summary,
    answered: u64,
    errors_in_a_row: u64,
    fault: Option<RunError>,
}

impl Run<'_> {
    fn task(&self) -> Task {
        if self.actor.is_some() { Task::Answer } else { Task::Judge }
    }

    /// Each party in each epoch. The side keeps two parties with equal settings apart.
    fn rounds(&self) -> impl Iterator<Item = (usize, &Party, u32)> {
        let parties = [Some(self.verifier), self.actor].into_iter().flatten().enumerate();
        parties.flat_map(|(side, party)| (1..=self.repeats).map(move |epoch| (side, party, epoch)))
    }

    fn key(&self, (side, party, epoch): (usize, &Party, u32), case: &Case) -> Digest {
        let (id, input, actor) =
            (&case.question.action_id, &case.question.input, case.columns.get(column::ACTOR_ID));
        Digest::of(format!(
            "{side} {} {epoch} {:?} {actor:?} {id} {input}",
            party.fingerprint,
            self.task()
        ))
    }

    /// Refuses now, before anything is sent, what the scan or an adapter would refuse later.
    pub fn check(&self, journal: &Journal) -> Result<Summary, RunError> {
        for case in &self.cases.cases {
            let mut parties = [Some(self.verifier), self.actor].into_iter().flatten();
            if let Some(why) =
                parties.find_map(|party| party.adapter.obstacle(self.task(), &case.question))
            {
                return Err(self.cases.refuse(case.row, why));
            }
            if self.actor.is_some()
                && case.columns.get(EXPECTED).is_none_or(|expected| expected.trim().is_empty())
            {
                return Err(self.cases.refuse(case.row, "it has no `expected` answer"));
            }
        }
        let mut rows = Rows::default();
        for case in &self.cases.cases {
            let unknown = [(column::VERDICT, "")]
                .into_iter()
                .chain(self.actor.map(|_| (column::GROUND_TRUTH, "")));
            rows.push(
                case.columns
                    .iter()
                    .map(|(name, value)| (name.as_str(), value.as_str()))
                    .chain(unknown),
            );
        }
        let batch = rows.batch().map_err(RunError::io(Path::new(&self.cases.name)))?;
        let names = batch.schema().fields().iter().map(|field| field.name().clone()).collect();
        let numbers: Vec<_> = self.cases.cases.iter().map(|case| case.row).collect();
        let table = Table::new(self.cases.name.clone(), Digest::of([]), names, vec![batch]);
        let table =
            table.with_row_numbers(move |at| numbers.get(at as usize).copied().unwrap_or_default());
        Dataset::new(vec![Box::new(table)], None)?.count(&Query::default())?;

        let mut summary = Summary::default();
        for (round, case) in
            self.rounds().flat_map(|round| self.cases.cases.iter().map(move |case| (round, case)))
        {
            summary.total += 1;
            summary.reused += u64::from(
                journal.get(self.key(round, case)).is_some_and(|(_, reply)| reply.said.is_ok()),
            );
        }
        Ok(summary)
    }

    /// Asks for every reply that is missing or was an error. One that was given is never asked for again.
    pub fn ask(&self, journal: &mut Journal, progress: Progress) -> Result<Summary, RunError> {
        let summary = self.check(journal)?;
        let wanted = summary.total - summary.reused;
        let state =
            Mutex::new(State { journal, summary, answered: 0, errors_in_a_row: 0, fault: None });
        let lock = || state.lock().unwrap_or_else(PoisonError::into_inner);

        for round @ (_, party, _) in self.rounds() {
            let mut open: Vec<_> =
                self.cases.cases.iter().map(|case| (self.key(round, case), case)).collect();
            let guard = lock();
            open.retain(|(key, _)| {
                guard.journal.get(*key).is_none_or(|(_, reply)| reply.said.is_err())
            });
            // Cases that always fail must not keep the others from ever being reached.
            open.sort_by_cached_key(|(key, _)| guard.journal.get(*key).map(|(at, _)| *at));
            drop(guard);

            let pace = party.adapter.pace();
            let deliver = |at: usize, reply: Reply| {
                let Some((key, case)) = open.get(at) else { return };
                let mut state = lock();
                if !state.take(*key, self.readable(case, reply)) {
                    pace.stop();
                }
                if progress(state.summary.asked, wanted).is_break() {
                    state.fault.get_or_insert(RunError::Interrupted);
                    pace.stop();
                }
            };
            let questions: Vec<_> = open.iter().map(|(_, case)| &case.question).collect();
            if !questions.is_empty() {
                party.adapter.ask(self.task(), &questions, &pace, &deliver)?;
            }
            if pace.stopped() {
                break;
            }
        }

        let State { journal, mut summary, fault, .. } =
            state.into_inner().unwrap_or_else(PoisonError::into_inner);
        fault.map_or_else(|| journal.sync(), Err)?;
        summary.stopped_early = summary.asked < wanted;
        for (round, case) in
            self.rounds().flat_map(|round| self.cases.cases.iter().map(move |case| (round, case)))
        {
            let said = journal
                .get(self.key(round, case))
                .map(|(_, reply)| reply.said.as_ref().map_err(String::as_str));
            if let Err(why) = said.unwrap_or(Err("the run stopped before it was asked")) {
                summary.errors += 1;
                *summary.causes.entry(why.to_owned()).or_default() += 1;
            }
        }
        Ok(summary)
    }

    /// An answer that cannot be marked is an error, so that it is reported and asked for again.
    fn readable(&self, case: &Case, reply: Reply) -> Reply {
        let expected = case.columns.get(EXPECTED).filter(|_| self.actor.is_some());
        match reply.said.as_ref().ok().zip(expected) {
            Some((answer, expected)) if self.cases.marker.is_right(answer, expected).is_none() => {
                Reply { said: Err(UNMARKABLE.into()), ..reply }
            }
            _ => reply,
        }
    }

    /// The eval set as Parquet. `fingerprints` of the verifier and the actor make a stamp.
    pub fn results(
        &self,
        journal: &Journal,
        fingerprints: Option<[Digest; 2]>,
    ) -> Result<Vec<u8>, RunError> {
        let (mut rows, mut ran_at) = (Rows::default(), Timestamp::now());
        for (epoch, case) in (1..=self.repeats)
            .flat_map(|epoch| self.cases.cases.iter().map(move |case| (epoch, case)))
        {
            let mut reply = |side, party| {
                let (at, reply) = journal.get(self.key((side, party, epoch), case))?;
                let said = reply.said.as_deref().ok()?;
                ran_at = ran_at.min(*at);
                Some((said, reply.score))
            };
            let (given, score) = reply(0, self.verifier).unzip();
            let truth = |answer: Option<&str>| match answer
                .zip(case.columns.get(EXPECTED))
                .and_then(|(a, e)| self.cases.marker.is_right(a, e))
            {
                Some(true) => "correct",
                Some(false) => "wrong",
                None => "",
            };
            let mut produced = match self.actor {
                None => vec![(column::VERDICT, given.unwrap_or("error"))],
                Some(actor) => vec![
                    (column::VERIFIER_TRUTH, truth(given)),
                    (column::GROUND_TRUTH, truth(reply(1, actor).unzip().0)),
                ],
            };
            let (epoch, score) = (
                (self.repeats > 1).then(|| epoch.to_string()),
                score.flatten().map(|score| score.to_string()),
            );
            let optional = [
                (column::EPOCH, epoch.as_deref()),
                (column::SCORE, score.as_deref()),
                (column::VERIFIER_ID, self.verifier_id),
            ];
            produced.extend(optional.into_iter().filter_map(|(name, value)| Some((name, value?))));
            let kept = case.columns.iter().map(|(name, value)| (name.as_str(), value.as_str()));
            rows.push(kept.filter(|(name, _)| *name != EXPECTED).chain(produced));
        }
        let stamp = fingerprints.map(|[verifier, actor]| Stamp { verifier, actor, ran_at });
        rows.batch()
            .and_then(|batch| results::parquet(&batch, stamp))
            .map_err(RunError::io(Path::new(&self.cases.name)))
    }
}

impl State<'_> {
    /// Saves a reply, and says whether to go on.
    fn take(&mut self, key: Digest, reply: Reply) -> bool {
        let [prompt, completion] = reply.tokens.unwrap_or_default();
        self.summary.asked += 1;
        self.summary.prompt_tokens = self.summary.prompt_tokens.saturating_add(prompt);
        self.summary.completion_tokens = self.summary.completion_tokens.saturating_add(completion);
        self.answered += u64::from(reply.said.is_ok());
        self.errors_in_a_row = if reply.said.is_ok() { 0 } else { self.errors_in_a_row + 1 };
        self.fault = self.fault.take().or(self.journal.record(key, reply).err());
        self.fault.is_none()
            && self.errors_in_a_row < ERRORS_TO_STOP * if self.answered == 0 { 1 } else { 8 }
    }
}
