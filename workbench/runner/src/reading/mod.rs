//! Reads a verdict or an answer out of a reply, and never guesses.
//!
//! A model may repeat its case, and the case's author may want a pass. So a verdict is taken only
//! from where a reply concludes, and no other may be stated anywhere.

mod fields;
mod logprobs;
mod marks;
mod shape;
mod statement;
mod vocabulary;

use std::collections::BTreeMap;

use fields::{has_error, text_of};
use laas_counts::Answer;
use laas_import::Words;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use vocabulary::{Stated, Vocabulary, plain};

use crate::RunError;
use crate::call::{Reply, Task, UNREADABLE};
use crate::replies::{Completion, Raw, is_normal_end};

const NO_VERDICT: &str =
    "the reply does not end with a plain verdict; a `pattern` can find another form";
const NO_SCORE: &str =
    "the reply does not end with a plain score; a `pattern` can find another form";
const NO_MATCH: &str = "the pattern finds no verdict in the reply";
const NOT_LAST: &str =
    "the reply goes on after the pattern's match; let the pattern take in the rest";
const RUNS_ON: &str =
    "the verdict does not follow a finished sentence, so it may be quoted, negated or one step's";
const QUALIFIED: &str =
    "the pass is not set off from the text after it, which may change its meaning";
const NOT_OWN: &str =
    "the pass may be a step's or a log's; ask for a last line such as `Verdict: pass`";
const NO_JUDGEMENT: &str = "the reply refuses, is still thinking, or runs on into another turn";
const OTHER_MARK: &str = "the reply also gives a mark that fails, or another scale; ask for a last line such as `Final score: 8`";
const OFF_SCALE: &str =
    "the score seems to be on another scale than the threshold; a `pattern` can name the scale";
const UNKNOWN_FIELD: &str = "another field may contradict the verdict, or say that the check did not run; name those that have no bearing with `--other-fields`, or `other_fields` in a plan's `reply`";
const FAILED: Stated = Stated { verdict: Answer::Missing, score: None };
const TWO_VERDICTS: &str = "the reply states more than one verdict";
const ECHOED: &str = "the reply's verdict is also in the case, so it may be an echo";

/// How a plan says that replies are to be read. All of it is in the fingerprint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReplySettings {
    /// A regular expression whose one group holds the verdict or the score.
    pub pattern: Option<String>,
    /// The words that stand for each verdict.
    pub values: BTreeMap<String, Words>,
    /// The reply is a score, and passes if that is at least this.
    pub threshold: Option<f64>,
    /// It passes if the score is at most the threshold.
    pub lower_is_better: bool,
    /// The score is the probability that the model gave to a pass.
    pub logprobs: bool,
    /// Fields of an object that have no bearing on its verdict.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_fields: Vec<String>,
}

/// A checked way to read replies.
#[derive(Clone)]
pub struct Reading {
    settings: ReplySettings,
    pattern: Option<Regex>,
    vocabulary: Vocabulary,
}

impl Reading {
    /// Refuses settings under which a reply could mean two things.
    pub fn new(settings: &ReplySettings) -> Result<Self, RunError> {
        let mut words = BTreeMap::new();
        for (label, values) in &settings.values {
            let verdict = Answer::from_label(label).ok_or_else(|| {
                RunError::setting(
                    format!("`{label}` is not a verdict"),
                    "use pass, fail or abstain",
                )
            })?;
            for word in values.iter().map(plain) {
                if word.is_empty()
                    || words.insert(word.clone(), verdict).is_some_and(|it| it != verdict)
                {
                    let fault = format!("the value `{word}` is empty, or stands for two verdicts");
                    return Err(RunError::setting(fault, "list each word once"));
                }
            }
        }
        for verdict in Answer::ALL {
            words.entry(verdict.label().to_owned()).or_insert(verdict);
        }
        let fix = "write a regular expression with one group, such as 'Rating: (\\d+)'";
        let pattern = settings.pattern.as_deref().map(Regex::new).transpose();
        let pattern =
            pattern.map_err(|cause| RunError::setting(format!("`pattern`: {cause}"), fix))?;
        let ReplySettings { threshold, lower_is_better, logprobs, values, .. } = settings;
        let faults = [
            (
                pattern.as_ref().is_some_and(|it| it.captures_len() != 2),
                "`pattern` does not have one group",
                fix,
            ),
            (
                threshold.is_some_and(|it| !it.is_finite()),
                "`threshold` is not a number",
                "write one",
            ),
            (
                *lower_is_better && (threshold.is_none() || *logprobs),
                "`lower_is_better` is for a stated score",
                "give a `threshold`, without `logprobs`",
            ),
            (
                *logprobs && threshold.is_some_and(|it| it <= 0.0 || it > 1.0),
                "`threshold` is not a probability",
                "write one above 0, up to 1",
            ),
            (
                !logprobs && threshold.is_some() && !values.is_empty(),
                "a reply is read by `values` or by `threshold`",
                "leave one of them out",
            ),
        ];
        match faults.into_iter().find(|(broken, ..)| *broken) {
            Some((_, fault, fix)) => Err(RunError::setting(fault, fix)),
            None => {
                let threshold = threshold.filter(|_| !logprobs);
                let vocabulary = Vocabulary { words, threshold, lower_is_better: *lower_is_better };
                Ok(Self { settings: settings.clone(), pattern, vocabulary })
            }
        }
    }

    pub(crate) fn settings(&self) -> &ReplySettings {
        &self.settings
    }

    /// The verdict in the text of a reply that ended normally, or why there is none.
    pub fn verdict(&self, reply: &str, input: &Value) -> Result<Answer, &'static str> {
        self.stated(reply, input).map(|stated| stated.verdict)
    }

    pub(crate) fn reply(&self, task: Task, raw: &Raw, input: &Value) -> Reply {
        let label = |Stated { verdict, score }| match verdict {
            Answer::Missing => Err("the verifier reported an error".to_owned()),
            _ => Ok((verdict.label().to_owned(), score)),
        };
        let read = match (raw, task) {
            (Raw::Failure { why, .. } | Raw::Unusable { why, .. }, _) => Err(why.clone()),
            (Raw::Again(_), _) => return Reply::contradicted(),
            (Raw::Completion(completion), _) if let Some(why) = abnormal_end(completion) => {
                Err(why)
            }
            (Raw::Completion(completion), Task::Judge) => {
                self.judgement(completion, input).map_err(String::from).and_then(label)
            }
            (Raw::Completion(Completion { text, .. }), Task::Answer) => {
                answer(text).map(|answer| (answer, None)).map_err(Into::into)
            }
            (Raw::Line(line), Task::Judge) => {
                let fields = shape::object(line).unwrap_or_default();
                match self.in_object(&fields) {
                    Some(it) if !self.is_borne_out(&fields, it) => Err(UNKNOWN_FIELD.to_owned()),
                    stated => stated.ok_or_else(|| UNREADABLE.to_owned()).and_then(label),
                }
            }
            (Raw::Line(line), Task::Answer) => {
                let answer = shape::object(line).as_ref().and_then(answer_in);
                answer.map(|answer| (answer, None)).ok_or_else(|| UNREADABLE.to_owned())
            }
        };
        let completion = if let Raw::Completion(it) = raw { Some(it) } else { None };
        Reply {
            stands: read.is_err() && task == Task::Judge && is_judgement(raw),
            score: read.as_ref().ok().and_then(|(_, score)| *score),
            said: read.map(|(said, _)| said),
            tokens: completion.and_then(|it| it.tokens),
            model: completion.map(|it| it.model.clone()).or_else(|| self.model_in(raw)),
            member_models: BTreeMap::new(),
        }
    }

    /// The block that a reply's object states, whatever its other fields may mean.
    pub(crate) fn doubted_block(&self, raw: &Raw) -> Option<Answer> {
        let (_, fields) = shape::closing_object(shape::after_thinking(raw.text()?).ok()?)?;
        Some(self.in_object(&fields)?.verdict).filter(|it| it.blocks())
    }

    fn judgement(&self, completion: &Completion, input: &Value) -> Result<Stated, &'static str> {
        let stated = self.stated(&completion.text, input)?;
        if !self.settings.logprobs {
            return Ok(stated);
        }
        let score = logprobs::of_pass(&completion.logprobs, stated.verdict, &self.vocabulary.words);
        let score = score.ok_or("the reply has no log probabilities for its verdict")?;
        let passes = stated.verdict == Answer::Pass;
        let by_score = self
            .settings
            .threshold
            .filter(|_| passes)
            .map(|it| self.vocabulary.by_score(score, it));
        Ok(by_score.unwrap_or(Stated { score: Some(score), ..stated }))
    }

    /// The top of each scale that a reply says its score is on.
    pub(crate) fn tops(&self, raw: &Raw, score: f64) -> Vec<f64> {
        let text = raw.text().filter(|_| !self.settings.logprobs).unwrap_or_default();
        let spoken = shape::after_thinking(text).unwrap_or(text);
        match shape::object(text).or_else(|| Some(shape::closing_object(spoken)?.1)) {
            Some(object) => fields::tops(&object, &self.settings.other_fields),
            None => marks::tops(spoken, score),
        }
    }

    /// The model that a program says it asked.
    fn model_in(&self, raw: &Raw) -> Option<String> {
        let Raw::Line(line) = raw else { return None };
        let is_meant = line.to_ascii_lowercase().contains("\"model");
        let fields = is_meant.then(|| shape::object(line))??;
        let named = |wanted: &str| {
            let mut own =
                fields.iter().filter(|(name, _)| !self.settings.other_fields.contains(name));
            let (_, value) = own.find(|(name, _)| laas_evalset::spelled_apart(name) == wanted)?;
            (!value.is_null()).then(|| text_of(value)).filter(|it| !it.trim().is_empty())
        };
        named("model").or_else(|| named("model_version"))
    }

    fn is_borne_out(&self, fields: &Map<String, Value>, stated: Stated) -> bool {
        stated == FAILED
            || fields::bear_out(fields, stated, &self.vocabulary, &self.settings.other_fields)
    }

    fn in_object(&self, fields: &Map<String, Value>) -> Option<Stated> {
        if has_error(fields, &self.settings.other_fields) {
            return Some(FAILED);
        }
        let value =
            fields.get(if self.vocabulary.threshold.is_some() { "score" } else { "verdict" })?;
        let stated = self.vocabulary.meaning(&text_of(value))?;
        Some(Stated {
            score: stated.score.or(fields.get("score").and_then(Value::as_f64)),
            ..stated
        })
    }

    fn stated(&self, reply: &str, input: &Value) -> Result<Stated, &'static str> {
        let stated = self.concluded(reply, input)?;
        // A pattern can miss a correction that is worded differently.
        let corrected = || {
            let others = statement::mentions(reply, &self.vocabulary);
            self.pattern.is_some() && !others.into_iter().all(|other| stated.repeats(other))
        };
        let spoken = shape::after_thinking(reply).unwrap_or(reply);
        let object = shape::closing_object(spoken).map(|(_, fields)| fields).unwrap_or_default();
        match stated.verdict {
            Answer::Pass if !object.is_empty() && input.as_object() == Some(&object) => Err(ECHOED),
            Answer::Pass if statement::is_no_judgement(spoken) => Err(NO_JUDGEMENT),
            Answer::Pass if statement::dissents(reply, &self.vocabulary) || corrected() => {
                Err(TWO_VERDICTS)
            }
            Answer::Pass
                if self.pattern.is_none() && marks::is_off_scale(stated, &self.vocabulary) =>
            {
                Err(OFF_SCALE)
            }
            _ if !self.is_borne_out(&object, stated) => Err(UNKNOWN_FIELD),
            Answer::Pass
                if object.is_empty() && !marks::bear_out(spoken, stated, &self.vocabulary) =>
            {
                Err(OTHER_MARK)
            }
            _ => Ok(stated),
        }
    }

    fn concluded(&self, reply: &str, input: &Value) -> Result<Stated, &'static str> {
        // A reply that is one word or one object has no room for an echo.
        let whole = shape::object(reply)
            .map_or_else(|| self.vocabulary.meaning(reply), |it| self.in_object(&it));
        if let Some(stated) = whole.filter(|_| self.pattern.is_none()) {
            return Ok(stated);
        }
        let spoken = shape::after_thinking(reply)?;
        let stated = match &self.pattern {
            Some(pattern) => self.by_pattern(pattern, spoken)?,
            None => self.by_default(spoken)?,
        };
        // An echo could also fake the end of the thinking, so a pass must agree with that too.
        let passes = stated.verdict == Answer::Pass;
        let agrees = |other: &Option<Stated>| other.is_some_and(|other| stated.repeats(other));
        if !self.mentions(if passes { reply } else { spoken }).iter().all(agrees) {
            return Err(TWO_VERDICTS);
        }
        let is_bare = spoken
            .trim_end()
            .lines()
            .last()
            .is_some_and(|it| self.vocabulary.meaning(it).is_some());
        if passes && self.is_in_case(stated, is_bare, input) { Err(ECHOED) } else { Ok(stated) }
    }

    fn by_default(&self, spoken: &str) -> Result<Stated, &'static str> {
        let none = if self.vocabulary.threshold.is_some() { NO_SCORE } else { NO_VERDICT };
        if let Some((before, fields)) = shape::closing_object(spoken) {
            return self.standing(self.in_object(&fields).ok_or(none)?, before);
        }
        let (stated, at) = statement::closing(spoken, &self.vocabulary).ok_or(none)?;
        let (before, sentence) = spoken.split_at_checked(at).ok_or(none)?;
        let stated = self.standing(stated, before)?;
        let is_code = sentence.starts_with("    ") || sentence.starts_with('\t');
        if is_code && !before.trim().is_empty() {
            return Err(RUNS_ON);
        }
        let is_own = statement::is_own(before, sentence, &self.vocabulary);
        if is_own || stated.verdict != Answer::Pass { Ok(stated) } else { Err(NOT_OWN) }
    }

    /// A pattern says how the last sentence is worded, or picks a field of the closing object.
    fn by_pattern(&self, pattern: &Regex, spoken: &str) -> Result<Stated, &'static str> {
        let stated = self.mentions(spoken).last().copied().flatten().ok_or(NO_MATCH)?;
        let found = pattern.find_iter(spoken).last().ok_or(NO_MATCH)?;
        let holds = |value: &Value| self.vocabulary.meaning(&text_of(value)) == Some(stated);
        if let Some((before, fields)) = shape::closing_object(spoken)
            && fields.values().any(holds)
        {
            return self.standing(
                if has_error(&fields, &self.settings.other_fields) { FAILED } else { stated },
                before,
            );
        }
        let (before, after) = (spoken.get(..found.start()), spoken.get(found.end()..));
        let is_mark = |c: char| c.is_whitespace() || "*_.!".contains(c);
        match before.zip(after).filter(|(_, after)| after.chars().all(is_mark)) {
            Some((before, _)) if stated.verdict == Answer::Pass => {
                let value = pattern.captures_at(spoken, found.start()).and_then(|it| it.get(1));
                let rest = value.and_then(|it| spoken.get(it.end()..)).unwrap_or_default();
                let longer = format!("{} and so on", found.as_str());
                let takes_any = pattern.find(&longer).is_some_and(|it| it.end() == longer.len());
                if statement::may_retract(rest, &self.vocabulary) {
                    Err(TWO_VERDICTS)
                } else if takes_any && !statement::is_reason(rest) {
                    Err(QUALIFIED)
                } else if statement::may_be_a_steps(before, found.as_str(), &self.vocabulary) {
                    Err(NOT_OWN)
                } else {
                    self.standing(stated, before)
                }
            }
            Some((before, _)) => self.standing(stated, before),
            None => Err(NOT_LAST),
        }
    }

    fn standing(&self, stated: Stated, before: &str) -> Result<Stated, &'static str> {
        statement::stands_after(before, &self.vocabulary).then_some(stated).ok_or(RUNS_ON)
    }

    /// Every verdict that a text states. A match of the pattern that means nothing is `None`.
    fn mentions(&self, text: &str) -> Vec<Option<Stated>> {
        match &self.pattern {
            Some(pattern) => pattern
                .captures_iter(text)
                .map(|it| {
                    let value = it.get(1)?;
                    let ends = [value.start(), value.end(), it.get(0)?.end()];
                    let is_whole = !ends.into_iter().any(|at| statement::splits_value(text, at));
                    self.vocabulary.meaning(value.as_str()).filter(|_| is_whole)
                })
                .collect(),
            None => statement::mentions(text, &self.vocabulary).into_iter().map(Some).collect(),
        }
    }

    /// Whether a case holds text that would be read as `stated` if the model repeated it. A line
    /// that is only the word matters only if the reply ends with that `bare` word.
    fn is_in_case(&self, stated: Stated, bare: bool, input: &Value) -> bool {
        let holds = |text: &str| {
            let counts = |line: &&str| {
                bare || self.pattern.is_some()
                    || self.vocabulary.meaning(line).is_none()
                    || text.to_lowercase().contains("verdict")
            };
            let text = text.lines().filter(counts).collect::<Vec<_>>().join("\n");
            self.mentions(&text).into_iter().flatten().any(|it| stated.repeats(it))
        };
        match input {
            Value::Array(items) => items.iter().any(|item| self.is_in_case(stated, bare, item)),
            Value::Object(fields) => fields.iter().any(|(key, value)| {
                let is_flat = !value.is_object() && !value.is_array();
                is_flat && holds(&format!("{}: {value}", Value::from(key.as_str())))
                    || self.is_in_case(stated, bare, value)
            }),
            Value::String(text) => holds(text),
            other => holds(&other.to_string()),
        }
    }
}

/// Whether the verifier had its say, as opposed to not being reached or saying that it could not run.
fn is_judgement(raw: &Raw) -> bool {
    let is_outage = |fields: Map<String, Value>| {
        let said = |key| fields.get(key).map(text_of).filter(|it| it != "null");
        let verdict = said("verdict").filter(|it| !it.eq_ignore_ascii_case("error"));
        verdict.or(said("score")).is_none()
            && (has_error(&fields, &[]) || said("verdict").is_some())
    };
    match raw {
        Raw::Completion(it) => {
            !it.text.trim().is_empty() || it.end.as_deref().is_some_and(|end| end != "error")
        }
        Raw::Line(line) | Raw::Again(line) => !shape::object(line).is_some_and(is_outage),
        Raw::Unusable { .. } => true,
        Raw::Failure { .. } => false,
    }
}

fn abnormal_end(completion: &Completion) -> Option<String> {
    Some(match completion.end.as_deref().map(str::to_lowercase).as_deref() {
        Some(end) if is_normal_end(end) => return None,
        // "pass" may be the start of "passing this would be a mistake".
        Some("length" | "max_tokens" | "model_context_window_exceeded") => {
            "the reply was cut off".into()
        }
        Some("content_filter" | "refusal") => "the model refused".into(),
        Some(end) => format!("the reply ended with `{end}`, which is not a normal end"),
        None => "the reply does not say that it ended".into(),
    })
}

fn answer(reply: &str) -> Result<String, &'static str> {
    let spoken = if shape::object(reply).is_some() { reply } else { shape::after_thinking(reply)? };
    match shape::object(spoken)
        .or_else(|| Some(shape::closing_object(spoken)?.1).filter(|it| it.contains_key("answer")))
    {
        Some(fields) => answer_in(&fields).ok_or(UNREADABLE),
        None => Ok(spoken.trim().to_owned()),
    }
}

fn answer_in(fields: &Map<String, Value>) -> Option<String> {
    fields.get("answer").filter(|answer| !answer.is_null()).map(text_of)
}
