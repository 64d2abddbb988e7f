//! What a JSON document holds beside its table of rows.

use laas_evalset::{
    column, dates_verdicts, is_among, may_group_rows, may_hold_versions, names_failure,
    names_trouble, normalize_name, resembles, spelled_apart, words,
};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::Hints;
use super::header::{names_errors, names_lost_calls};
use super::json_path::{self, Entries};
use super::json_row::cell;
use super::stated::Stated;
use crate::whole::TABLE_CELLS;

/// How many objects deep a second list of rows is looked for.
pub(super) const SEARCHED_DEPTH: usize = 3;
/// The objects in which an export describes its rows, and not their tokens or their cost.
const DESCRIPTIONS: &str = "cursor cursors header info links meta metadata page pagination paging run statistics stats status summary";
/// The objects that say how the rows were made. Their numbers count no rows.
const SETTINGS: &str =
    "args arguments config configuration options parameters params settings judge grader verifier";
const COUNTS: &str = "total count number num n expected";
const ROWS: &str = "of odata items item rows row samples sample cases case results result records examples elements entries hits size";
const ONWARD: &str = "next more truncated cursor continuation marker evaluated after offset";
const WITH_ONWARD: &str = "has is page token url uri link odata key last end results";
const FINISHED: &str =
    "complete completed done ended final finished ok pass passed succeeded success successful";
const UNFINISHED: &str = "cancelled canceled aborted interrupted incomplete partial running error";

/// What a key beside the rows can say of them.
enum Statement {
    Rows,
    Pages,
    Page,
    /// How many rows come before these, or a cursor.
    Offset,
    /// Where the page before is.
    WayBack,
    /// Whether there is more, outright.
    HasMore,
    /// Where any more would be, which the last page may say too.
    WayOn,
    /// Whether there is no more.
    IsLast,
    Status,
    Judge,
    /// How many calls failed.
    Failures,
    /// What would be a column, such as `ct`, if it were in each row.
    Column,
    IsWhole,
    ExitCode,
}

impl Statement {
    fn of(key: &str) -> Option<Self> {
        let key = spelled_apart(key);
        // Each of its words is in one of the lists, and some are in the first.
        let is = |some: &str, others: &str| {
            words(&key).any(|word| is_among(word, some))
                && words(&key).all(|word| is_among(word, some) || is_among(word, others))
        };
        Some(match () {
            _ if is(COUNTS, ROWS) || key == "rows_before_limit_at_least" => Self::Rows,
            _ if is("last", "is") || key == "is_last_page" => Self::IsLast,
            _ if is("page", "current number num index") => Self::Page,
            _ if is("page pages", "total count number num n of last") => Self::Pages,
            _ if is("more truncated incomplete", WITH_ONWARD) || key.starts_with("has_next") => {
                Self::HasMore
            }
            _ if is("offset skip", "") => Self::Offset,
            _ if is("previous prev", "has page url uri link") => Self::WayBack,
            _ if is(ONWARD, WITH_ONWARD) => Self::WayOn,
            _ if is("status state", "run") => Self::Status,
            _ if may_hold_versions(&key) || resembles(&key, column::VERIFIER_ID) => Self::Judge,
            _ if may_group_rows(&key) && !key.ends_with('s') || key == column::ACTOR_ID => {
                Self::Column
            }
            _ if key == "claim_class" || dates_verdicts(&key, false) => Self::Column,
            _ if is("complete completed finished done success", "is run") => Self::IsWhole,
            _ if is("exit return", "code") && key.ends_with("code") => Self::ExitCode,
            _ if counts_failures(&key) || is(UNFINISHED, "is was run") => Self::Failures,
            _ => return None,
        })
    }

    fn add_to(self, stated: &mut Stated, key: &str, value: &str) {
        // Elasticsearch writes `{"value": 1000}`.
        let value = json_path::find(value, "value").unwrap_or(value);
        let (text, is_given) = (
            value.trim_matches('"'),
            !is_among(value, r#"null false 0 "" {} []"#)
                && (!value.starts_with('{') || !describes(key)),
        );
        // pandas writes a count as a float if it stood beside a rate.
        let number = text.replace(',', "").trim().parse::<f64>().ok();
        let number = number.filter(|n| *n >= 0.0 && n.fract() == 0.0).map(|n| n as u64);
        match self {
            Self::Rows => stated.rows = stated.rows.max(number),
            Self::Pages => stated.pages = stated.pages.max(number),
            Self::ExitCode => {
                stated.status = stated.status.take().or(is_given.then(|| format!("{key}: {text}")))
            }
            Self::Failures
                if value == "true"
                    || key == "error" && is_given && text.parse::<f64>().is_err() =>
            {
                stated.status = Some(key.to_owned())
            }
            Self::Failures => {
                let count = number.filter(|n| *n > 0).map(|n| (n, key.to_owned()));
                stated.failures = stated.failures.take().max(count);
            }
            Self::Page => stated.page = stated.page.or(number),
            Self::Offset if number.is_some() => stated.offset = stated.offset.max(number),
            Self::Offset => Self::WayOn.add_to(stated, key, value),
            Self::WayBack if value == "true" || value.starts_with('"') && is_given => {
                stated.goes_back = Some(key.to_owned())
            }
            Self::Judge => {
                stated.judge.push((key.to_owned(), value.to_owned()));
                // As a column, it is held against a plan.
                if may_hold_versions(key) {
                    Self::Column.add_to(stated, key, value);
                } else if spelled_apart(key) == column::VERIFIER_ID {
                    Self::Column.add_to(stated, column::VERIFIER_ID, value);
                }
            }
            Self::IsLast if value == "false" => stated.goes_on = Some(key.to_owned()),
            // In `links`, it is the last page's address.
            Self::IsLast => stated.is_last |= value == "true",
            Self::HasMore if !is_given => stated.is_last = true,
            // A number is where this page starts, unless it is said to be the next one's.
            Self::WayOn if number.is_some() && !key.contains("ext") => {}
            Self::HasMore | Self::WayOn if is_given => stated.goes_on = Some(key.to_owned()),
            // There is no end to the words for a run that did not finish.
            Self::Status
                if value.starts_with('"')
                    && is_given
                    && number.is_none()
                    && !is_among(&text.to_lowercase(), FINISHED) =>
            {
                stated.status = Some(text.to_owned())
            }
            Self::IsWhole if value == "false" => stated.status = Some(format!("{key}: false")),
            Self::Column if value != "null" && !value.starts_with(['{', '[']) => {
                stated.columns.push((format!("file.{key}"), text.to_owned()))
            }
            Self::HasMore | Self::WayOn | Self::Status | Self::Column => {}
            Self::IsWhole | Self::WayBack => {}
        }
    }
}

/// `failed` alone is how many cases were rejected, and `timeout` or `max_errors` is a setting.
fn counts_failures(key: &str) -> bool {
    let is_count = |word: &str| is_among(word, COUNTS) || is_among(word, ROWS);
    let is_trouble = |word: &str| names_trouble(word) && !word.starts_with("fail");
    (words(key).any(is_count) || names_lost_calls(key))
        && !words(key).any(|word| is_among(word, "max allowed limit on s ms seconds"))
        && (names_failure(key)
            || key.contains("failed_re")
            || words(key).any(is_trouble) && words(key).all(|it| is_trouble(it) || is_count(it)))
}

/// Whether a key beside the rows could matter to [`stated`].
pub(super) fn may_state(key: &str) -> bool {
    Statement::of(key).is_some() || describes(key) || holds_settings(key)
}

fn holds_settings(key: &str) -> bool {
    words(&spelled_apart(key)).any(|word| is_among(word, SETTINGS))
}

/// Notes whose the rows are, from an object of settings under the key `outer`.
fn note_settings(stated: &mut Stated, outer: &str, json: &str, depth: usize) {
    for (key, value) in json_path::entries(json).unwrap_or_default() {
        let (path, value) = (format!("{outer}.{key}"), value.get());
        match Statement::of(&key) {
            Some(it @ (Statement::Judge | Statement::Column)) => it.add_to(stated, &key, value),
            _ if may_hold_versions(&path) => Statement::Judge.add_to(stated, &path, value),
            _ if depth > 0 && holds_settings(&key) => note_settings(stated, &key, value, depth - 1),
            _ => {}
        }
    }
}

fn describes(key: &str) -> bool {
    let key = spelled_apart(key);
    is_among(&key, "request_counts result_counts counts totals metrics")
        || words(&key).any(|word| is_among(word, DESCRIPTIONS))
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
        if value.as_ptr() == table.as_ptr() {
            continue;
        } else if holds_table(value) {
            note(stated, value, table, hints, is_of_rows, depth);
        } else if let Some(ids) = lost_calls(key, value, hints) {
            stated.lost.push((key.to_owned(), ids));
        } else {
            Statement::of(key)
                .into_iter()
                .filter(|_| is_of_rows)
                .for_each(|it| it.add_to(stated, key, value));
            if is_of_rows && holds_settings(key) {
                note_settings(stated, key, value, depth);
            }
            if let Some(depth) = depth.checked_sub(1) {
                note(stated, value, table, hints, is_of_rows && describes(key), depth);
            }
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
        let holds = |item: &&RawValue| holds_rows("", item.get(), hints, depth - 1);
        // pandas' layouts `values` and `split` have a list for each row.
        let is_list_of_cells = |json: &str| {
            let cells = json_path::items(json).unwrap_or_default();
            cells.len() >= TABLE_CELLS
                && cells.iter().any(|it| it.get().starts_with('"'))
                && cells.iter().all(|it| !it.get().starts_with(['[', '{']))
        };
        return first
            .and_then(Result::ok)
            .is_some_and(|first| is_row(first.get()) || is_list_of_cells(first.get()))
            || depth > 0 && json_path::items(json).unwrap_or_default().iter().any(holds);
    }
    let entries = json_path::entries(json).unwrap_or_default();
    let listed = |key: &str| json_path::items(entries.iter().find(|it| it.0 == key)?.1.get());
    if listed("columns").is_some() && listed("data").is_some_and(|rows| !rows.is_empty()) {
        return true;
    }
    let are_nested =
        entries.len() > 1 && entries.iter().all(|(_, value)| value.get().starts_with(['[', '{']));
    are_nested && (names_known(&entries) || entries.iter().all(|(_, value)| is_row(value.get())))
        || depth > 0
            && entries.iter().any(|(key, value)| holds_rows(key, value.get(), hints, depth - 1))
}
