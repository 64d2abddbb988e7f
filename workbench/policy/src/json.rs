//! JSON that means one thing: a repeated key, at any depth, is an error.
//!
//! Parsers disagree about which of two values wins, so a gate and an auditor could otherwise read
//! different records from the same bytes.

use std::borrow::Cow;
use std::fmt;

use serde::de::{
    Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess,
    Visitor,
};

/// Up to this many keys are compared pair by pair; more are sorted first.
const FEW_KEYS: usize = 16;
/// serde_json reads an object with such a key as the JSON inside its value, and nothing else does.
const RESERVED_KEYS: &str = "$serde_json::private::";

/// A JSON value whose strings borrow from the input where they can.
pub(crate) enum Json<'a> {
    Null,
    Bool(bool),
    Number(f64),
    String(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

/// Checks that `text` is one JSON value with no repeated key.
pub fn check_strict_json(text: &str) -> Result<(), serde_json::Error> {
    serde_json::from_str::<Json>(text).map(drop)
}

/// Reads `text`, once [`check_strict_json`] accepts it.
pub fn parse_strict_json<T: DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    check_strict_json(text)?;
    serde_json::from_str(text)
}

impl<'de> Deserialize<'de> for Json<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Self::Null;
        Slot(&mut json).deserialize(deserializer).map(|()| json)
    }
}

/// Reads a value into the place where it will stay. Returning each one costs more than reading it.
struct Slot<'s, 'de>(&'s mut Json<'de>);

impl<'de> Slot<'_, 'de> {
    fn fill<E>(self, json: Json<'de>) -> Result<(), E> {
        *self.0 = json;
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Slot<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Slot<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.fill(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.fill(Json::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.fill(Json::Number(value as f64))
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.fill(Json::Number(value as f64))
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.fill(Json::Number(value))
    }

    fn visit_borrowed_str<E>(self, value: &'de str) -> Result<(), E> {
        self.fill(Json::String(Cow::Borrowed(value)))
    }

    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        self.fill(Json::String(Cow::Owned(value.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<(), A::Error> {
        let mut items = Vec::new();
        while let Some(item) = source.next_element()? {
            items.push(item);
        }
        self.fill(Json::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<(), A::Error> {
        let mut fields = Vec::with_capacity(FEW_KEYS / 2);
        while let Some(Key(key)) = source.next_key()? {
            if key.starts_with(RESERVED_KEYS) {
                return Err(A::Error::custom(format_args!("key `{key}` is reserved")));
            }
            source.next_value_seed(Slot(&mut fields.push_mut((key, Json::Null)).1))?;
        }
        match repeated_key(&fields) {
            Some(key) => Err(A::Error::custom(format_args!("key `{key}` is repeated"))),
            None => self.fill(Json::Object(fields)),
        }
    }
}

fn repeated_key<'f>(fields: &'f [(Cow<str>, Json)]) -> Option<&'f str> {
    let keys = fields.iter().map(|(key, _)| key.as_ref());
    if fields.len() <= FEW_KEYS {
        let seen_before = |(at, key): &(usize, &str)| keys.clone().take(*at).any(|k| k == *key);
        return keys.clone().enumerate().find(seen_before).map(|(_, key)| key);
    }
    let mut sorted: Vec<_> = keys.collect();
    sorted.sort_unstable();
    sorted.array_windows().find(|[a, b]| a == b).map(|[key, _]| *key)
}
