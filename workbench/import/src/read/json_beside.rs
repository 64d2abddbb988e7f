//! What a JSON document holds beside its table of rows.

use laas_evalset::{column, normalize_name, words};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::Hints;
use super::header::{names_errors, names_lost_calls};
use super::json_path::{self, Entries};
use super::json_row::cell;
use super::stated::Stated;

/// How many objects deep a second list of rows is looked for.
pub(super) const SEARCHED_DEPTH: usize = 3;
/// The objects in which an export describes its rows, and not their tokens or their cost.
const DESCRIPTIONS: [&str; 14] = [
    "cursor",
    "header",
    "info",
    "links",
    "meta",
    "metadata",
    "page",
    "pageinfo",
    "pagination",
    "paging",
    "run",
    "statistics",
    "stats",
    "summary",
];
const COUNTS: [&str; 6] = ["total", "count", "number", "num", "n", "expected"];
const ROWS: [&str; 13] = [
    "items", "item", "rows", "row", "samples", "sample", "cases", "case", "results", "records",
    "examples", "elements", "size",
];

/// What a key beside the rows can say of their number.
#[derive(PartialEq)]
enum Statement {
    Rows,
    Pages,
    GoesOn,
}

impl Statement {
    fn of(key: &str) -> Option<Self> {
        let key: String = words(&key.to_lowercase()).collect();
        let counts = |things: &[&str]| {
            let without_counts = COUNTS.iter().fold(key.as_str(), |rest, word| {
                rest.strip_prefix(word).or_else(|| rest.strip_suffix(word)).unwrap_or(rest)
            });
            let rest = without_counts.trim_start_matches("of");
            without_counts != key && things.contains(&rest)
        };
        if counts(&[""]) || counts(&ROWS) {
            Some(Self::Rows)
        } else if counts(&["pages", "page"]) && !key.ends_with("number") && !key.ends_with("num") {
            Some(Self::Pages)
        } else {
            let of_next = key.trim_start_matches("has").strip_prefix("next");
            let is_link = |rest: &str| {
                ["", "token", "cursor", "url", "link", "offset"]
                    .contains(&rest.trim_start_matches("page"))
            };
            (of_next.is_some_and(is_link) || ["hasmore", "truncated"].contains(&&*key))
                .then_some(Self::GoesOn)
        }
    }
}

/// Whether a key could matter to [`stated`].
pub(super) fn may_state(key: &str) -> bool {
    Statement::of(key).is_some() || describes(key)
}

fn describes(key: &str) -> bool {
    words(&key.to_lowercase()).any(|word| DESCRIPTIONS.contains(&word))
}

/// What `document` says around `table`, which is a part of that very text.
pub(super) fn stated(document: &str, table: &str, hints: &Hints) -> Stated {
    let mut stated = Stated::default();
    if document.as_ptr() != table.as_ptr() {
        note(&mut stated, document, table, hints, true, SEARCHED_DEPTH);
    }
    stated
}

fn note(
    stated: &mut Stated,
    json: &str,
    table: &str,
    hints: &Hints,
    is_of_rows: bool,
    depth: usize,
) {
    let entries = json_path::entries(json).unwrap_or_default();
    let holds_table = |json: &str| json.as_bytes().as_ptr_range().contains(&table.as_ptr());
    // A total beside two tables may be of both.
    let is_of_rows = is_of_rows
        && !entries.iter().any(|(key, value)| {
            !holds_table(value.get())
                && !names_lost_calls(key)
                && holds_rows(key, value.get(), hints, depth)
        });
    for (key, value) in entries.iter().map(|(key, value)| (key.as_ref(), value.get())) {
        let number = || value.trim_matches('"').parse::<u64>().ok();
        if value.as_ptr() == table.as_ptr() {
            continue;
        } else if holds_table(value) {
            note(stated, value, table, hints, is_of_rows, depth);
        } else if let Some(ids) = lost_calls(key, value, hints) {
            stated.lost.push((key.to_owned(), ids));
        } else if let Some(statement) = Statement::of(key).filter(|_| is_of_rows) {
            match statement {
                Statement::Rows => stated.rows = stated.rows.max(number()),
                Statement::Pages => stated.pages = stated.pages.max(number()),
                Statement::GoesOn
                    if ["null", "false", "0", "\"\"", "{}", "[]"].contains(&value) => {}
                Statement::GoesOn => stated.goes_on = Some(key.to_owned()),
            }
        } else if let Some(depth) = depth.checked_sub(1) {
            note(stated, value, table, hints, is_of_rows && describes(key), depth);
        }
    }
}

/// The case of each failed call, if this is a list of them.
fn lost_calls(key: &str, json: &str, hints: &Hints) -> Option<Vec<Option<String>>> {
    let id = |item: &str| {
        let id = if item.starts_with('{') { json_path::find(item, &hints.id)? } else { item };
        Some(cell(id).ok()??.into_owned())
    };
    let Some(items) = json_path::items(json) else {
        let entries = json_path::entries(json).filter(|_| names_lost_calls(key))?;
        // An object of numbers is a tally.
        let cases = entries.into_iter().filter(|(_, value)| value.get().parse::<f64>().is_err());
        let ids = cases.flat_map(|(name, value)| match value.get().starts_with('[') {
            true => lost_calls(key, value.get(), hints).unwrap_or_default(),
            false => vec![Some(name.into_owned())],
        });
        return Some(ids.collect());
    };
    let is_failure = |item: &&RawValue| {
        let fields = json_path::entries(item.get()).unwrap_or_default();
        let has_error =
            fields.iter().any(|(name, value)| names_errors(name) && value.get() != "null");
        has_error && id(item.get()).is_some()
    };
    (names_lost_calls(key) || !items.is_empty() && items.iter().all(is_failure))
        .then(|| items.iter().map(|item| id(item.get())).collect())
}

/// Whether a value is, or holds, a table with an eval set's columns. One known name can be a word in
/// a list of settings. Calls that failed are rows in any form, even a list of their ids.
pub(super) fn holds_rows(key: &str, json: &str, hints: &Hints, depth: usize) -> bool {
    let is_filled = json.strip_prefix(['[', '{']).is_some_and(|rest| rest.trim().len() > 1);
    if is_filled && names_lost_calls(key) {
        return true;
    }
    let names_known =
        |entries: &Entries| entries.iter().filter(|(name, _)| hints.knows(name)).count() > 1;
    // A list of failed calls has only an id and an error.
    let is_of_a_case = |fields: &Entries| {
        let has = |wanted: &dyn Fn(&str) -> bool| {
            fields.iter().any(|(name, _)| wanted(&normalize_name(name)))
        };
        has(&|name| name == column::ACTION_ID)
            || has(&|name| hints.knows(name)) && has(&|name| names_errors(name))
    };
    let is_row = |json: &str| {
        json_path::entries(json).is_some_and(|fields| names_known(&fields) || is_of_a_case(&fields))
    };
    if let Some(items) = json.strip_prefix('[') {
        let first: Option<serde_json::Result<&RawValue>> =
            Deserializer::from_str(items).into_iter().next();
        return first.and_then(Result::ok).is_some_and(|first| is_row(first.get()));
    }
    let entries = json_path::entries(json).unwrap_or_default();
    let are_nested =
        entries.len() > 1 && entries.iter().all(|(_, value)| value.get().starts_with(['[', '{']));
    are_nested && (names_known(&entries) || entries.iter().all(|(_, value)| is_row(value.get())))
        || depth > 0
            && entries.iter().any(|(key, value)| holds_rows(key, value.get(), hints, depth - 1))
}
