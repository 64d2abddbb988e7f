//! What an endpoint sent back: a completion, or a failure that may be worth another try.

use std::time::Duration;

use serde_json::Value;
use ureq::http::HeaderMap;
use ureq::http::response::Parts;

use crate::call::UNREADABLE;
use crate::replies::{Completion, Raw, Token, is_normal_end};

/// The codes for a quota or a balance that is spent. Waiting does not bring it back.
const SPENT: [&str; 3] = ["insufficient_quota", "billing_error", "billing_hard_limit_reached"];
/// The codes for a passing fault, where an error comes with no status of its own.
const PASSING: [&str; 5] =
    ["rate_limit_exceeded", "rate_limit_error", "overloaded_error", "server_error", "api_error"];
/// The codes for a case that a filter refused.
const REFUSED: [&str; 3] = ["content_filter", "content_policy_violation", "invalid_prompt"];
const MAX_NAME_CHARS: usize = 200;
const MAX_MESSAGE_CHARS: usize = 1000;

pub(super) struct Outcome {
    pub raw: Raw,
    pub retry: Retry,
}

pub(super) enum Retry {
    No,
    /// With the wait that the server asked for.
    After(Duration),
    NotInThisRun,
}

pub(super) fn none(cause: ureq::Error) -> Outcome {
    let why = match cause {
        ureq::Error::Timeout(_) => "the endpoint did not answer in time".to_owned(),
        ureq::Error::Io(cause) => format!("the connection failed: {cause}"),
        ureq::Error::HostNotFound => "the endpoint's host was not found".to_owned(),
        ureq::Error::BodyExceedsLimit(_) => {
            return Outcome { raw: Raw::unusable("the reply is too long"), retry: Retry::No };
        }
        _ => "the connection failed".to_owned(),
    };
    Outcome { raw: Raw::failure(why), retry: Retry::After(Duration::ZERO) }
}

pub(super) fn read(head: &Parts, bytes: &[u8], key: Option<&str>) -> Outcome {
    let body: Value = serde_json::from_slice(bytes).unwrap_or_default();
    let errors = ["/error", "/choices/0/error"].into_iter().filter_map(|at| body.pointer(at));
    // Older versions of vLLM have an error's fields at the top.
    let at_top =
        (head.status != 200 || text_at(&body, "/object") == Some("error")).then_some(&body);
    match errors.filter(|error| !error.is_null()).chain(at_top).next() {
        Some(error) => failure(head, error, key),
        None => {
            // A proxy's page or an empty answer is an outage, and anything more is the model's.
            let is_garbled =
                body.is_null() && bytes.contains(&b'{') && !bytes.trim_ascii().starts_with(b"<");
            let has_content = body.pointer("/choices/0").or(body.get("content")).is_some();
            let unread = || {
                if is_garbled || has_content {
                    Raw::unusable(UNREADABLE)
                } else {
                    Raw::failure(UNREADABLE)
                }
            };
            let raw = completion(&body).map_or_else(unread, Raw::Completion);
            Outcome { raw, retry: Retry::No }
        }
    }
}

fn text_at<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str()
}

fn failure(head: &Parts, error: &Value, key: Option<&str>) -> Outcome {
    let without_key =
        |text: &str| key.map_or_else(|| text.to_owned(), |key| text.replace(key, "…"));
    let is_name = |text: &&str| {
        (1..=64).contains(&text.len())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-[]".contains(c))
    };
    let [code, kind, parameter] =
        ["/code", "/type", "/param"].map(|at| text_at(error, at).filter(is_name));
    let inner_status = error.get("code").and_then(|it| it.as_u64().or_else(|| code?.parse().ok()));
    let status = inner_status.filter(|_| head.status == 200).unwrap_or(head.status.as_u16().into());
    let is_one_of = |codes: &[&str]| [code, kind].iter().flatten().any(|it| codes.contains(it));

    let mut why = match (head.status == 200, status) {
        (true, 200) => "the endpoint answered with an error".to_owned(),
        (true, _) => format!("the endpoint answered with the error {status}"),
        (false, _) => format!("the endpoint answered with status {status}"),
    };
    why.extend(code.or(kind).map(|code| format!(", `{}`", without_key(code))));
    why.extend(parameter.map(|name| format!(", about `{}`", without_key(name))));
    // A server that refuses a key may repeat a part of it.
    let message =
        text_at(error, "/message").or(error.as_str()).filter(|_| !matches!(status, 401 | 403));
    let message = message.map(|text| without_key(text).chars().take(MAX_MESSAGE_CHARS).collect());
    let retry = if status == 402 || is_one_of(&SPENT) {
        Retry::NotInThisRun
    } else if matches!(status, 408 | 409 | 429 | 500..600) || status == 200 && is_one_of(&PASSING) {
        Retry::After(asked_wait(&head.headers).unwrap_or_default())
    } else {
        Retry::No
    };
    let raw = if is_one_of(&REFUSED) {
        Raw::Unusable { why, message }
    } else {
        Raw::Failure { why, message }
    };
    Outcome { raw, retry }
}

/// `retry-after-ms`, or else `Retry-After` in seconds or as an HTTP date.
fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let span = |name, per_second: f64| {
        Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? / per_second).ok()
    };
    span("retry-after-ms", 1000.0).or_else(|| span("retry-after", 1.0)).or_else(|| {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        let time = parser.parse_timestamp(text("retry-after")?).ok()?;
        jiff::Timestamp::now().duration_until(time).try_into().ok()
    })
}

/// Either API's reply.
fn completion(body: &Value) -> Option<Completion> {
    let choice = body.pointer("/choices/0");
    let message = choice.map_or(Some(body), |choice| choice.get("message"))?;
    let end =
        choice.map_or_else(|| text_at(body, "/stop_reason"), |it| text_at(it, "/finish_reason"));
    // A router may report a normal end in place of the provider's own word.
    let native = choice.and_then(|it| text_at(it, "/native_finish_reason"));
    let end = native.filter(|_| end.is_some_and(is_normal_end)).or(end);
    let (mut end, mut text) = (end.map(str::to_owned), String::new());
    match message.get("content") {
        Some(Value::String(content)) => text.push_str(content),
        Some(Value::Array(parts)) => {
            for part in parts {
                match text_at(part, "/type")? {
                    "text" | "output_text" => text.push_str(text_at(part, "/text")?),
                    "thinking" | "redacted_thinking" | "reasoning" => {}
                    // A refusal or a call of a tool is no normal end, whatever the server says.
                    other => end = Some(other.to_owned()),
                }
            }
        }
        _ if choice.is_some() => {}
        _ => return None,
    }
    let is_set = |value: Option<&Value>| value.is_some_and(|it| !it.is_null());
    if is_set(message.pointer("/tool_calls/0")) || is_set(message.get("function_call")) {
        end = Some("tool_calls".to_owned());
    } else if is_set(body.pointer("/choices/1")) {
        end = Some("a second choice".to_owned());
    }
    // Beside a normal end, a server may say that it cut the prompt or the reply short.
    let is_cut = |part: &Value| {
        part.get("truncated") == Some(&true.into())
            || matches!(text_at(part, "/stop_reason"), Some("length" | "max_tokens"))
    };
    if end.as_deref().is_none_or(is_normal_end) && choice.into_iter().chain([body]).any(is_cut) {
        end = Some("length".to_owned());
    }
    if let Some(refusal) = text_at(message, "/refusal").filter(|refusal| !refusal.is_empty()) {
        (end, text) = (Some("refusal".to_owned()), refusal.to_owned());
    }
    let used =
        |names: [&str; 2]| names.iter().find_map(|name| body.get("usage")?.get(name)?.as_u64());
    let tokens =
        used(["prompt_tokens", "input_tokens"]).zip(used(["completion_tokens", "output_tokens"]));
    let short = |name: &str| name.chars().take(MAX_NAME_CHARS).collect();
    let listed = body.pointer("/choices/0/logprobs/content").and_then(Value::as_array);
    Some(Completion {
        text,
        end: end.as_deref().map(short),
        model: short(text_at(body, "/model").unwrap_or_default()),
        tokens: tokens.map(Into::into),
        logprobs: listed.and_then(|all| all.iter().map(token).collect()).unwrap_or_default(),
    })
}

fn token(entry: &Value) -> Option<Token> {
    let pair = |it: &Value| Some((text_at(it, "/token")?.to_owned(), it.get("logprob")?.as_f64()?));
    let likeliest = entry.get("top_logprobs")?.as_array()?.iter().filter_map(pair).collect();
    Some(Token { text: text_at(entry, "/token")?.to_owned(), likeliest })
}
