//! The actions that a qualification speaks for.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::canonical::{as_it_looks, canonical};

/// The values that an action must have in some columns. The default covers every action.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Scope(BTreeMap<String, BTreeSet<String>>);

impl Scope {
    /// The column that parts tuning cases from test cases. It says nothing about an action.
    pub const SPLIT: &str = "split";
    /// Stands for any value, so long as there is one.
    pub const ANY: &str = "*";

    /// Keeps only actions with one of these values in a column, whose name is already normalized.
    /// Gives `false` when that leaves no action.
    pub fn limit<'a>(&mut self, column: &str, values: impl IntoIterator<Item = &'a str>) -> bool {
        let values: BTreeSet<_> = values.into_iter().map(|v| canonical(v).to_string()).collect();
        let allowed = self.0.entry(column.to_owned()).or_insert_with(|| values.clone());
        if allowed.contains(Self::ANY) {
            *allowed = values;
        } else if !values.contains(Self::ANY) {
            allowed.retain(|value| values.contains(value));
        }
        !allowed.is_empty()
    }

    /// Whether it covers every action.
    pub fn is_unlimited(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it covers every action that the other does.
    pub fn contains(&self, other: &Self) -> bool {
        self.0.iter().all(|(column, allowed)| {
            other
                .0
                .get(column)
                .is_some_and(|own| allowed.contains(Self::ANY) || own.is_subset(allowed))
        })
    }

    /// Whether some action could be inside both.
    pub fn meets(&self, other: &Self) -> bool {
        let mut both = self.clone();
        other.0.iter().all(|(column, values)| both.limit(column, values.iter().map(String::as_str)))
    }

    /// The columns in which it allows values that this narrower scope does not.
    pub fn wider_in<'a>(&self, narrower: &'a Self) -> impl Iterator<Item = &'a str> {
        let differing =
            narrower.0.iter().filter(|(column, allowed)| self.0.get(*column) != Some(allowed));
        differing.map(|(column, _)| column.as_str())
    }

    /// The columns that it limits.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Whether an action with these attributes is known to be inside. One whose value for a column
    /// is absent or blank is not.
    pub fn covers(&self, attributes: &[(impl AsRef<str>, impl AsRef<str>)]) -> bool {
        self.matches(attributes).all(|matched| matched == Some(true))
    }

    /// Whether such an action is known to be outside. This is for rules that being inside makes
    /// stricter, so that an unknown value does not help there either.
    pub fn excludes(&self, attributes: &[(impl AsRef<str>, impl AsRef<str>)]) -> bool {
        self.matches(attributes).any(|matched| matched == Some(false))
    }

    /// Whether rows with these values are outside it, however either side spells them.
    pub fn rules_out(&self, values: &BTreeMap<String, String>) -> bool {
        let spelt = |text: &str| {
            String::from_iter(text.to_lowercase().chars().filter(|c| c.is_alphanumeric()))
        };
        self.0.iter().filter(|(_, allowed)| !allowed.contains(Self::ANY)).any(
            |(column, allowed)| {
                values
                    .get(column)
                    .is_some_and(|value| allowed.iter().all(|it| spelt(it) != spelt(value)))
            },
        )
    }

    /// For each column, whether the action's value is allowed, if it has one.
    fn matches(
        &self,
        attributes: &[(impl AsRef<str>, impl AsRef<str>)],
    ) -> impl Iterator<Item = Option<bool>> {
        self.0.iter().map(|(column, allowed)| {
            // Two spellings of one name leave its value unknown.
            let mut named =
                attributes.iter().filter(|(name, _)| normalize_name(name.as_ref()) == *column);
            let (_, value) = named.next().filter(|_| named.next().is_none())?;
            let value = canonical(value.as_ref());
            (!value.is_empty()).then(|| allowed.contains(Self::ANY) || allowed.contains(&*value))
        })
    }
}

/// As in `channel = card or domestic, and region = eu`.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let condition = |(column, values): (&String, &BTreeSet<String>)| {
            format!("{column} = {}", Vec::from_iter(values.iter().cloned()).join(" or "))
        };
        match self.is_unlimited() {
            true => f.write_str("all actions"),
            false => f.write_str(&Vec::from_iter(self.0.iter().map(condition)).join(", and ")),
        }
    }
}

/// A column's name as it is compared: `Ground Truth` and `ground-truth` are `ground_truth`.
pub fn normalize_name(name: &str) -> String {
    let name = as_it_looks(name);
    let words = name.split(|c: char| c.is_whitespace() || c == '-').filter(|w| !w.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}
