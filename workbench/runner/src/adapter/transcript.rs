//! What the lines that a program writes say of its cases.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

/// A field as JSON, Python or a log writes it.
static FIELD: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?i)\b(action_id|verdict)['"]?\s*[:=]\s*(?:"([^"]*)"|'([^']*)'|([\w.-]+))"#).ok()
});

/// The same id may come back as text or as a number.
pub(super) fn id_text(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), str::to_owned)
}

/// What a line does.
pub(super) enum Heard {
    /// It replies to the case with this id.
    Reply(String),
    /// It contradicts the reply to the case at this position.
    Contradiction(usize),
    Nothing,
}

/// A large run has very many, so ids and texts are held as hashes.
#[derive(Default)]
pub(super) struct Transcript {
    hasher: RandomState,
    /// By id, the case's position, its reply and that reply's verdict.
    replies: HashMap<u64, [u32; 3]>,
    /// By id, a verdict that was logged before any reply. A pass is `None`, since it contradicts nothing.
    logged: HashMap<u64, Option<u32>>,
    /// The case that the log is about. An object may be printed over several lines.
    topic: Option<u64>,
}

fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = FIELD.iter().flat_map(|it| it.captures_iter(line));
    let found =
        fields.find(|it| it.get(1).is_some_and(|it| it.as_str().eq_ignore_ascii_case(name)))?;
    Some(found.iter().skip(2).flatten().next()?.as_str())
}

fn tokens(line: &str) -> impl Iterator<Item = &str> {
    let pieces = line.split(|c: char| c.is_whitespace() || "=,;()[]{}|\"'".contains(c));
    pieces.map(|it| it.trim_end_matches([':', '.', '!'])).filter(|it| !it.is_empty())
}

/// The verdict other than a pass that a word in a log stands for.
fn objection(word: &str) -> Option<&'static str> {
    let known = [("fail", "fail"), ("failed", "fail"), ("abstain", "abstain"), ("error", "error")];
    known.into_iter().find(|(it, _)| it.eq_ignore_ascii_case(word)).map(|(_, verdict)| verdict)
}

/// The id that a reply has. A printed case is no reply.
fn addressee(line: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Addressed {
        action_id: Value,
        input: Option<IgnoredAny>,
        verdict: Option<IgnoredAny>,
        answer: Option<IgnoredAny>,
        score: Option<IgnoredAny>,
        error: Option<IgnoredAny>,
    }
    if let Ok(Addressed { action_id, input, verdict, answer, score, error }) =
        serde_json::from_str(line)
    {
        let is_outcome = verdict.or(answer).or(score).or(error).is_some();
        return (input.is_none() || is_outcome).then(|| id_text(&action_id));
    }
    // A reply that is not quite JSON, as with Python's `NaN`, is still that case's reply.
    let is_outcome = ["\"verdict\"", "\"score\"", "\"answer\""].iter().any(|it| line.contains(it));
    let id = field(line, "action_id").filter(|_| is_outcome && line.starts_with("{\""))?;
    Some(id.to_owned())
}

impl Transcript {
    fn short(&self, text: &str) -> u32 {
        self.hasher.hash_one(text) as u32
    }

    /// The case that a line names. A number may be a count, unless it is marked as an id.
    fn named_in<'a>(&self, line: &'a str, is_open: impl Fn(&str) -> bool) -> Option<&'a str> {
        // Python's logging writes `WARNING:root:pay-17`, and a case may be a file such as `inbox/pay-17.json`.
        let names = || {
            let stem = |it: &'a str| {
                Some(
                    it.rsplit('/')
                        .next()?
                        .rsplit_once('.')
                        .filter(|(_, end)| end.starts_with(char::is_alphabetic))?
                        .0,
                )
            };
            tokens(line)
                .flat_map(move |it| [it].into_iter().chain(it.split(':').skip(1)).chain(stem(it)))
        };
        let before = std::iter::once("").chain(names());
        let found = names().zip(before).find(|(it, before)| {
            let is_marked = ["id", "case", "for", "root"].contains(&&*before.to_lowercase())
                || objection(before).is_some()
                || before.is_empty() && (line.contains("verdict") || tokens(line).count() == 2);
            (is_marked || it.parse::<u64>().is_err())
                && (is_open(it) || self.replies.contains_key(&self.hasher.hash_one(*it)))
        });
        found.map(|(it, _)| it)
    }

    /// `is_open` says whether a case with an id waits for its reply.
    pub fn hear(&mut self, line: &str, is_open: impl Fn(&str) -> bool) -> Heard {
        let (id, differs) = match addressee(line) {
            Some(id) if is_open(&id) => return Heard::Reply(id),
            Some(id) => {
                let id = self.hasher.hash_one(id.as_str());
                (id, self.replies.get(&id).is_some_and(|[_, first, _]| *first != self.short(line)))
            }
            None => {
                let line = &anstream::adapter::strip_str(line).to_string();
                let is_case = line.contains("\"input\"") || line.contains("'input'");
                let named = field(line, "action_id").or_else(|| self.named_in(line, &is_open));
                self.topic = named.map(|it| self.hasher.hash_one(it)).or(self.topic);
                let said =
                    tokens(line).filter(|it| Some(*it) != named).flat_map(|it| it.split(':'));
                let verdict =
                    field(line, "verdict").or_else(|| named.and(said.filter_map(objection).next()));
                let Some((id, verdict)) = self.topic.zip(verdict.filter(|_| !is_case)) else {
                    return Heard::Nothing;
                };
                let said = (!verdict.eq_ignore_ascii_case("pass"))
                    .then(|| self.short(&verdict.to_lowercase()));
                let first = self.replies.get(&id).map(|[.., first]| *first);
                if first.is_none() {
                    let logged = self.logged.entry(id).or_default();
                    *logged = logged.or(said);
                }
                (id, first.zip(said).is_some_and(|(first, said)| first != said))
            }
        };
        match differs.then(|| self.replies.remove(&id)).flatten() {
            Some([position, ..]) => Heard::Contradiction(position as usize),
            None => Heard::Nothing,
        }
    }

    /// Whether a verdict on a case was written, though not as a reply.
    pub fn has_verdict(&self, id: &str) -> bool {
        self.logged.contains_key(&self.hasher.hash_one(id))
    }

    /// Takes a line as the reply to a case, and says whether the log has contradicted it already.
    pub fn settle(&mut self, id: &str, position: usize, line: &str) -> bool {
        let id = self.hasher.hash_one(id);
        let verdict = field(line, "verdict").or(line.contains("\"error\"").then_some("error"));
        let verdict = self.short(&verdict.unwrap_or_default().to_lowercase());
        let is_contradicted = self.logged.remove(&id).flatten().is_some_and(|said| said != verdict);
        self.topic = None;
        if !is_contradicted {
            self.replies.insert(id, [position as u32, self.short(line), verdict]);
        }
        is_contradicted
    }
}
