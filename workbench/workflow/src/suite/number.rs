//! Exact decimal arithmetic, since floating point would lose a cent in a large amount.

use std::fmt;

use serde_json::Value;

/// `units` over ten to the power of `places`.
#[derive(Clone, Copy)]
pub(super) struct Decimal {
    units: i128,
    places: u32,
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let units = format!("{whole}{fraction}").parse().ok()?;
        let places = u32::try_from(fraction.len()).ok()?;
        fraction.bytes().all(|it| it.is_ascii_digit()).then_some(Self { units, places })
    }

    pub fn of_json(value: &Value) -> Option<Self> {
        // JSON may write a fraction with an exponent, and Rust never does.
        let fraction = value.as_f64().filter(|_| value.is_f64()).map(|it| it.to_string());
        Self::parse(&fraction.unwrap_or(value.as_number()?.to_string()))
    }

    pub fn plus(self, other: Self) -> Option<Self> {
        let places = self.places.max(other.places);
        let scaled = |it: Self| it.units.checked_mul(10_i128.checked_pow(places - it.places)?);
        Some(Self { units: scaled(self)?.checked_add(scaled(other)?)?, places }.like(self))
    }

    pub fn times(self, other: Self) -> Option<Self> {
        let units = self.units.checked_mul(other.units)?;
        // More places than a good case has would give the fault away.
        let scale = 10_i128.checked_pow(other.places)?;
        Some(Self { units: units.checked_add(units.signum() * scale / 2)? / scale, ..self })
    }

    /// Its text, written as `model` is: with as many digits if that has leading zeros, and else with
    /// commas if that has them. A model too short to show commas goes by `usually_grouped`.
    pub fn written_like(self, model: &str, usually_grouped: bool) -> String {
        let (text, model) = (self.to_string(), model.trim_start_matches('-'));
        let (sign, text) = text.split_at(usize::from(self.units < 0));
        let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
        let (mut whole, width) = (whole.to_owned(), model.find('.').unwrap_or(model.len()));
        if model.starts_with('0') && width > 1 {
            whole = format!("{whole:0>width$}");
        } else if model.contains(',') || width <= 3 && usually_grouped {
            (1..whole.len()).rev().skip(2).step_by(3).for_each(|at| whole.insert(at, ','));
        }
        format!("{sign}{whole}{fraction}")
    }

    /// With no more places than the original had, where that loses nothing.
    fn like(mut self, original: Self) -> Self {
        while self.places > original.places && self.units % 10 == 0 {
            self = Self { units: self.units / 10, places: self.places - 1 };
        }
        self
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = self.places as usize;
        let digits = format!("{:0width$}", self.units.unsigned_abs(), width = places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        let (sign, point) =
            (if self.units < 0 { "-" } else { "" }, if places > 0 { "." } else { "" });
        write!(f, "{sign}{whole}{point}{fraction}")
    }
}
