//! Arrays of any type, brought to the few forms that the scan works on.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BinaryViewArray, Float64Array, Int64Array};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, TimeUnit};

use super::identifiers::{Spelling, shown};
use crate::source::Convert;
use crate::stored;

/// Why an array could not be used.
#[derive(derive_more::From)]
pub(crate) enum Unusable {
    /// None of it can be.
    #[from]
    Type(ArrowError),
    /// The value at this position is missing.
    Missing(usize),
    /// The value at this position is not what the column needs.
    Value { at: usize, value: String, expected: &'static str, fix: &'static str },
}

impl Unusable {
    pub fn inexact(at: usize, value: String) -> Self {
        let fix = "floating-point numbers lose digits; store ids as text or integers";
        Self::Value { at, value, expected: "an exact id", fix }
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
            T::Binary | T::LargeBinary | T::BinaryView => {
                Self::Text(cast(array, &T::BinaryView)?.as_binary_view().clone())
            }
            // Whole floats have the text of integers, which are quicker to read.
            other if other.is_floating() && inexact_float(array)?.is_none() => Self::whole(array)?,
            other if other.is_integer() && *other != T::UInt64 => Self::whole(array)?,
            _ => Self::Text(stored::text(array)?.to_binary_view()),
        })
    }

    fn whole(array: &ArrayRef) -> Result<Self, ArrowError> {
        Ok(Self::Whole(cast(array, &DataType::Int64)?.as_primitive().clone()))
    }

    /// Reads a column of ids, none of which may be rounded.
    pub fn identifiers(array: &ArrayRef, spelling: Spelling) -> Result<Self, Unusable> {
        if let Some((at, value)) = inexact_float(array)? {
            return Err(Unusable::inexact(at, value.to_string()));
        }
        Ok(match spelling {
            Spelling::AsStored => Self::new(&stored::as_first_released(array)?)?,
            _ => Self::new(array)?,
        })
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

    /// The text at one position.
    pub fn get(&self, at: usize) -> String {
        match self {
            Self::Text(text) => shown(text.value(at)),
            Self::Whole(numbers) => numbers.value(at).to_string(),
        }
    }
}

/// The first float that is not a whole number small enough to be exact.
fn inexact_float(array: &ArrayRef) -> Result<Option<(usize, f64)>, ArrowError> {
    let Some(limit) = stored::first_inexact(array.data_type()) else { return Ok(None) };
    let inexact = |x: &f64| !x.is_nan() && (x.fract() != 0.0 || x.abs() >= limit);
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
    // An infinite score is a failure of the scorer, as it is under a threshold.
    let finite = |number: f64| if number.is_finite() { number } else { f64::NAN };
    let or_nan =
        |numbers: Float64Array| numbers.iter().map(|n| n.map_or(f64::NAN, finite)).collect();
    if let Some(numbers) = stored::numbers(array)? {
        return Ok(or_nan(numbers));
    }
    if times_allowed && array.data_type().is_temporal() {
        return Ok(or_nan(micros(array)?));
    }
    let text = stored::text(array)?;
    let cells = || text.iter().map(|cell| cell.unwrap_or_default().trim());
    // BigQuery ends a time so. One with no zone is read in UTC.
    let bare = || cells().map(|cell| cell.trim_end_matches(" UTC"));
    let times = || micros(&arrow_array::StringViewArray::from_iter_values(bare()));
    let times = times_allowed.then(times).transpose()?;
    let read = |(at, cell): (usize, &str)| {
        let time = times.as_ref().filter(|times| times.is_valid(at)).map(|times| times.value(at));
        cell.parse().ok().or(time).or(cell.is_empty().then_some(f64::NAN)).map(finite).ok_or_else(
            || {
                let (expected, fix) = match times_allowed {
                    true => (
                        "a number or an RFC 3339 time",
                        "write times as 2027-03-01 or 2027-03-01T09:30:00Z",
                    ),
                    false => ("a number", "correct the value"),
                };
                Unusable::Value { at, value: cell.to_owned(), expected, fix }
            },
        )
    };
    cells().enumerate().map(read).collect()
}
