//! The lists and tables that a mapping is written with.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};
use toml::Value;

/// Names or values. In TOML it is one, or a list; numbers and booleans stand for their text.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Words(Vec<String>);

impl Words {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each word.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

/// Outer spaces and empty words are dropped.
impl<S: AsRef<str>> FromIterator<S> for Words {
    fn from_iter<I: IntoIterator<Item = S>>(words: I) -> Self {
        let words = words.into_iter().map(|word| word.as_ref().trim().to_owned());
        Self(words.filter(|word| !word.is_empty()).collect())
    }
}

impl TryFrom<Value> for Words {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let word = |value| match value {
            Value::String(text) => Ok(text),
            Value::Integer(number) => Ok(number.to_string()),
            Value::Float(number) => Ok(number.to_string()),
            Value::Boolean(flag) => Ok(flag.to_string()),
            other => Err(format!("expected text or a list of text, found {}", other.type_str())),
        };
        one_or_many(value).into_iter().map(word).collect()
    }
}

impl Serialize for Words {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_slice() {
            [only] => only.serialize(serializer),
            all => all.serialize(serializer),
        }
    }
}

/// Which values stand for which label, in the rows where `when` holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ValueTable {
    /// The values that other columns must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub when: BTreeMap<String, Words>,
    /// Each label's values.
    #[serde(flatten)]
    pub labels: BTreeMap<String, Words>,
}

/// One table or several. A row is read by the first whose `when` holds, and by no other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct ValueTables(pub Vec<ValueTable>);

impl TryFrom<Value> for ValueTables {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let table = |value: Value| value.try_into().map_err(|error| error.message().to_owned());
        one_or_many(value).into_iter().map(table).collect::<Result<_, _>>().map(Self)
    }
}

fn one_or_many(value: Value) -> Vec<Value> {
    match value {
        Value::Array(values) => values,
        one => vec![one],
    }
}
