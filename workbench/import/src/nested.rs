//! Fields inside lists and records as columns, named with dots: `judgments.0.decision`.
//!
//! A record's fields are always columns. A list can be of any length, so an item becomes a column
//! only where something names it. A cell of text is read as JSON.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringViewArray, UInt64Array};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType};
use arrow_select::take::take;
use itertools::Itertools;
use laas_evalset::{
    ScanError, Source, dates_verdicts, may_group_rows, may_hold_inputs, may_hold_versions,
    may_name_cases, may_number_repeats, normalize_name, stored,
};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Mapping;
use crate::derived::{Derived, Recipe};
use crate::mapping::can_be_mapped;
use crate::read::json::without_non_finite;
use crate::read::json_path::{self, choose_key, first_step, position};
use crate::read::json_row::cell;

/// A column that lies inside another.
pub(crate) struct Field {
    pub name: String,
    /// The position of the outer column.
    pub root: usize,
    path: String,
    /// Whether a cell that cannot be parsed only lacks it. That is safe for a verdict alone.
    may_be_unreadable: bool,
}

impl Field {
    /// Those of records, and those of `wanted` that some row has.
    pub fn all(
        source: &dyn Source,
        wanted: &[&str],
        mapping: &Mapping,
    ) -> Result<Vec<Self>, ScanError> {
        let mut fields = Vec::new();
        for (root, name) in source.columns().iter().enumerate() {
            let paths = match source.data_type(root) {
                Some(kind @ DataType::Struct(_)) => record_paths(&kind),
                Some(kind) if kind.is_primitive() || can_be_mapped(&normalize_name(name)) => {
                    Vec::new()
                }
                _ => grouping_keys(source, root, name, !mapping.is_recorded),
            };
            fields.extend(paths.into_iter().map(|path| Self {
                name: format!("{name}.{path}"),
                root,
                path,
                may_be_unreadable: false,
            }));
        }
        for &name in wanted.iter().filter(|name| name.contains('.')) {
            let is_listed =
                fields.iter().any(|held| normalize_name(&held.name) == normalize_name(name));
            if let Some((root, Some(path))) =
                choose_key(source.columns(), name).filter(|_| !is_listed)
            {
                let may_be_unreadable =
                    mapping.is_recorded || mapping.outputs().any(|output| output == name);
                let field =
                    Self { name: name.to_owned(), root, path: path.to_owned(), may_be_unreadable };
                // A mistyped path is then a missing column, and not a column of missing labels.
                if field.occurs_in(source)? {
                    fields.push(field);
                }
            }
        }
        Ok(fields)
    }

    fn occurs_in(&self, source: &dyn Source) -> Result<bool, ScanError> {
        for outer in source.values(&[self.root]).flatten_ok() {
            let values = self.values(source.name(), &outer?)?;
            if values.logical_null_count() < values.len() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Its value in each row of the outer column, or none where a row lacks it.
    pub fn values(&self, file: &str, root: &ArrayRef) -> Result<ArrayRef, ScanError> {
        descend(root, &self.path, self.may_be_unreadable)
            .map_err(|cause| ScanError::column_type(file, &self.name, cause))
    }
}

/// The keys like `cluster` or `judge_version` in the first rows of a map, or of text that holds objects. As
/// columns, they cannot be overlooked.
fn grouping_keys(source: &dyn Source, root: usize, name: &str, is_today: bool) -> Vec<String> {
    const ROWS: usize = 1000;
    let keys = || {
        let array = source.first_values(root)?;
        let array = array.slice(0, array.len().min(ROWS));
        let keys: BTreeSet<String> = match array.as_map_opt() {
            Some(maps) => maps
                .iter()
                .flatten()
                .filter_map(|entries| stored::text(entries.column(0)).ok())
                .flat_map(|keys| keys.iter().flatten().map(str::to_owned).collect::<Vec<_>>())
                .collect(),
            None => {
                // pandas and DuckDB write dictionaries in ways that cannot all be parsed.
                let keys = |text: &str| -> Vec<_> {
                    if text.starts_with('{')
                        && let Ok(value) = without_non_finite(&stored::as_json(text)).parse()
                    {
                        return value_paths(&value);
                    }
                    let before_marks = text.split([':', '=']).filter(|_| text.starts_with('{'));
                    let words = before_marks.filter_map(|part| {
                        part.rsplit(['{', ',']).next().filter(|key| key.len() < part.len())
                    });
                    words.map(|key| key.trim().trim_matches(['"', '\'']).to_owned()).collect()
                };
                stored::text(&array).ok()?.iter().flatten().flat_map(keys).collect()
            }
        };
        let is_guarded = |key: &str| {
            is_today
                && (may_hold_versions(&format!("{name}.{key}"))
                    || dates_verdicts(key, false)
                    || may_hold_inputs(key)
                    || may_number_repeats(key)
                    || may_name_cases(key))
        };
        Some(keys.into_iter().filter(|key| may_group_rows(key) || is_guarded(key)).collect())
    };
    keys().unwrap_or_default()
}

fn value_paths(value: &Value) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten();
    let paths = fields.flat_map(|(key, inner)| match inner {
        Value::Object(_) => value_paths(inner).iter().map(|path| format!("{key}.{path}")).collect(),
        _ => vec![key.clone()],
    });
    paths.collect()
}

fn record_paths(kind: &DataType) -> Vec<String> {
    let DataType::Struct(fields) = kind else { return Vec::new() };
    let paths = fields.iter().flat_map(|field| match field.data_type() {
        inner @ DataType::Struct(_) => {
            record_paths(inner).iter().map(|path| format!("{}.{path}", field.name())).collect()
        }
        _ => vec![field.name().clone()],
    });
    paths.collect()
}

fn descend(array: &ArrayRef, path: &str, may_be_unreadable: bool) -> Result<ArrayRef, ArrowError> {
    use DataType as T;
    let pick = |values: &ArrayRef, choose: &dyn Fn(usize) -> Option<usize>| {
        let rows =
            (0..array.len()).map(|row| Some(array.is_valid(row).then(|| choose(row))?? as u64));
        take(values, &rows.collect::<UInt64Array>(), None)
    };
    let (step, after_step) = first_step(path);
    let (values, rest) = match array.data_type() {
        T::Struct(fields) => {
            let names: Vec<_> = fields.iter().map(|field| field.name()).collect();
            let (at, rest) = choose_key(&names, path).ok_or_else(|| {
                let found = laas_evalset::quoted_list(&names);
                ArrowError::CastError(format!("the record has no one field `{step}`, but {found}"))
            })?;
            (pick(array.as_struct().column(at), &Some)?, rest)
        }
        T::List(item)
        | T::LargeList(item)
        | T::FixedSizeList(item, _)
        | T::ListView(item)
        | T::LargeListView(item) => {
            let lists = cast(array, &T::LargeList(Arc::clone(item)))?;
            let lists = lists.as_list::<i64>();
            let item = |row| {
                let start = *lists.value_offsets().get(row)? as usize;
                Some(start + position(step, lists.value_length(row) as usize)?)
            };
            (pick(lists.values(), &item)?, after_step)
        }
        T::Map(..) => {
            let (maps, keys) = (array.as_map(), stored::text(array.as_map().keys())?);
            let entry = |row| {
                let start = *maps.value_offsets().get(row)? as usize;
                let entries = start..start + maps.value_length(row) as usize;
                let mut matching = entries.filter(|&at| keys.value(at) == step);
                matching.next().filter(|_| matching.next().is_none())
            };
            (pick(maps.values(), &entry)?, after_step)
        }
        _ => {
            let within = |text: Option<&str>| {
                let json = stored::as_json(text.unwrap_or_default());
                let json = without_non_finite(&json);
                let found = json_path::find(&json, path);
                let is_unreadable = || {
                    json.starts_with(['{', '['])
                        && serde_json::from_str::<&RawValue>(&json).is_err()
                };
                if found.is_none() && !may_be_unreadable && is_unreadable() {
                    return Err(ArrowError::ParseError(format!(
                        "`{json:.60}` is not JSON; save the set as Parquet or JSON"
                    )));
                }
                Ok(found.and_then(|found| Some(cell(found).ok()??.into_owned())))
            };
            return Ok(Arc::new(
                stored::text(array)?.iter().map(within).collect::<Result<StringViewArray, _>>()?,
            ));
        }
    };
    rest.map_or(Ok(Arc::clone(&values)), |rest| descend(&values, rest, may_be_unreadable))
}

/// The source with its [`Field`]s after its own columns.
pub(crate) fn with_fields(
    source: Box<dyn Source>,
    wanted: &[&str],
    mapping: &Mapping,
) -> Result<Box<dyn Source>, ScanError> {
    let (fields, file) = (Field::all(source.as_ref(), wanted, mapping)?, source.name().to_owned());
    let recipes = fields.into_iter().map(|field| {
        let (name, root, file) = (field.name.clone(), field.root, file.clone());
        (name, Recipe::new(vec![root], move |batch| field.values(&file, batch.cells(root)?.array)))
    });
    Ok(Derived::adding_any(source, recipes.collect()))
}
