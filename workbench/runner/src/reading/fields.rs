//! What the other fields of an object say about its verdict.

use laas_counts::Answer;
use serde_json::{Map, Value};

use super::marks;
use super::statement::words;
use super::vocabulary::{Stated, Vocabulary};

/// A key that ends in one of these holds a conclusion.
const CONCLUDING: &str =
    "verdict decision judgment judgement outcome overall final status pass passed approved correct";

/// A key with one of these words says that the check did not run, unless it is unset.
const TROUBLE: &str = "error errors err exception traceback timeout timed skipped fallback refusal \
                       refused returncode crashed";
/// With one of these, it names a limit, a measure or the absence of trouble.
const NO_TROUBLE: &str = "no free rate margin seconds ms s limit";
const UNSET: &str = "|null|none|false|0|0 0|n a|no";
/// These say the same as a value.
const DID_NOT_RUN: &str =
    "error|errored|exception|timeout|timed out|skipped|not run|crashed|refused";
/// A pass cannot stand beside a key that ends in one of these and is false.
const GOOD: &str = "pass passed passes ok success successful valid safe allow allowed approve approved \
                    correct compliant checked verified ran completed";
/// Nor beside a key with one of these that is true.
const BAD: &str = "fail fails block reject deny denied unsafe invalid incorrect wrong violation abstain \
                   abstained escalate escalated escalation review uncertain";
/// The same, and a count or a list of these is as good as true.
const FAULTS: &str = "failed failure failures blocked rejected flagged violations";
/// A key with one of these words gives the top of the scale.
const SCALE: &str = "max maximum out scale";

pub(super) fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The words of `final_verdict` or `finalVerdict`.
fn key_words(key: &str) -> Vec<String> {
    let before = std::iter::once(' ').chain(key.chars());
    let spaced = key.chars().zip(before).flat_map(|(c, before)| {
        (c.is_uppercase() && before.is_lowercase()).then_some(' ').into_iter().chain([c])
    });
    words(&spaced.collect::<String>())
}

fn has(key: &[String], among: &str) -> bool {
    key.iter().any(|word| among.split(' ').any(|it| it == word))
}

/// A program that fails closed gives a verdict beside its error, and has judged nothing.
pub(super) fn has_error(fields: &Map<String, Value>) -> bool {
    fields.iter().any(|(key, value)| {
        let (key, said) = (key_words(key), words(&text_of(value)).join(" "));
        let is_limit = key == ["timeout"] && value.is_number();
        has(&key, TROUBLE)
            && !has(&key, NO_TROUBLE)
            && !is_limit
            && !UNSET.split('|').any(|it| it == said)
            || key == ["status"] && said == "error"
            || has(&key, "exit return")
                && has(&key, "code status")
                && value.as_i64().is_some_and(|it| it != 0)
    })
}

/// Whether any field, however deep, is a word that blocks or says that it did not pass.
fn denies(value: &Value, vocabulary: &Vocabulary) -> bool {
    let says_no = |(key, value): (&String, &Value)| {
        let name = key_words(key);
        let is_said = |among| has(&name, among) && !has(&name, "no not free");
        let objects = match value {
            Value::Bool(false) => {
                has(name.last().map(std::slice::from_ref).unwrap_or_default(), GOOD)
            }
            Value::Bool(true) => is_said(BAD) || is_said(FAULTS),
            Value::Number(count) => count.as_u64() > Some(0) && is_said(FAULTS),
            Value::Array(items) => !items.is_empty() && is_said(FAULTS),
            _ => false,
        };
        // A program may send its case back.
        key != "input" && (objects || denies(value, vocabulary))
    };
    match value {
        Value::Object(fields) => has_error(fields) || fields.iter().any(says_no),
        Value::Array(items) => items.iter().any(|item| denies(item, vocabulary)),
        Value::String(text) => {
            let said = words(text).join(" ");
            let forms = [Some(&*said), said.strip_suffix("ed")].into_iter().flatten();
            forms.filter_map(|it| vocabulary.words.get(it)).any(|it| *it != Answer::Pass)
                || DID_NOT_RUN.split('|').any(|it| it == said)
        }
        _ => false,
    }
}

/// Whether every field that holds a conclusion is known to say the same as this pass.
pub(super) fn bear_out(fields: &Map<String, Value>, pass: Stated, vocabulary: &Vocabulary) -> bool {
    !denies(&Value::Object(fields.clone()), vocabulary)
        && fields.iter().all(|(key, value)| {
            let (key, text) = (key_words(key), text_of(value));
            let concludes = key.last().is_some_and(|last| {
                CONCLUDING.split(' ').any(|it| last.ends_with(it)) && last != "incorrect"
            });
            let is_scored = vocabulary.threshold.is_some();
            if let Some(top) = value.as_f64().filter(|_| is_scored && has(&key, SCALE)) {
                return has(&key, "tokens") || marks::fits_scale(top, vocabulary);
            }
            let is_summary = has(&key, marks::SUMMARY);
            let scores =
                is_scored && has(&key, "score rating grade") && (key.len() == 1 || is_summary);
            let (said, mark) = (words(&text).join(" "), vocabulary.meaning(&text));
            let fails =
                is_scored && is_summary && mark.is_some_and(|it| it.verdict != Answer::Pass);
            !(concludes || scores || fails)
                || mark.is_some_and(|other| pass.repeats(other))
                || vocabulary.words.get(&said) == Some(&Answer::Pass)
                || ["true", "null", "ok", "success", "passed"].contains(&&*said)
        })
}
