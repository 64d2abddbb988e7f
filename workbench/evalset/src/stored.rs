//! The text or number that a stored value stands for, whatever its Arrow type.
//!
//! A value gives the same text in every batch and file. [`laas_counts::canonical`] then settles the
//! spellings that text itself can have.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::sync::{Arc, LazyLock};

use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, Float64Array, StringViewArray};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{ArrowError, DataType};
use regex::{Captures, Regex};
use serde_json::Value;

type Half = <Float16Type as ArrowPrimitiveType>::Native;

/// Each value as text. A float has the fewest digits that name it in its own width, so a 32-bit
/// 0.7 is `0.7`. NaN is missing, a time is in UTC, and 16 raw bytes are a UUID.
pub fn text(array: &ArrayRef) -> Result<StringViewArray, ArrowError> {
    use DataType as T;
    let by_arrow = |array: &dyn Array| Ok(cast(array, &T::Utf8View)?.as_string_view().clone());
    match array.data_type() {
        T::Dictionary(_, values) if !values.is_string() => text(&cast(array, values)?),
        // Adding zero makes -0 into 0.
        T::Float64 => Ok(written(
            array
                .as_primitive::<Float64Type>()
                .iter()
                .map(|value| value.filter(|number| !number.is_nan()).map(|number| number + 0.0)),
        )),
        T::Float32 => Ok(written(
            array
                .as_primitive::<Float32Type>()
                .iter()
                .map(|value| value.filter(|number| !number.is_nan()).map(|number| number + 0.0)),
        )),
        T::Float16 => Ok(written(array.as_primitive::<Float16Type>().iter().map(shortest_half))),
        kind if is_decimal(kind) => {
            let padded: StringViewArray = by_arrow(array)?;
            Ok(padded.iter().map(|cell| cell.map(without_trailing_zeros)).collect())
        }
        T::Timestamp(unit, Some(_)) => {
            by_arrow(&cast(&cast(array, &T::Int64)?, &T::Timestamp(*unit, None))?)
        }
        T::FixedSizeBinary(_) => {
            // Some random UUIDs are valid UTF-8 too, so only printable bytes count as text here.
            let read = |bytes: &[u8]| match bytes.iter().all(|byte| (b' '..=b'~').contains(byte)) {
                true => String::from_utf8_lossy(bytes).into_owned(),
                false => in_hex(bytes),
            };
            Ok(written(array.as_fixed_size_binary().iter().map(|bytes| bytes.map(read))))
        }
        T::Binary | T::LargeBinary | T::BinaryView => {
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            Ok(match cast_with_options(array, &T::Utf8View, &strict) {
                Ok(text) => text.as_string_view().clone(),
                Err(_) => {
                    let bytes = cast(array, &T::BinaryView)?;
                    bytes.as_binary_view().iter().map(|bytes| bytes.map(text_of_bytes)).collect()
                }
            })
        }
        kind if kind.is_nested() => Err(ArrowError::CastError(
            "it holds lists or records; name one field with dots, as in `scores.0.value`".into(),
        )),
        _ => by_arrow(array),
    }
}

/// A dictionary or a list as JSON, where pandas has saved it as Python prints it. JSON is unchanged.
pub fn as_json(text: &str) -> Cow<'_, str> {
    static TOKENS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|True|False|None|nan"#).ok()
    });
    let respell = |found: &Captures| match found.get_match().as_str() {
        "None" | "nan" => "null".to_owned(),
        word @ ("True" | "False") => word.to_lowercase(),
        quoted if quoted.starts_with('"') => quoted.to_owned(),
        quoted => {
            let parts = quoted.get(1..quoted.len() - 1).unwrap_or_default().split(r"\\");
            let parts = parts
                .map(|part| part.replace(r"\'", "'").replace('"', "\\\"").replace(r"\x", r"\u00"));
            format!("\"{}\"", parts.collect::<Vec<_>>().join(r"\\"))
        }
    };
    let tokens = TOKENS.as_ref().filter(|_| text.starts_with(['{', '[']) && text.contains('\''));
    tokens.map_or(text.into(), |tokens| tokens.replace_all(text, respell))
}

/// The value in an array of one.
pub fn to_json(cell: &ArrayRef) -> Result<Value, ArrowError> {
    json_of(cell, false)
}

/// The same with nothing lost: a float that JSON lacks is text, and a repeated key is an error.
pub fn to_whole_json(cell: &ArrayRef) -> Result<Value, ArrowError> {
    json_of(cell, true)
}

fn json_of(cell: &ArrayRef, is_whole: bool) -> Result<Value, ArrowError> {
    use DataType as T;
    let to_json = |cell: &ArrayRef| json_of(cell, is_whole);
    let each = |items: &ArrayRef| {
        (0..items.len()).map(|at| to_json(&items.slice(at, 1))).collect::<Result<Vec<_>, _>>()
    };
    let written = |cell: &ArrayRef| Ok::<_, ArrowError>(text(cell)?.value(0).to_owned());
    Ok(match cell.data_type() {
        _ if cell.logical_null_count() > 0 => Value::Null,
        T::Dictionary(_, values) => to_json(&cast(cell, values)?)?,
        T::Struct(fields) => {
            let names = fields.iter().map(|field| field.name().clone());
            let values = cell.as_struct().columns().iter().map(to_json);
            names.zip(values.collect::<Result<Vec<_>, _>>()?).collect()
        }
        T::List(item) | T::LargeList(item) | T::FixedSizeList(item, _) => {
            each(&cast(cell, &T::LargeList(item.clone()))?.as_list::<i64>().value(0))?.into()
        }
        T::Map(..) => {
            let entries = cell.as_map().value(0);
            let keys = text(entries.column(0))?;
            let pairs = keys.iter().map(Option::unwrap_or_default).zip(each(entries.column(1))?);
            let map: Value = pairs.collect();
            if is_whole && map.as_object().is_some_and(|it| it.len() < keys.len()) {
                return Err(ArrowError::CastError("a map has a key twice".into()));
            }
            map
        }
        T::Boolean => cell.as_boolean().value(0).into(),
        kind if kind.is_integer() => written(cell)?.parse().unwrap_or_default(),
        kind if kind.is_floating() => match Value::from(written(cell)?.parse::<f64>().ok()) {
            Value::Null if is_whole => arrow_cast::display::array_value_to_string(cell, 0)?.into(),
            number => number,
        },
        kind if kind.is_numeric() => arrow_cast::display::array_value_to_string(cell, 0)?.into(),
        _ => written(cell)?.into(),
    })
}

/// The number that each value's [`text`] names, if the values are stored as numbers.
pub fn numbers(array: &ArrayRef) -> Result<Option<Float64Array>, ArrowError> {
    let exact = match array.data_type() {
        kind if kind.is_integer() || *kind == DataType::Float64 => Arc::clone(array),
        kind if kind.is_numeric() => Arc::new(text(array)?),
        _ => return Ok(None),
    };
    Ok(Some(cast(&exact, &DataType::Float64)?.as_primitive().clone()))
}

/// The size from which floats of this type cannot tell whole numbers apart.
pub fn first_inexact(kind: &DataType) -> Option<f64> {
    let digits = match kind {
        DataType::Float64 => f64::MANTISSA_DIGITS,
        DataType::Float32 => f32::MANTISSA_DIGITS,
        DataType::Float16 => Half::MANTISSA_DIGITS,
        DataType::Dictionary(_, values) => return first_inexact(values),
        _ => return None,
    };
    Some((1_u64 << digits) as f64)
}

/// `number` as a column of this type would hold it.
pub fn rounded_to(kind: &DataType, number: f64) -> f64 {
    match kind {
        DataType::Float32 => f64::from(number as f32),
        DataType::Float16 => Half::from_f64(number).to_f64(),
        DataType::Dictionary(_, values) => rounded_to(values, number),
        _ => number,
    }
}

/// What a 16-bit float of this very number becomes when it is widened, if there is such a float.
pub fn widened_half(number: f64) -> Option<f64> {
    let half = Half::from_f64(number);
    (shortest_half(Some(half)) == Some(number)).then(|| half.to_f64())
}

/// Ids in the type from which version 0.1.0 took their hashes. Workspaces hold those hashes.
pub fn as_first_released(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.data_type() {
        DataType::FixedSizeBinary(_) => cast(array, &DataType::BinaryView),
        kind if kind.is_floating() => cast(array, &DataType::Float64),
        kind if is_decimal(kind) || kind.is_temporal() => cast(array, &DataType::Utf8View),
        _ => Ok(Arc::clone(array)),
    }
}

/// Bytes as the text that they hold or, if they hold none, in hexadecimal.
pub(crate) fn text_of_bytes(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| in_hex(bytes).into(), Cow::Borrowed)
}

fn in_hex(bytes: &[u8]) -> String {
    let mut digits = hex::encode(bytes);
    if bytes.len() == 16 {
        [20, 16, 12, 8].into_iter().for_each(|at| digits.insert(at, '-'));
    }
    digits
}

fn is_decimal(kind: &DataType) -> bool {
    kind.is_numeric() && !kind.is_integer() && !kind.is_floating()
}

fn without_trailing_zeros(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}

/// No library here prints a 16-bit float in its own width. Five digits always name one.
fn shortest_half(value: Option<Half>) -> Option<f64> {
    let value = value.filter(|number| !number.is_nan())?;
    let rounded = (0..5).filter_map(|places| format!("{:.places$e}", value.to_f64()).parse().ok());
    rounded.map(|number: f64| number + 0.0).find(|&number| Half::from_f64(number) == value)
}

fn written<T: Display>(values: impl ExactSizeIterator<Item = Option<T>>) -> StringViewArray {
    let (mut cells, mut cell) = (StringViewBuilder::with_capacity(values.len()), String::new());
    for value in values {
        cell.clear();
        let is_written = value.is_some_and(|value| write!(cell, "{value}").is_ok());
        cells.append_option(is_written.then_some(&cell));
    }
    cells.finish()
}

/// As [`text`], with lists as JSON. A record has none, since its fields are columns too.
pub fn as_text(array: &ArrayRef) -> Option<StringViewArray> {
    let item = |row| to_json(&array.slice(row, 1)).ok().filter(|it| !it.is_null());
    match array.data_type() {
        DataType::Struct(_) => None,
        kind if kind.is_nested() => {
            Some((0..array.len()).map(|row| Some(item(row)?.to_string())).collect())
        }
        _ => text(array).ok(),
    }
}
