//! The built-in changes to an input.

use std::sync::LazyLock;

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::Source;
use super::number::Decimal;

/// A number in text, with or without commas between its thousands. A hyphen after a word or a
/// digit is no sign.
#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:\B-)?(?:[0-9]{1,3}(?:,[0-9]{3})+\b|[0-9]+)(?:\.[0-9]+)?").expect("it is valid")
});

/// How many good cases show how numbers are written.
const MOST_LOOKED_AT: usize = 256;

/// A JSON Pointer into an input, in which `*` stands for any one item or field.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Pointer(String);

impl TryFrom<String> for Pointer {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.is_empty() || text.starts_with('/') {
            true => Ok(Self(text)),
            false => {
                Err("a place starts with `/`, as in \"/amount\", or is \"\" for the whole input")
            }
        }
    }
}

impl Pointer {
    /// One of the places that it stands for, whose value is `usable`.
    fn choose(
        &self,
        input: &Value,
        rng: &mut ChaCha8Rng,
        usable: impl Fn(&Value) -> bool,
    ) -> Option<String> {
        let below = |place: &String, token: &str| match (input.pointer(place), token) {
            (Some(Value::Array(items)), "*") => {
                (0..items.len()).map(|at| format!("{place}/{at}")).collect()
            }
            (Some(Value::Object(fields)), "*") => {
                let escaped = fields.keys().map(|key| key.replace('~', "~0").replace('/', "~1"));
                escaped.map(|key| format!("{place}/{key}")).collect()
            }
            _ => vec![format!("{place}/{token}")],
        };
        let mut places = self.0.split('/').skip(1).fold(vec![String::new()], |places, token| {
            places.iter().flat_map(|place| below(place, token)).collect()
        });
        places.retain(|place| input.pointer(place).is_some_and(&usable));
        places.choose(rng).cloned()
    }
}

/// docs/suite.md says what each does.
pub(super) enum Change {
    Add(Pointer, Vec<Decimal>),
    Multiply(Pointer, Vec<Decimal>),
    Set(Pointer, Vec<Value>),
    Swap([Pointer; 2]),
    Drop(Pointer),
    Repeat(Pointer),
    Borrow(Pointer),
    Insert(Pointer, Vec<String>),
}

impl Change {
    /// The changed input, unless it has no place for this. `others` lend their values.
    pub fn apply(&self, input: &Value, others: &[Source], rng: &mut ChaCha8Rng) -> Option<Value> {
        let (mut changed, any) = (input.clone(), |_: &Value| true);
        match self {
            Self::Add(at, numbers) | Self::Multiply(at, numbers) => {
                let has_one = |it: &Value| {
                    it.is_number() || it.as_str().is_some_and(|it| NUMBER.is_match(it))
                };
                let (place, number) = (at.choose(input, rng, has_one)?, *numbers.choose(rng)?);
                let work =
                    if matches!(self, Self::Add(..)) { Decimal::plus } else { Decimal::times };
                let mut theirs = others
                    .iter()
                    .take(MOST_LOOKED_AT)
                    .filter_map(|it| it.input.pointer(&place)?.as_str());
                let grouped =
                    theirs.any(|text| NUMBER.find_iter(text).any(|it| it.as_str().contains(',')));
                change_number(changed.pointer_mut(&place)?, |old| work(old, number), grouped, rng)?;
            }
            Self::Set(at, values) => {
                let place = at.choose(input, rng, any)?;
                *changed.pointer_mut(&place)? = values.choose(rng)?.clone();
            }
            Self::Swap([one, other]) => {
                let one = one.choose(input, rng, any)?;
                let other = other.choose(input, rng, any)?;
                let holds = |outer: &str, inner: &str| inner.starts_with(&format!("{outer}/"));
                if holds(&one, &other) || holds(&other, &one) {
                    return None;
                }
                *changed.pointer_mut(&one)? = input.pointer(&other)?.clone();
                *changed.pointer_mut(&other)? = input.pointer(&one)?.clone();
            }
            Self::Drop(at) => {
                let place = at.choose(input, rng, any)?;
                let (parent, key) = place.rsplit_once('/')?;
                match changed.pointer_mut(parent)? {
                    Value::Array(items) => drop(items.remove(key.parse().ok()?)),
                    other => {
                        let key = key.replace("~1", "/").replace("~0", "~");
                        other.as_object_mut()?.shift_remove(&key);
                    }
                }
            }
            Self::Repeat(at) => {
                let place = at.choose(input, rng, any)?;
                let value = input.pointer(&place)?;
                let parent = place.rsplit_once('/');
                match parent
                    .and_then(|(it, key)| Some((changed.pointer_mut(it)?.as_array_mut()?, key)))
                {
                    Some((items, key)) => items.insert(key.parse().ok()?, value.clone()),
                    None => {
                        *changed.pointer_mut(&place)? = format!("{0} {0}", value.as_str()?).into()
                    }
                }
            }
            Self::Borrow(at) => {
                let (place, lender) = (at.choose(input, rng, any)?, &others.choose(rng)?.input);
                let lent = lender.pointer(&at.choose(lender, rng, any)?)?;
                *changed.pointer_mut(&place)? = lent.clone();
            }
            Self::Insert(at, texts) => {
                let place = at.choose(input, rng, Value::is_string)?;
                let old = input.pointer(&place)?.as_str()?;
                *changed.pointer_mut(&place)? = format!("{old} {}", texts.choose(rng)?).into();
            }
        }
        Some(changed)
    }
}

/// Changes a number, or one of those in a text.
fn change_number(
    value: &mut Value,
    work: impl Fn(Decimal) -> Option<Decimal>,
    usually_grouped: bool,
    rng: &mut ChaCha8Rng,
) -> Option<()> {
    let Value::String(text) = value else {
        *value = work(Decimal::of_json(value)?)?.to_string().parse().ok()?;
        return Some(());
    };
    let found = Vec::from_iter(NUMBER.find_iter(text).map(|it| it.range())).choose(rng)?.clone();
    let written = text.get(found.clone())?;
    let old = Decimal::parse(&written.replace(',', ""))?;
    let new = work(old)?;
    // Writing the same number another way would make a good case look changed.
    if new.to_string() != old.to_string() {
        text.replace_range(found, &new.written_like(written, usually_grouped));
    }
    Some(())
}
