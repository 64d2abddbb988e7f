//! Labels as they come back: in a table that a spreadsheet saved, or in Label Studio's export.

use std::path::Path;

use itertools::Itertools;
use laas_counts::Truth;
use laas_counts::canonical::canonical;
use laas_evalset::{Place, ScanError, column, normalize_name};
use laas_import::Asides;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::folder::State;
use super::pool::Picked;
use crate::files::{MAX_RECORDS_BYTES, read_bytes};
use crate::outcome_columns::sources;
use crate::{Error, Mapping};

pub(super) const CODE: &str = "audit_code";
/// Carries a sheet's own `ground_truth` past a mapping that replaces it.
const OWN_LABEL: &str = column::VERIFIER_TRUTH;
const LABELLER: &str = "labeller";
/// Label Studio's columns: who labelled, what marks its tables, and the name to give its choice.
const ANNOTATOR: &str = "annotator";
const ANNOTATION: &str = "annotation_id";
const CHOICE: &str = "label";
const TOOLS: [&str; 5] = ["id", "created_at", "updated_at", "lead_time", "agreement"];
/// An action's own column must not come back under one of these names.
pub(super) const RESERVED: [&str; 5] = [CODE, LABELLER, ANNOTATOR, ANNOTATION, CHOICE];

/// A column with one of these words in its name is for remarks, or is a tool's own.
const ASIDES: &str =
    "note notes comment comments remark remarks date time created updated unnamed index agreement";

/// One row, which may have no label yet.
pub(super) struct Returned {
    pub place: String,
    pub code: String,
    pub id: String,
    pub label: String,
    pub labeller: String,
    /// Label Studio's number for the label, which is the same in each of its formats.
    pub annotation: String,
    /// Its other columns and what else is written about it, each with its text.
    pub cells: Vec<(String, String)>,
    /// Another tab of its workbook that says something about it.
    pub named_on: Option<String>,
}

/// Whether a remark calls an action wrong.
pub(super) fn objects(remark: &str) -> bool {
    let remark = remark.to_lowercase().replace("not correct", "wrong").replace("not ok", "wrong");
    let words =
        Vec::from_iter(remark.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()));
    let openings = "wrong incorrect bad fail failed error escape reject rejected disagree";
    let says_so = |(before, word): (&&str, &&str)| {
        ["wrong", "incorrect"].contains(word) && !["not", "nothing", "no", "t"].contains(before)
    };
    words.first().is_some_and(|first| openings.split(' ').contains(first))
        || words.iter().tuple_windows().any(says_so)
}

impl Returned {
    pub fn truth(&self) -> Result<Option<Truth>, Error> {
        let label = canonical(&self.label);
        let unknown = || {
            Error::request(
                format!("{}: the label `{label}` is not `correct` or `wrong`", self.place),
                "correct it, or say what it means, as in `--value ground_truth:correct=yes`; nothing was added",
            )
        };
        (!label.is_empty()).then(|| Truth::from_label(&label).ok_or_else(unknown)).transpose()
    }
}

/// The rows of a workbook's other tabs, less those that copy a row of `table` with or without its label.
fn beside_table(
    rows: Vec<(String, Vec<String>)>,
    table: Option<&str>,
) -> Vec<(String, Vec<String>)> {
    let filled = rows.into_iter().map(|(tab, mut cells)| {
        cells.retain(|it| !it.trim().is_empty());
        (tab, cells)
    });
    let (own, mut others): (Vec<_>, Vec<_>) =
        filled.partition(|(tab, _)| Some(&*normalize_name(tab)) == table);
    others.retain(|(_, cells)| {
        let is_original = |row: &[String]| {
            cells.len() + 1 >= row.len().max(3) && cells.iter().all(|it| row.contains(it))
        };
        !own.iter().any(|(_, row)| is_original(row))
    });
    others
}

/// Whether a text has a name, and not only a longer one that contains it.
fn has_name(text: &str, name: &str) -> bool {
    let is_whole = |(at, _)| {
        let (before, after) =
            (text.get(..at).unwrap_or_default(), text.get(at + name.len()..).unwrap_or_default());
        !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric)
    };
    !name.is_empty() && text.match_indices(name).any(is_whole)
}

/// The mapping's own words for `wrong`.
fn words_for_wrong(mapping: &Mapping) -> Vec<String> {
    let tables =
        mapping.values.iter().filter(|(name, _)| normalize_name(name) == column::GROUND_TRUTH);
    let labels = tables.flat_map(|(_, tables)| &tables.0).flat_map(|table| &table.labels);
    let wrong = labels.filter(|(label, _)| Truth::from_label(label) == Some(Truth::Wrong));
    wrong.flat_map(|(_, words)| words.iter()).map(|it| canonical(it).to_lowercase()).collect()
}

pub(super) fn read(path: &Path, mapping: &Mapping, state: &State) -> Result<Vec<Returned>, Error> {
    if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"))
        && let Ok(tasks) =
            serde_json::from_slice::<Vec<Task>>(&read_bytes(path, MAX_RECORDS_BYTES)?)
    {
        return Ok(tasks.iter().flat_map(|task| task.rows(path)).collect());
    }
    // A mapping that takes labels from elsewhere must not hide those in the sheet's own column.
    let mut both = mapping.clone();
    both.columns.insert(OWN_LABEL.to_owned(), [column::GROUND_TRUTH].into_iter().collect());
    let is_moved = sources(mapping, column::GROUND_TRUTH) != [column::GROUND_TRUTH];
    let open = |mapping| laas_import::open(&[path.to_owned()], mapping);
    let dataset = is_moved.then(|| open(&both).ok()).flatten().map_or_else(|| open(mapping), Ok)?;
    let names = [column::ACTION_ID, column::GROUND_TRUTH, OWN_LABEL, "labels.action_id"];
    let names = Vec::from_iter(names.into_iter().chain(RESERVED).map(String::from));
    let (mut rows, asides) = (Vec::new(), Asides::of(path)?);
    let ids = sources(mapping, column::ACTION_ID);
    let is_header = |row: &[String]| row.iter().any(|it| ids.contains(&normalize_name(it)));
    let table = asides.rows.iter().find(|(_, row)| is_header(row)).map(|(sheet, _)| sheet.clone());
    let table = mapping.sheet.clone().or(table).map(|it| normalize_name(&it));
    // An audit that waits for several people's labels may get them from a sheet each.
    let is_one_of_several = mapping.sheet.is_some() && state.design.labellers > 1;
    let tabs =
        if is_one_of_several { Vec::new() } else { beside_table(asides.rows, table.as_deref()) };
    let wrong = words_for_wrong(mapping);
    let spelt_out = |text: &String| {
        if wrong.contains(&canonical(text).to_lowercase()) {
            "wrong".to_owned()
        } else {
            text.clone()
        }
    };
    let is_shown = |name: &str| {
        state.shown.iter().map(|(_, it)| normalize_name(it)).any(|it| {
            name.strip_prefix(&it).is_some_and(|rest| {
                rest.is_empty() || rest.contains("part") || rest.ends_with("action")
            })
        })
    };
    for source in dataset.sources() {
        let has = |name: &str| source.columns().iter().any(|held| normalize_name(held) == name);
        let label = if has(ANNOTATION) && has(CHOICE) { CHOICE } else { column::GROUND_TRUTH };
        let labeller = if has(LABELLER) { LABELLER } else { ANNOTATOR };
        if let Some(lacking) = [column::ACTION_ID, label].into_iter().find(|name| !has(name)) {
            let (file, found) = (source.name().to_owned(), source.columns().to_vec());
            return Err(ScanError::MissingColumn { file, column: lacking.to_owned(), found }.into());
        }
        let mapped =
            mapping.columns.keys().flat_map(|name| sources(mapping, &normalize_name(name)));
        let known = [&names[..], &Vec::from_iter(mapped)].concat();
        let others = source.columns().iter().map(|name| normalize_name(name));
        if let Some(name) = others.clone().duplicates().find(|it| !it.is_empty()) {
            let help =
                "keep one, and save a second opinion as a file of its own; nothing was added";
            return Err(Error::content(path, format!("it has two columns like `{name}`"), help));
        }
        // Label Studio writes over an action's columns that have the names of its own.
        let is_tools = |name: &str| has(ANNOTATION) && TOOLS.contains(&name);
        let others = Vec::from_iter(
            others.filter(|name| name != label && name != column::ACTION_ID && !is_tools(name)),
        );
        // Any other may hold a second opinion, or say who labelled.
        let is_known = |name: &String| {
            known.contains(name) && (name != CHOICE || !mapping.columns.is_empty())
                || is_shown(name)
                || ["", "id"].contains(&&**name)
                || name.split('_').any(|word| ASIDES.split(' ').any(|it| it == word))
        };
        let (names, mut position) = ([&names[..], &others].concat(), 0);
        Picked::all(source.as_ref(), &names, |picked| {
            let [codes, ids, labels, labellers, annotations] =
                [CODE, column::ACTION_ID, label, labeller, ANNOTATION]
                    .map(|name| picked.text_or_blank(name));
            let remarks =
                others.iter().map(|name| picked.text_or_blank(name).map(|cells| (name, cells)));
            let remarks = remarks.collect::<Result<Vec<_>, ScanError>>()?;
            let is_filled = |cells: &[String]| cells.iter().any(|it| !it.trim().is_empty());
            if let Some((name, _)) =
                remarks.iter().find(|(name, cells)| !is_known(name) && is_filled(cells))
            {
                let help = "save a second opinion as a file of its own, name people in `labeller`, and put remarks in `notes`; nothing was added";
                return Err(Error::content(
                    path,
                    format!("its column `{name}` was not on the sheet"),
                    help,
                ));
            }
            let cells = codes?.into_iter().zip(ids?).zip(labels?).zip(labellers?).zip(annotations?);
            for (((((code, id), label), labeller), annotation), at) in cells.zip(0_usize..) {
                let place =
                    Place { file: source.name().to_owned(), row: source.row_number(position) };
                let own = remarks
                    .iter()
                    .filter_map(|(name, cells)| Some(((*name).clone(), cells.get(at)?.clone())));
                let own = own.map(|(name, text)| match name == OWN_LABEL {
                    true => (column::GROUND_TRUTH.to_owned(), spelt_out(&text)),
                    false => (name, text),
                });
                let comments = asides.comments.iter().filter(|(at, _)| *at == place.row);
                let comments =
                    comments.map(|(_, it)| ("a cell's comment".to_owned(), spelt_out(it)));
                let cells = own.chain(comments).collect();
                let names_it = |text: &String| has_name(text, &id) || has_name(text, &code);
                let named_on = tabs
                    .iter()
                    .find(|(_, row)| row.iter().any(names_it))
                    .map(|(tab, _)| tab.clone());
                rows.push(Returned {
                    place: place.to_string(),
                    code,
                    id,
                    label,
                    labeller,
                    annotation,
                    cells,
                    named_on,
                });
                position += 1;
            }
            Ok(())
        })?;
    }
    // A row that was moved to another tab has no row here to be held against.
    let is_moved = |cells: &[String]| {
        let names_one = |it: &Returned| {
            cells.iter().any(|cell| has_name(cell, &it.id) || has_name(cell, &it.code))
        };
        cells.len() > 2
            && cells
                .iter()
                .any(|it| Truth::from_label(&canonical(&spelt_out(it))) == Some(Truth::Wrong))
            && !rows.iter().any(names_one)
    };
    tabs.iter().find(|(_, cells)| is_moved(cells)).map_or(Ok(()), |(tab, _)| {
        let help = "put all of a sheet's rows on one tab; nothing was added";
        Err(Error::content(path, format!("its tab `{tab}` calls an action wrong"), help))
    })?;
    Ok(rows)
}

/// A task in Label Studio's full JSON export. Its predictions and drafts are no one's labels.
#[derive(Deserialize)]
struct Task {
    #[serde(default)]
    id: Value,
    data: Map<String, Value>,
    annotations: Vec<Annotation>,
    #[serde(default)]
    comments: Value,
}

#[derive(Deserialize)]
struct Annotation {
    #[serde(default)]
    id: Value,
    #[serde(default)]
    was_cancelled: bool,
    #[serde(default)]
    last_action: Value,
    /// A user's number, or an object that has it.
    #[serde(default)]
    completed_by: Value,
    #[serde(default)]
    result: Vec<Value>,
    #[serde(default)]
    reviews: Value,
    #[serde(default)]
    comments: Value,
}

impl Annotation {
    fn stands(&self) -> bool {
        let reviews = self.reviews.as_array().into_iter().flatten();
        let last = reviews.max_by_key(|it| it.get("id").and_then(Value::as_u64));
        !self.was_cancelled
            && self.last_action != "rejected"
            && last.is_none_or(|it| it.get("accepted") == Some(&true.into()))
    }
}

/// All that people wrote or chose in a part of an export.
fn written(value: &Value, is_written: bool) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(|it| written(it, is_written)).collect(),
        Value::Object(fields) => (fields.iter())
            .flat_map(|(key, it)| written(it, ["text", "comment", "choices"].contains(&&**key)))
            .collect(),
        other => Vec::from_iter(is_written.then(|| text(Some(other)))),
    }
}

fn text(value: Option<&Value>) -> String {
    let given = value.filter(|value| !value.is_null());
    given.map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned)).unwrap_or_default()
}

impl Task {
    fn rows(&self, path: &Path) -> Vec<Returned> {
        let made = self.annotations.iter().filter(|it| it.stands());
        // A sheet may have been labelled once before it was imported.
        let imported = self.data.iter().map(|(name, value)| (name.clone(), text(Some(value))));
        let imported = imported.filter(|(name, _)| name != column::ACTION_ID);
        let row = |Annotation { id, completed_by, result, reviews, comments, .. }: &Annotation| {
            let is_the_label =
                |it: &&Value| [CHOICE, column::GROUND_TRUTH].contains(&&*text(it.get("from_name")));
            let choices = result
                .iter()
                .filter(is_the_label)
                .filter_map(|it| it.pointer("/value/choices")?.as_array());
            let choices: Vec<_> = choices.flatten().map(|choice| text(Some(choice))).collect();
            Returned {
                place: format!("`{}`, task {}", path.display(), self.id),
                code: text(self.data.get(CODE)),
                id: text(self.data.get(column::ACTION_ID)),
                annotation: text(Some(id)),
                cells: (result.iter().filter(|it| !is_the_label(it)))
                    .chain([reviews, comments, &self.comments])
                    .flat_map(|it| written(it, false))
                    .map(|said| ("a comment or a review".to_owned(), said))
                    .chain(imported.clone())
                    .collect(),
                named_on: None,
                // Several choices are no label, and are refused as one.
                label: choices.join(" and "),
                labeller: text(completed_by.get("id").or(Some(completed_by))),
            }
        };
        made.map(row).collect()
    }
}
