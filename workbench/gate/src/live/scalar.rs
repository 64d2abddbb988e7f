//! The small values that rules and records are made of.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use laas_counts::canonical::is_placeholder;

use super::spelling::may_be_same;

/// Facts by name.
pub type Facts = BTreeMap<String, Scalar>;

/// The value of a fact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, derive_more::Display)]
#[serde(untagged, expecting = "a fact is text, a number, true or false")]
#[expect(missing_docs, reason = "the variants are JSON's")]
pub enum Scalar {
    Bool(bool),
    Number(f64),
    Text(String),
}

impl Scalar {
    /// Values of two types are neither equal nor different: `"2"` and `2` may be one thing.
    pub fn same(&self, other: &Self) -> Option<bool> {
        (std::mem::discriminant(self) == std::mem::discriminant(other)).then(|| self == other)
    }

    pub(crate) fn order(&self, other: &Self) -> Option<Ordering> {
        let (Self::Number(ours), Self::Number(theirs)) = (self, other) else { return None };
        ours.partial_cmp(theirs)
    }

    /// Whether both are known to be of one type, and no spelling of each other.
    pub(crate) fn differs_from(&self, other: &Self) -> bool {
        let [own, its] = [self, other].map(Self::to_string);
        // A collector whose lookup fails sends such text.
        let is_unknown = |text: &str| text.trim().is_empty() || is_placeholder(text.trim());
        self.same(other) == Some(false)
            && !is_unknown(&own)
            && !is_unknown(&its)
            && !may_be_same(&own, &its)
    }

    /// Whether this is that text, or a number or boolean that is written so.
    pub(crate) fn reads(&self, text: &str) -> bool {
        if let Self::Text(own) = self { own == text } else { self.to_string() == text }
    }
}

/// What a person typed. It is a number only if it reads back the same, so `1.10` and a hash such
/// as `12e45` stay text. Double quotes make anything text.
impl From<&str> for Scalar {
    fn from(typed: &str) -> Self {
        let exact = |value: &Self| matches!(value, Self::Text(_)) || value.to_string() == typed;
        serde_json::from_str(typed).ok().filter(exact).unwrap_or_else(|| Self::Text(typed.into()))
    }
}

const MILLION: u128 = 1_000_000;
const NOT_AN_AMOUNT: &str = "an amount is a plain number that is not negative";

/// A quantity in whole millionths, so that ten times 0.1 is exactly 1. It is stored as decimal
/// text, which loses nothing.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "Scalar", into = "String")]
pub struct Amount(pub u128);

impl Amount {
    /// What an action with no amount adds to its window.
    pub const ONE: Self = Self(MILLION);

    /// Reads a JSON number, or one written as a string.
    pub(crate) fn read(value: &Value) -> Option<Self> {
        Self::deserialize(value).ok()
    }

    /// Reads one that may be negative, and says whether it is.
    pub(crate) fn read_signed(value: &Value) -> Option<(bool, Self)> {
        let text = Scalar::deserialize(value).ok()?.to_string();
        let size = text.strip_prefix('-');
        Some((size.is_some(), size.unwrap_or(&text).parse().ok()?))
    }

    /// The product, rounded up.
    pub fn times(self, rate: Self) -> Option<Self> {
        Some(Self(self.0.checked_mul(rate.0)?.div_ceil(MILLION)))
    }

    /// The quotient, rounded up.
    pub(crate) fn over(self, other: Self) -> Self {
        Self(self.0.saturating_mul(MILLION).div_ceil(other.0.max(1)))
    }

    /// The sum.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// Rounds up, so that however small it is, it counts for something.
impl FromStr for Amount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let plain =
            !whole.is_empty() && whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit());
        let millionths = format!("{whole}{fraction:0<6.6}").parse().ok().filter(|_| plain);
        let more = fraction.bytes().skip(6).any(|digit| digit != b'0');
        Ok(Self(millionths.ok_or(NOT_AN_AMOUNT)?).plus(Self(more.into())))
    }
}

impl TryFrom<Scalar> for Amount {
    type Error = &'static str;

    fn try_from(value: Scalar) -> Result<Self, Self::Error> {
        value.to_string().parse()
    }
}

impl From<Amount> for String {
    fn from(Amount(millionths): Amount) -> Self {
        let text = format!("{}.{:06}", millionths / MILLION, millionths % MILLION);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    }
}

/// A length of time, written as `90s`, `15m`, `8h` or `30d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(SignedDuration);

impl Period {
    /// That many minutes.
    pub const fn minutes(minutes: i64) -> Self {
        Self(SignedDuration::from_mins(minutes))
    }

    /// That many times 24 hours.
    pub const fn days(days: i64) -> Self {
        Self::minutes(days * 24 * 60)
    }

    /// How long it is.
    pub fn length(self) -> std::time::Duration {
        self.0.unsigned_abs()
    }

    /// When it ends, if it starts at this time.
    pub fn after(self, start: Timestamp) -> Timestamp {
        start.checked_add(self.0).unwrap_or(Timestamp::MAX)
    }

    /// When it starts, if it ends at this time.
    pub fn before(self, end: Timestamp) -> Timestamp {
        end.checked_sub(self.0).unwrap_or(Timestamp::MIN)
    }
}

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let span = text.trim().parse::<Span>().ok();
        let length = span.and_then(|s| s.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
        let sensible = |period: &Self| period.0.is_positive() && *period <= Self::days(36_500);
        let period = length.map(Self).filter(sensible);
        period.ok_or("a period is written as `90s`, `15m`, `8h` or `30d`, up to 36500d")
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = self.0.as_hours() / 24;
        if *self == Self::days(days) { write!(f, "{days}d") } else { write!(f, "{:#}", self.0) }
    }
}

laas_evidence::stored_as_text!(Period, "^\\S");
