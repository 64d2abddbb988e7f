//! Arrays of any type, brought to the few forms that the scan works on.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BinaryViewArray, Float64Array, Int64Array};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, TimeUnit};

use super::identifiers::trim;
use crate::source::Convert;

/// Why an array could not be used.
pub(crate) enum Unusable {
    /// None of it can be.
    Type(ArrowError),
    /// The value at this position is missing.
    Missing(usize),
    /// The value at this position is not what the column needs.
    Value { at: usize, value: String, expected: &'static str, fix: &'static str },
}

impl From<ArrowError> for Unusable {
    fn from(error: ArrowError) -> Self {
        Self::Type(error)
    }
}

/// A column as text or as whole numbers, which stand for their decimal text.
pub(crate) enum Keys {
    Text(BinaryViewArray),
    Whole(Int64Array),
}

impl Keys {
    pub fn new(array: &ArrayRef) -> Result<Self, ArrowError> {
        use DataType as T;
        Ok(match array.data_type() {
            T::Utf8View => Self::Text(array.as_string_view().clone().to_binary_view()),
            T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => {
                Self::Text(cast(array, &T::BinaryView)?.as_binary_view().clone())
            }
            T::Dictionary(_, values) => Self::new(&cast(array, values)?)?,
            // pandas turns a column of integers into floats as soon as one is missing.
            other if other.is_floating() && inexact_float(array)?.is_none() => Self::whole(array)?,
            other if other.is_integer() && *other != T::UInt64 => Self::whole(array)?,
            other if other.is_nested() => {
                return Err(ArrowError::CastError("it holds lists or records".to_owned()));
            }
            _ => Self::new(&cast(array, &T::Utf8View)?)?,
        })
    }

    fn whole(array: &ArrayRef) -> Result<Self, ArrowError> {
        Ok(Self::Whole(cast(array, &DataType::Int64)?.as_primitive().clone()))
    }

    /// Reads a column of ids, none of which may be rounded.
    pub fn identifiers(array: &ArrayRef) -> Result<Self, Unusable> {
        if array.data_type().is_floating()
            && let Some((at, value)) = inexact_float(array)?
        {
            let fix = "floating-point numbers lose digits; store ids as text or integers";
            return Err(Unusable::Value {
                at,
                value: value.to_string(),
                expected: "an exact id",
                fix,
            });
        }
        Ok(Self::new(array)?)
    }

    /// Replaces `out` with what `convert` makes of each value.
    pub fn convert<C: Convert>(&self, convert: &mut C, out: &mut Vec<C::Out>) {
        out.clear();
        let nulls = match self {
            Self::Text(text) => {
                let values = text.bytes_iter().zip(text.views());
                out.extend(values.map(|(bytes, view)| convert.text(bytes, || *view)));
                text.nulls()
            }
            Self::Whole(numbers) => {
                out.extend(numbers.values().iter().map(|number| convert.whole(*number)));
                numbers.nulls()
            }
        };
        if let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) {
            let missing = out.iter_mut().zip(nulls).filter(|(_, valid)| !valid);
            missing.for_each(|(value, _)| *value = C::MISSING);
        }
    }

    /// The identifier at one position.
    pub fn get(&self, at: usize) -> Vec<u8> {
        match self {
            Self::Text(text) => trim(text.value(at)).to_vec(),
            Self::Whole(numbers) => numbers.value(at).to_string().into_bytes(),
        }
    }
}

/// The first float that is not a whole number small enough to be exact.
fn inexact_float(array: &ArrayRef) -> Result<Option<(usize, f64)>, ArrowError> {
    let digits = match array.data_type() {
        DataType::Float64 => f64::MANTISSA_DIGITS,
        DataType::Float32 => f32::MANTISSA_DIGITS,
        _ => 11,
    };
    let inexact =
        |x: &f64| !x.is_nan() && (x.fract() != 0.0 || x.abs() >= (1_u64 << digits) as f64);
    let floats = cast(array, &DataType::Float64)?;
    let mut floats = floats.as_primitive::<Float64Type>().iter().enumerate();
    Ok(floats.find_map(|(at, value)| Some((at, value.filter(inexact)?))))
}

/// A column of scores or times as numbers, with NaN where one is missing.
pub(super) fn numbers(array: &ArrayRef, times_allowed: bool) -> Result<Vec<f64>, Unusable> {
    let floats = |array: &dyn Array| -> Result<Float64Array, ArrowError> {
        Ok(cast(array, &DataType::Float64)?.as_primitive().clone())
    };
    let micros = |array: &dyn Array| {
        let times = cast(array, &DataType::Timestamp(TimeUnit::Microsecond, None))?;
        floats(&cast(&times, &DataType::Int64)?)
    };
    let or_nan = |numbers: Float64Array| numbers.iter().map(|n| n.unwrap_or(f64::NAN)).collect();
    if array.data_type().is_numeric() {
        return Ok(or_nan(floats(array)?));
    }
    if times_allowed && array.data_type().is_temporal() {
        return Ok(or_nan(micros(array)?));
    }
    let text: ArrayRef = Arc::clone(&cast(array, &DataType::Utf8View)?);
    let cells = || text.as_string_view().iter().map(|cell| cell.unwrap_or_default().trim());
    let times = || micros(&arrow_array::StringViewArray::from_iter_values(cells()));
    let times = times_allowed.then(times).transpose()?;
    let read = |(at, cell): (usize, &str)| {
        let time = times.as_ref().filter(|times| times.is_valid(at)).map(|times| times.value(at));
        cell.parse().ok().or(time).or(cell.is_empty().then_some(f64::NAN)).ok_or_else(|| {
            let (expected, fix) = match times_allowed {
                true => (
                    "a number or an RFC 3339 time",
                    "write times as 2027-03-01 or 2027-03-01T09:30:00Z",
                ),
                false => ("a number", "correct the value"),
            };
            Unusable::Value { at, value: cell.to_owned(), expected, fix }
        })
    };
    cells().enumerate().map(read).collect()
}
