//! Runs a stack or a scorecard from its members' adapters, asking each only while it matters.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use laas_counts::{Answer, Output, Scorecard};
use serde::{Deserialize, Serialize};

use super::single::Single;
use crate::RunError;
use crate::call::{Deliver, Question, Questions, Reply, Task, UNREADABLE};
use crate::pace::Pace;
use crate::replies::Raw;

/// Members are asked about this many cases in turn. A run that is killed loses no more replies.
const BATCH: usize = 1000;

/// A card, and an adapter for each of its members in the same order.
pub(super) struct Panel<'a> {
    pub card: &'a Scorecard,
    pub members: &'a [Single],
}

/// What is kept of a case: the verdict, and what each member that was asked said.
#[derive(Serialize, Deserialize)]
struct Minutes {
    verdict: Result<String, String>,
    /// The same in words, for a reviewer.
    reason: String,
    members: BTreeMap<String, Reply>,
}

/// A case that has no verdict yet.
struct Open {
    turn: usize,
    question: Question,
    replies: Vec<Reply>,
}

impl Panel<'_> {
    /// The case's verdict, unless it takes another member.
    fn settle(&self, Open { question, replies, .. }: &Open) -> Option<Raw> {
        let output = |reply: &Reply| {
            let answer = reply.said.as_ref().ok().and_then(|said| Answer::from_label(said));
            Output { answer: answer.unwrap_or(Answer::Missing), score: reply.score }
        };
        let answer = self
            .card
            .decide(question.stratum.as_deref(), &Vec::from_iter(replies.iter().map(output)))?;
        let asked = || self.card.ids().into_iter().zip(replies.iter().cloned());
        let verdict = match asked().next_back().filter(|_| answer == Answer::Missing) {
            Some((id, Reply { said: Err(why), .. })) => Err(format!("`{id}`: {why}")),
            Some((id, _)) => Err(format!("`{id}` gave no score")),
            None if answer == Answer::Missing => {
                Err("its stratum is missing, or is not on the scorecard".to_owned())
            }
            None => Ok(answer.label().to_owned()),
        };
        let said = asked()
            .map(|(id, reply)| format!("{id}: {}", reply.said.as_deref().unwrap_or("no verdict")));
        let reason = Vec::from_iter(said).join(", ");
        let minutes =
            serde_json::to_string(&Minutes { verdict, reason, members: asked().collect() });
        Some(minutes.map_or_else(|cause| Raw::failure(cause.to_string()), Raw::Line))
    }

    pub fn ask(
        &self,
        task: Task,
        questions: &Questions,
        pace: &Arc<Pace>,
        deliver: Deliver,
    ) -> Result<(), RunError> {
        if task == Task::Answer {
            let fix = "run each member by itself, and give their results as `data`";
            return Err(RunError::setting("a stack or a scorecard cannot attempt a case", fix));
        }
        let keep_open = |case: Open| match self.settle(&case) {
            Some(raw) => {
                deliver(case.turn, raw);
                None
            }
            None => Some(case),
        };
        // Each member has its own rate, and is held to the first model that its endpoint names.
        let members = self.members.iter().map(|it| (it.pace(), Mutex::new(None), it));
        let members: Vec<_> = members.collect();
        for first in (0..questions.count).step_by(BATCH).take_while(|_| !pace.stopped()) {
            let fetch =
                |turn| Some(Open { turn, question: (questions.fetch)(turn)?, replies: Vec::new() });
            let mut open = Vec::from_iter(
                (first..questions.count.min(first + BATCH)).map_while(fetch).filter_map(keep_open),
            );
            for ((own_pace, model, member), points) in members.iter().zip(&self.card.members) {
                if open.is_empty() || pace.stopped() {
                    break;
                }
                let asked: Arc<[_]> = open.iter().map(|case| case.question.clone()).collect();
                let left = Mutex::new(BTreeMap::new());
                let take = |at: usize, raw: Raw| {
                    let Some(Open { turn, question, replies }) = open.get(at) else { return };
                    let mut left = left.lock().unwrap_or_else(PoisonError::into_inner);
                    if let Raw::Again(_) = raw {
                        // A case that was still open has had no reply delivered.
                        let was_open = left.remove(&at).is_some();
                        was_open.then(|| deliver(*turn, Raw::failure(UNREADABLE)));
                        return deliver(*turn, raw);
                    }
                    let mut model = model.lock().unwrap_or_else(PoisonError::into_inner);
                    let reply = member.read_for(points, task, &raw, &question.input);
                    let reply = reply.given_by(model.as_deref());
                    *model = model.take().or(reply.model.clone().filter(|_| reply.said.is_ok()));
                    let case = Open {
                        turn: *turn,
                        question: question.clone(),
                        replies: [&replies[..], &[reply]].concat(),
                    };
                    left.extend(keep_open(case).map(|case| (at, case)));
                    if pace.stopped() {
                        own_pace.stop();
                    }
                };
                let own = Questions {
                    count: asked.len(),
                    fetch: Arc::new(move |at| asked.get(at).cloned()),
                };
                member.ask(task, &own, own_pace, &take)?;
                open = left
                    .into_inner()
                    .unwrap_or_else(PoisonError::into_inner)
                    .into_values()
                    .collect();
            }
        }
        Ok(())
    }
}

/// The verdict in what [`Panel::ask`] delivered, with all its members' tokens.
pub(super) fn read(raw: &Raw) -> Reply {
    if let Raw::Again(_) = raw {
        return Reply::contradicted();
    }
    let minutes = raw.text().and_then(|text| serde_json::from_str(text).ok());
    let read = |Minutes { verdict, members, .. }| (verdict, members);
    let (verdict, members) = minutes.map_or((Err(UNREADABLE.into()), BTreeMap::new()), read);
    let add = |[a, b]: [u64; 2], [c, d]: [u64; 2]| [a.saturating_add(c), b.saturating_add(d)];
    let tokens = members.values().filter_map(|reply| reply.tokens).reduce(add);
    let stands = verdict.is_err() && members.values().any(|reply| reply.stands);
    let answered = members.into_iter().filter(|(_, reply)| reply.said.is_ok());
    let member_models = answered.filter_map(|(id, reply)| Some((id, reply.model?))).collect();
    Reply { said: verdict, stands, score: None, tokens, model: None, member_models }
}
