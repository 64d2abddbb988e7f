//! What the other fields of an object say about its verdict.

use laas_counts::Answer;
use serde_json::{Map, Value};

use super::statement::words;
use super::vocabulary::{Stated, Vocabulary};

/// A key that ends in one of these holds a conclusion.
const CONCLUDING: &str =
    "verdict decision judgment judgement outcome overall final status pass passed approved correct";

pub(super) fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A program that fails closed gives a verdict beside its error, and has judged nothing.
pub(super) fn has_error(fields: &Map<String, Value>) -> bool {
    fields.iter().any(|(key, value)| match &*key.to_lowercase() {
        "error" | "errors" | "error_message" | "exception" => {
            !["null", "false", "", "0", "[]", "{}"].contains(&&*text_of(value))
        }
        "status" => text_of(value).eq_ignore_ascii_case("error"),
        _ => false,
    })
}

/// Whether any field is a word that blocks, or says that it did not pass.
fn deny(fields: &Map<String, Value>, vocabulary: &Vocabulary) -> bool {
    fields.iter().any(|(key, value)| {
        let said = value.as_str().and_then(|text| vocabulary.words.get(&words(text).join(" ")));
        said.is_some_and(|it| it.blocks())
            || ["pass", "passed", "ok"].contains(&&**key) && *value == false
            || key == "skipped" && *value == true
    })
}

/// Whether every field that holds a conclusion is known to say the same as this pass.
pub(super) fn bear_out(fields: &Map<String, Value>, pass: Stated, vocabulary: &Vocabulary) -> bool {
    !deny(fields, vocabulary)
        && fields.iter().all(|(key, value)| {
            let (key, text) = (words(key), text_of(value));
            let has = |among: &str| key.iter().any(|word| among.split(' ').any(|it| it == word));
            let concludes = key.last().is_some_and(|last| {
                CONCLUDING.split(' ').any(|it| last.ends_with(it)) && last != "incorrect"
            });
            let scores = vocabulary.threshold.is_some()
                && has("score rating")
                && (key.len() == 1 || has("final overall total"));
            let said = words(&text).join(" ");
            !(concludes || scores)
                || vocabulary.meaning(&text).is_some_and(|other| pass.repeats(other))
                || vocabulary.words.get(&said) == Some(&Answer::Pass)
                || ["true", "null", "ok", "success"].contains(&&*said)
        })
}
