//! One run: ask what the journal lacks, then put the replies beside the labels.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use laas_counts::{Exchange, RunSummary as Summary};
use laas_evalset::{BATCH_ROWS, Dataset, INPUT_DIGEST, Query, Table, column};
use laas_evidence::Digest;

use crate::adapter::footprint::Footprint;
use crate::call::{Question, Questions, Reply};
use crate::cases::{Case, EXPECTED};
use crate::journal::{Entry, Finished, Key};
use crate::pace::Pace;
use crate::replies::{Raw, SavedReply};
use crate::results::{ResultsWriter, Rows};
use crate::{Adapter, Asked, CaseFile, Journal, Models, Prices, RunError, Stamp, Task};

/// The run stops after this many errors with no answer at all, or eight times as many in a row.
const ERRORS_TO_STOP: u64 = 25;
/// How many replies that gave nothing are shown.
const SHOWN: usize = 3;
const UNMARKABLE: &str = "the answer is not the expected one, but may be it in another form";
const UNASKED: &str = "the run stopped before it was asked";

/// Someone to ask.
#[derive(Clone)]
pub struct Party {
    /// How to reach it.
    pub adapter: Adapter,
    /// What its verdicts are filed under, so that a changed party is asked again.
    pub fingerprint: Digest,
    /// The same without [`READING`](crate::READING). Its raw replies are filed under this.
    pub asking_fingerprint: Digest,
}

/// Is told how many replies have come, and how many are being asked for. It can stop the run.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) -> ControlFlow<()> + Sync);

/// Cases, and who is to be asked about them.
pub struct Run<'a> {
    cases: &'a CaseFile,
    /// Where they are, and any others that go with them.
    case_files: Vec<PathBuf>,
    task: Task,
    /// The verifier's, and then the actor's.
    rounds: Vec<Round<'a>>,
    repeats: u32,
}

/// One party's turn at every case.
struct Round<'a> {
    party: &'a Party,
    /// 0 for the verifier and 1 for the actor. It keeps two parties with equal settings apart.
    side: usize,
    epoch: u32,
    /// For each case, where the journal has its reply.
    keys: Vec<Key>,
    /// By the digest of an input that names files, the state in which a program would find them.
    files: BTreeMap<String, Digest>,
}

impl Round<'_> {
    fn digest(&self, fingerprint: Digest, task: Task, case: &Case) -> Digest {
        let (Self { side, epoch, .. }, actor) = (self, case.columns.get(column::ACTOR_ID));
        let (id, input) = (&case.question.action_id, &case.question.input);
        let stratum =
            self.party.adapter.strata_column().map(|name| format!(" {:?}", case.columns.get(name)));
        let stratum = stratum.unwrap_or_default();
        let files = case.columns.get(INPUT_DIGEST).and_then(|it| self.files.get(it));
        let files = files.map(Digest::to_string).unwrap_or_default();
        Digest::of(format!(
            "{side} {fingerprint} {epoch} {task:?} {actor:?} {id} {input}{stratum}{files}"
        ))
    }
}

/// What has happened so far, shared by the threads that deliver replies.
struct State<'a> {
    journal: &'a mut Journal,
    summary: Summary,
    /// The models that the party now being asked has named so far.
    models: Models,
    answered: u64,
    errors_in_a_row: u64,
    fault: Option<RunError>,
}

impl<'a> Run<'a> {
    /// With an actor, both attempt each case by themselves, and no verdict is asked for.
    ///
    /// Refuses now, before anything is sent, what the scan or an adapter would refuse later.
    pub fn new(
        cases: &'a CaseFile,
        verifier: &'a Party,
        actor: Option<&'a Party>,
        repeats: u32,
    ) -> Result<Self, RunError> {
        let task = if actor.is_some() { Task::Answer } else { Task::Judge };
        let parties: Vec<_> = [verifier].into_iter().chain(actor).collect();
        let rounds = parties.iter().enumerate().flat_map(|(side, &party)| {
            (1..=repeats).map(move |epoch| Round {
                party,
                side,
                epoch,
                keys: Vec::new(),
                files: BTreeMap::new(),
            })
        });
        let mut rounds: Vec<_> = rounds.collect();
        if let Some(name) =
            verifier.adapter.strata_column().filter(|name| !cases.columns.contains(*name))
        {
            return Err(RunError::setting(
                format!("the cases have no `{name}`"),
                "the scorecard needs it beside `input`",
            ));
        }
        let scanned = column::ALL.into_iter().filter(|name| cases.columns.contains(*name));
        let unknown = [column::VERDICT].into_iter().chain(actor.map(|_| column::GROUND_TRUTH));
        let (mut rows, mut batches) = (Rows::new(scanned.chain(unknown.clone())), Vec::new());
        let mut known = BTreeMap::new();
        for at in 0..cases.rows.len() {
            let case = cases.store.get(at)?;
            for Party { adapter, .. } in parties.iter().filter(|party| party.adapter.is_chat()) {
                adapter.prompt(task, &case.question).map_err(|why| cases.refuse(at, why))?;
            }
            if actor.is_some() && case.columns.get(EXPECTED).is_none_or(|it| it.trim().is_empty()) {
                return Err(cases.refuse(at, "it has no `expected` answer"));
            }
            for round in &mut rounds {
                let programs = round.party.adapter.footprints();
                let named = Vec::from_iter(
                    programs.flat_map(|it| it.named_by(&case.question.input, &mut known)),
                );
                let input = case.columns.get(INPUT_DIGEST).filter(|_| !named.is_empty());
                round.files.extend(input.map(|it| (it.clone(), Digest::of_json(&named))));
                round.keys.push(round.digest(round.party.fingerprint, task, &case).into());
            }
            let is_known = |name: &str| !unknown.clone().any(|it| it == name);
            rows.push(|name| case.columns.get(name).filter(|_| is_known(name)).map(String::as_str));
            if rows.count == BATCH_ROWS || at + 1 == cases.rows.len() {
                batches.push(rows.batch().map_err(RunError::io(Path::new(&cases.name)))?);
            }
        }
        let numbers = Arc::clone(&cases.rows);
        let table = Table::new(cases.name.clone(), Digest::of([]), rows.names(), batches)
            .with_row_numbers(move |at| numbers.get(at as usize).copied().unwrap_or_default());
        Dataset::new(vec![Box::new(table)], None)?
            .count(&Query { reading: laas_evalset::Reading::Pool, ..Query::default() })?;
        Ok(Self { cases, case_files: vec![cases.name.clone().into()], task, rounds, repeats })
    }

    /// Says that these files hold cases or results too, so that an edit to one changes no program.
    #[must_use]
    pub fn beside(mut self, files: impl Iterator<Item = PathBuf>) -> Self {
        self.case_files.extend(files);
        self
    }

    fn programs(&self) -> impl Iterator<Item = &Footprint> {
        let parties = self.rounds.iter().filter(|round| round.epoch == 1);
        parties.flat_map(|round| round.party.adapter.footprints())
    }

    fn summary(&self) -> Summary {
        let total = (self.rounds.len() * self.cases.rows.len()) as u64;
        let covered = BTreeSet::from_iter(self.programs().flat_map(Footprint::listed));
        Summary { total, covered: covered.into_iter().collect(), ..Summary::default() }
    }

    /// Refuses to ask fewer times than before, which would leave verdicts out.
    fn check_repeats(&self, journal: &Journal) -> Result<(), RunError> {
        let Some(first) = self.rounds.first().filter(|_| !journal.is_empty()) else {
            return Ok(());
        };
        let (next, party) = (
            Round {
                epoch: self.repeats + 1,
                keys: Vec::new(),
                files: first.files.clone(),
                ..*first
            },
            first.party,
        );
        for at in 0..self.cases.rows.len() {
            let case = self.cases.store.get(at)?;
            let [key, request] = [party.fingerprint, party.asking_fingerprint]
                .map(|it| next.digest(it, self.task, &case));
            if journal.has(key, request) {
                let fault = "these cases have been asked more times, and the results would leave verdicts out";
                return Err(RunError::setting(fault, "give `--repeats` as before, or `--renew`"));
            }
        }
        Ok(())
    }

    /// Sets every saved reply aside if anything that a program could have read has changed, and names
    /// that. Asking for only some again would be in the hope of a better verdict.
    fn set_aside_stale(&self, journal: &mut Journal) -> Result<Option<String>, RunError> {
        let cases = Vec::from_iter(self.case_files.iter().map(PathBuf::as_path));
        let now = self.programs().flat_map(|it| it.surroundings(&cases)).collect();
        let change = self.programs().find_map(|it| it.change(journal.surroundings(), &now));
        let change = change.filter(|_| !journal.is_empty()).cloned();
        if change.is_some() {
            journal.renew()?;
        }
        journal.keep_surroundings(now).map(|()| change)
    }

    fn as_finished(&self) -> Finished {
        let all = |of: fn(&Party) -> Digest| {
            Digest::of_json(&Vec::from_iter(self.rounds.iter().map(|it| of(it.party))))
        };
        Finished { asking: all(|it| it.asking_fingerprint), reading: all(|it| it.fingerprint) }
    }

    /// Sets a program's finished run aside, unless only the way of reading it is new. This is for a
    /// program with no plan: nobody has said what it depends on, so nothing shows that it is unchanged.
    pub fn set_aside_finished(&self, journal: &mut Journal) -> Result<(), RunError> {
        let now = self.as_finished();
        let is_repeated = |then: Finished| then == now || then.asking != now.asking;
        match self.programs().next().and(journal.finished()).is_some_and(is_repeated) {
            true => journal.renew(),
            false => Ok(()),
        }
    }

    fn note_written(&self, journal: &mut Journal) -> Result<(), RunError> {
        let mut began = journal.surroundings().clone();
        self.programs().for_each(|it| it.leave_out_written(&mut began));
        journal.keep_surroundings(began)
    }

    /// Counts the replies that are needed, and those of them that need not be asked for.
    pub fn check(&self, journal: &mut Journal) -> Result<Summary, RunError> {
        let mut summary = Summary { changed: self.set_aside_stale(journal)?, ..self.summary() };
        self.check_repeats(journal)?;
        for round in &self.rounds {
            for (at, &key) in round.keys.iter().enumerate() {
                summary.reused += u64::from(match journal.get(key) {
                    Some(entry) => entry.is_final(),
                    None => self.kept(journal, round, at)?.is_some(),
                });
            }
        }
        Ok(summary)
    }

    /// A case's reply from when replies were read in another way.
    fn kept(
        &self,
        journal: &Journal,
        round: &Round,
        at: usize,
    ) -> Result<Option<(Case, Timestamp, Raw)>, RunError> {
        if !journal.holds_raw_replies() {
            return Ok(None);
        }
        let case = self.cases.store.get(at)?;
        let raw = journal.raw(round.digest(round.party.asking_fingerprint, self.task, &case));
        Ok(raw.map(|(time, raw)| (case, time, raw)))
    }

    /// A party's entries that hold a verdict or an answer.
    fn given<'j>(&self, journal: &'j Journal, side: usize) -> impl Iterator<Item = &'j Entry> {
        let keys = self.rounds.iter().filter(move |it| it.side == side).flat_map(|it| &it.keys);
        keys.filter_map(|&key| journal.get(key)).filter(|entry| entry.outcome.said.is_ok())
    }

    /// The model that a party's saved replies name, and those of its members. Replies that were saved
    /// in different runs may disagree.
    fn models(&self, journal: &Journal, side: usize) -> Result<Models, RunError> {
        let mut named = BTreeMap::new();
        for Entry { outcome, .. } in self.given(journal, side) {
            let members = outcome.member_models.iter().map(|(id, model)| (Some(id), model));
            for (id, model) in members.chain(outcome.model.iter().map(|model| (None, model))) {
                if let Some(other) = named.insert(id, model).filter(|other| *other != model) {
                    let fault = format!("the saved replies come from both `{other}` and `{model}`");
                    return Err(RunError::setting(
                        fault,
                        "get them all again from one, with `--renew`",
                    ));
                }
            }
        }
        let own = named.remove(&None).cloned();
        let of_members =
            named.into_iter().filter_map(|(id, model)| Some((id?.clone(), model.clone())));
        Ok(Models { own, of_members: of_members.collect() })
    }

    /// Asks for every reply that is missing. One that was given is never asked for again, even if it
    /// could not be read.
    pub fn ask(&self, journal: &mut Journal, progress: Progress) -> Result<Summary, RunError> {
        let summary = self.check(journal)?;
        let wanted = summary.total - summary.reused;
        let mut state = State {
            journal,
            summary,
            models: Models::default(),
            answered: 0,
            errors_in_a_row: 0,
            fault: None,
        };
        for round in &self.rounds {
            if round.epoch == 1 {
                state.models = self.models(state.journal, round.side)?;
            }
            let (open, pace) = (self.settle_kept(round, &mut state)?, round.party.adapter.pace());
            let shared = Mutex::new(&mut state);
            self.put(round, open, &pace, &|_, case, raw| {
                let mut state = shared.lock().unwrap_or_else(PoisonError::into_inner);
                let saved = case.and_then(|case| self.save(round, &case, raw, &mut state));
                let stopped = progress(state.summary.asked, wanted).is_break();
                let fault = saved.err().or(stopped.then_some(RunError::Interrupted));
                state.fault = state.fault.take().or(fault);
                let patience = ERRORS_TO_STOP * if state.answered == 0 { 1 } else { 8 };
                if state.fault.is_some() || state.errors_in_a_row >= patience {
                    pace.stop();
                }
            })?;
            if pace.stopped() {
                break;
            }
        }

        let State { journal, mut summary, fault, .. } = state;
        self.note_written(journal)?;
        fault.map_or_else(|| journal.sync(), Err)?;
        self.programs().try_for_each(Footprint::check_unchanged)?;
        summary.stopped_early = summary.asked < wanted;
        summary.model = self.models(journal, 0)?.own.filter(|model| !model.is_empty());
        summary.replies = Some(journal.replies_path().to_owned()).filter(|path| path.exists());
        for &key in self.rounds.iter().flat_map(|round| &round.keys) {
            summary.standing += u64::from(journal.get(key).is_some_and(|it| it.outcome.stands));
            match journal.get(key).map(|entry| &entry.outcome.said) {
                Some(Ok(_)) => {}
                Some(Err(why)) => count_error(&mut summary, why),
                None => count_error(&mut summary, UNASKED),
            }
        }
        if summary.errors == summary.standing && self.programs().next().is_some() {
            journal.finish(self.as_finished())?;
        }
        Ok(summary)
    }

    /// Reads the replies that were kept, and gives the cases that are left to ask.
    fn settle_kept(&self, round: &Round, state: &mut State) -> Result<Vec<usize>, RunError> {
        let (mut open, mut failed) = (Vec::new(), Vec::new());
        for (at, &key) in round.keys.iter().enumerate() {
            if let Some(entry) = state.journal.get(key) {
                failed.extend((!entry.is_final()).then_some((entry.at, at)));
            } else if let Some((case, time, raw)) = self.kept(state.journal, round, at)? {
                let reply = state.note(&case, &raw, self.read(round, &case, &raw));
                let key = round.digest(round.party.fingerprint, self.task, &case);
                state.journal.reread(key, time, reply)?;
            } else {
                open.push(at);
            }
        }
        // Cases that always fail must not keep the others from ever being reached.
        failed.sort_unstable();
        open.extend(failed.into_iter().map(|(_, at)| at));
        Ok(open)
    }

    /// Puts these cases to a round's party.
    fn put(
        &self,
        round: &Round,
        cases: Vec<usize>,
        pace: &Arc<Pace>,
        take: &(dyn Fn(usize, Result<Case, RunError>, Raw) + Sync),
    ) -> Result<(), RunError> {
        if cases.is_empty() {
            return Ok(());
        }
        let (count, store) = (cases.len(), Arc::clone(&self.cases.store));
        let case =
            Arc::new(move |turn: usize| store.get(cases.get(turn).copied().unwrap_or(usize::MAX)));
        let (source, stopper) = (Arc::clone(&case), Arc::clone(pace));
        let strata = round.party.adapter.strata_column().map(str::to_owned);
        let fetch = Arc::new(move |turn| {
            let Case { question, mut columns } =
                source(turn).inspect_err(|_| stopper.stop()).ok()?;
            Some(Question {
                stratum: strata.as_ref().and_then(|name| columns.remove(name)),
                ..question
            })
        });
        let deliver = |turn, raw| take(turn, case(turn), raw);
        round.party.adapter.ask(self.task, &Questions { count, fetch }, pace, &deliver)
    }

    /// An answer that cannot be marked is an error, so that it is reported and asked for again.
    fn read(&self, round: &Round, case: &Case, raw: &Raw) -> Reply {
        let reply = round.party.adapter.read(self.task, raw, &case.question.input);
        let expected = case.columns.get(EXPECTED).filter(|_| self.task == Task::Answer);
        match reply.said.as_ref().ok().zip(expected) {
            Some((answer, expected)) if self.cases.marker.is_right(answer, expected).is_none() => {
                Reply { said: Err(UNMARKABLE.into()), ..reply }
            }
            _ => reply,
        }
    }

    fn save(
        &self,
        round: &Round,
        case: &Case,
        raw: Raw,
        state: &mut State,
    ) -> Result<(), RunError> {
        let Party { adapter, fingerprint, asking_fingerprint } = round.party;
        // A run that is killed does not get to do this at its end.
        if state.summary.asked.is_power_of_two() {
            self.note_written(state.journal)?;
        }
        let reply = state.note(case, &raw, self.read(round, case, &raw));
        if !matches!(raw, Raw::Again(_)) {
            count_asked(&mut state.summary, reply.tokens, adapter.prices);
        }
        state.errors_in_a_row = if reply.said.is_ok() { 0 } else { state.errors_in_a_row + 1 };
        let can_be_reread = reply.said.is_ok() || reply.stands || matches!(raw, Raw::Completion(_));
        let kept = SavedReply {
            action_id: case.question.action_id.clone(),
            party: if round.side == 0 { "verifier" } else { "actor" }.to_owned(),
            epoch: round.epoch,
            read: reply.said.clone().ok(),
            reason: reply.said.clone().err(),
            request: can_be_reread.then(|| round.digest(*asking_fingerprint, self.task, case)),
            raw,
        };
        state.journal.record(round.digest(*fingerprint, self.task, case), reply, &kept)
    }

    /// Asks each party the first few cases, and saves nothing.
    pub fn trial(&self, cases: usize) -> Result<Summary, RunError> {
        let mut summary = self.summary();
        for round in self.rounds.iter().filter(|round| round.epoch == 1) {
            let (adapter, came) = (&round.party.adapter, Mutex::new(BTreeMap::new()));
            let first = (0..cases.min(round.keys.len())).collect();
            self.put(round, first, &adapter.pace(), &|turn, case, raw| {
                came.lock().unwrap_or_else(PoisonError::into_inner).insert(turn, (case, raw));
            })?;
            adapter.footprints().try_for_each(Footprint::check_unchanged)?;
            for (case, raw) in
                came.into_inner().unwrap_or_else(PoisonError::into_inner).into_values()
            {
                let case = case?;
                let reply = self.read(round, &case, &raw);
                count_asked(&mut summary, reply.tokens, adapter.prices);
                if let Err(why) = &reply.said {
                    count_error(&mut summary, why);
                }
                summary.model = summary.model.or(reply.model.clone().filter(|it| !it.is_empty()));
                let prompt = adapter.prompt(self.task, &case.question).ok();
                summary.shown.push(Exchange { prompt, ..exchange(&case, &raw, &reply) });
            }
        }
        Ok(summary)
    }

    /// The eval set as Parquet. Its stamp says who was `asked`.
    pub fn results(
        &self,
        journal: &Journal,
        verifier_id: Option<&str>,
        asked: Asked,
    ) -> Result<Vec<u8>, RunError> {
        let unwritable = || RunError::io(Path::new(&self.cases.name));
        let times = self.given(journal, 0).chain(self.given(journal, 1)).map(|entry| entry.at);
        let (ran_at, models) = (times.fold(Timestamp::now(), Ord::min), self.models(journal, 0)?);
        let keys = self.rounds.iter().filter(|it| it.side == 0).flat_map(|it| &it.keys);
        let swapped_to =
            keys.filter_map(|&key| journal.get(key)).find_map(|it| it.outcome.other_model(&models));
        let stamp = Stamp {
            asked,
            ran_at,
            model: models.own,
            member_models: models.of_members,
            actor_model: self.models(journal, 1)?.own.filter(|model| !model.is_empty()),
            swapped_to,
        };
        let (judging, scored) =
            (self.task == Task::Judge, self.given(journal, 0).any(|it| it.score.is_some()));
        let produced = [
            (column::VERDICT, judging),
            (column::VERIFIER_TRUTH, !judging),
            (column::GROUND_TRUTH, !judging),
            (column::EPOCH, self.repeats > 1),
            (column::SCORE, scored),
            (column::VERIFIER_ID, verifier_id.is_some()),
        ];
        let produced = produced.into_iter().filter_map(|(name, wanted)| wanted.then_some(name));
        let copied = self.cases.columns.iter().map(String::as_str).filter(|name| *name != EXPECTED);
        let mut writer =
            ResultsWriter::new(Rows::new(copied.chain(produced)), &stamp).map_err(unwritable())?;

        let (verifiers, actors) = self.rounds.split_at(self.repeats as usize);
        for (repeat, round) in verifiers.iter().enumerate() {
            let epoch = round.epoch.to_string();
            for at in 0..round.keys.len() {
                let case = self.cases.store.get(at)?;
                let entry = |round: &Round| journal.get(*round.keys.get(at)?);
                let said = |round: &Round| entry(round)?.outcome.said.as_deref().ok();
                let truth = |round: &Round| {
                    let right =
                        self.cases.marker.is_right(said(round)?, case.columns.get(EXPECTED)?)?;
                    Some(if right { "correct" } else { "wrong" })
                };
                let score =
                    said(round).and(entry(round)).and_then(|it| Some(it.score?.to_string()));
                let pushed = writer.push(|name| match name {
                    column::VERDICT => said(round).or(Some("error")),
                    column::VERIFIER_TRUTH => truth(round),
                    column::GROUND_TRUTH if !judging => truth(actors.get(repeat)?),
                    column::EPOCH => Some(&epoch),
                    column::SCORE => score.as_deref(),
                    column::VERIFIER_ID => verifier_id,
                    _ => case.columns.get(name).map(String::as_str),
                });
                pushed.map_err(unwritable())?;
            }
        }
        writer.finish().map_err(unwritable())
    }
}

impl State<'_> {
    /// Holds a reply to the model that came before it, and keeps it for showing if it gave nothing.
    fn note(&mut self, case: &Case, raw: &Raw, reply: Reply) -> Reply {
        let Models { own, of_members } = &mut self.models;
        let reply = reply.given_by(own.as_deref()).given_by_members(of_members);
        if reply.said.is_ok() {
            self.answered += 1;
            of_members.extend(reply.member_models.clone());
            *own = own.take().or_else(|| reply.model.clone());
        } else if raw.text().is_some() && self.summary.shown.len() < SHOWN {
            self.summary.shown.push(exchange(case, raw, &reply));
        }
        reply
    }
}

fn exchange(case: &Case, raw: &Raw, reply: &Reply) -> Exchange {
    Exchange {
        action_id: case.columns.get(column::ACTION_ID).cloned().unwrap_or_default(),
        prompt: None,
        reply: raw.text().map(str::to_owned),
        read: reply.said.clone().ok(),
        score: reply.score,
        reason: reply.said.clone().err(),
    }
}

fn count_asked(summary: &mut Summary, tokens: Option<[u64; 2]>, prices: Option<Prices>) {
    let [prompt, completion] = tokens.unwrap_or_default();
    summary.asked += 1;
    summary.prompt_tokens = summary.prompt_tokens.saturating_add(prompt);
    summary.completion_tokens = summary.completion_tokens.saturating_add(completion);
    if let Some(Prices { input, output }) = prices {
        *summary.cost.get_or_insert(0.0) +=
            (prompt as f64 * input + completion as f64 * output) / 1e6;
    }
}

fn count_error(summary: &mut Summary, why: &str) {
    summary.errors += 1;
    *summary.causes.entry(why.to_owned()).or_default() += 1;
}
