//! What the other fields of an object say about its verdict.
//!
//! There is no end to the ways in which a field can object, or say that the check did not run. So a
//! verdict stands only beside fields that are known to do neither.

use laas_counts::Answer;
use serde_json::{Map, Value};

use super::marks;
use super::statement::words;
use super::vocabulary::{Stated, Vocabulary};

/// A key with one of these words says that the check did not run, unless it is unset.
const TROUBLE: &str = "error errors exception traceback timeout timed skipped fallback";
/// With one of these, it names a limit, a measure or the absence of trouble.
const NO_TROUBLE: &str = "no free rate margin seconds ms s limit";
const UNSET: &str = "|null|none|false|0|0 0|n a|no";
/// A key made only of these words holds reasoning, which is not weighed.
const NOTES: &str = "reason reasons reasoning rationale explanation analysis justification comment \
                     note notes thought thoughts thinking why summary feedback critique";
/// The same for facts about the call.
const ASIDES: &str =
    "confidence model version latency elapsed duration ms seconds tokens timestamp";
/// A key made only of these words agrees when it is true or `ok`.
const AGREEING: &str = "is pass passed ok success status";
/// Beside a block, a key made only of these words lists what is wrong with the case.
const FINDINGS: &str = "issue issues problem problems violation violations finding findings";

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
pub(super) fn has_error(fields: &Map<String, Value>, ignored: &[String]) -> bool {
    fields.iter().filter(|(name, _)| !ignored.contains(name)).any(|(key, value)| {
        let (key, said) = (key_words(key), words(&text_of(value)).join(" "));
        let is_limit = key == ["timeout"] && value.is_number();
        has(&key, TROUBLE)
            && !has(&key, NO_TROUBLE)
            && !is_limit
            && !UNSET.split('|').any(|it| it == said)
            || key == ["status"] && said == "error"
    })
}

fn is_made_of(key: &[String], among: &str) -> bool {
    !key.is_empty() && key.chunks(1).all(|word| has(word, among))
}

/// Whether every field is known to leave this verdict standing, or is one of those to be `ignored`.
pub(super) fn bear_out(
    fields: &Map<String, Value>,
    stated: Stated,
    vocabulary: &Vocabulary,
    ignored: &[String],
) -> bool {
    let repeats =
        |value: &Value| vocabulary.meaning(&text_of(value)).is_some_and(|it| stated.repeats(it));
    let is_alone = fields.values().filter(|value| repeats(value)).count() == 1;
    fields.iter().filter(|(name, _)| !ignored.contains(name)).all(|(name, value)| {
        let (key, text) = (key_words(name), text_of(value));
        let (said, is_scored) = (words(&text).join(" "), vocabulary.threshold.is_some());
        let verdict = vocabulary.words.get(&said).copied();
        let is_text = value.is_string()
            || value.as_array().is_some_and(|all| all.iter().all(Value::is_string));
        let is_empty = ["null", "", "[]", "{}"].contains(&&*text);
        let agrees = match stated.verdict {
            Answer::Pass => {
                said == Answer::Pass.label() && value.is_string()
                    || is_made_of(&key, AGREEING) && ["true", "ok", "success"].contains(&&*said)
            }
            // `"ok": false` and `"status": "failed"` may be about the call.
            own => {
                said == own.label() && value.is_string()
                    || said == Answer::Pass.label() && !has(&key, "final overall verdict decision result status")
                    // The plan's threshold decides, whatever the judge's own was.
                    || is_scored && name == "verdict" && verdict == Some(Answer::Pass)
                    || is_made_of(&key, "is pass passed") && said == "false"
                    || is_made_of(&key, "is ok success status") && ["true", "ok", "success"].contains(&&*said)
                    || is_made_of(&key, FINDINGS) && is_text
            }
        };
        // A program may send its case back.
        ["action_id", "input"].contains(&&**name)
            || is_empty && !is_made_of(&key, AGREEING) && !has(&key, "verdict score")
            || agrees
            // Under another key, a word such as `yes` may mean the opposite.
            || repeats(value) && (is_alone || is_made_of(&key, "final overall verdict score rating"))
            || name == "score" && !is_scored && (value.is_number() || value.is_null())
            || is_made_of(&key, NOTES) && is_text && verdict.is_none()
            || is_made_of(&key, ASIDES) && (value.is_string() || value.is_number())
            || is_made_of(&key, TROUBLE) && UNSET.split('|').any(|it| it == said)
            || is_made_of(&key, "max score out of")
                && key.len() > 1
                && value.as_f64().is_some_and(|top| marks::fits_scale(top, vocabulary))
    })
}

/// The top of the scale, in each field that states one.
pub(super) fn tops(fields: &Map<String, Value>, ignored: &[String]) -> Vec<f64> {
    let states_top = |name: &String| {
        let key = key_words(name);
        key.len() > 1 && is_made_of(&key, "max score out of") && !ignored.contains(name)
    };
    fields.iter().filter(|(name, _)| states_top(name)).filter_map(|(_, top)| top.as_f64()).collect()
}
