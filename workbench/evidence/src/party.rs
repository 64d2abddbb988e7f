//! Whom evidence is about.

use std::collections::BTreeMap;
use std::str::FromStr;

use laas_policy::VerifierKind;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::Digest;

const MAX_NAME_BYTES: usize = 200;

/// The id of a verifier, an actor, a lineage or a claim class.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
pub struct Name(String);

/// Text that a decision record could not repeat exactly.
#[derive(Debug, thiserror::Error)]
#[error("a name is 1 to {MAX_NAME_BYTES} bytes of text on one line")]
pub struct NotAName;

impl Name {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::borrow::Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = NotAName;

    fn from_str(text: &str) -> Result<Self, NotAName> {
        let text = text.trim();
        let valid = (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.contains(char::is_control);
        if valid { Ok(Self(text.to_owned())) } else { Err(NotAName) }
    }
}

crate::stored_as_text!(Name, "^\\S(.*\\S)?$");

/// Something that a party's behaviour depends on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Dependency {
    /// A stated value, such as a model's name.
    Value(String),
    /// A file's content. Moving the file changes nothing.
    File(Digest),
}

/// One verifier, alone or as a member of a stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Component {
    /// What eval sets and decision records call it.
    pub id: Name,
    /// What kind of thing it is.
    #[serde(rename = "type")]
    pub kind: VerifierKind,
    /// Its model family, or `n/a`.
    pub lineage: Name,
    /// What would make it a different verifier.
    pub depends_on: BTreeMap<String, Dependency>,
}

/// One version of a verifier.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Verifier {
    /// The verifier as a whole.
    #[serde(flatten)]
    pub whole: Component,
    /// Bound to one fingerprint for good.
    pub version: Version,
    /// A stack's members, sorted by id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Component>,
}

impl Verifier {
    /// The dependency that holds the digest of a scorecard.
    pub const SCORECARD: &str = "mapping.scorecard";

    /// Whether its members' outputs are weighed, so that it may pass what one of them fails.
    pub fn is_scorecard(&self) -> bool {
        self.whole.depends_on.contains_key(Self::SCORECARD)
    }

    /// `id@version`.
    pub fn pin(&self) -> String {
        format!("{}@{}", self.whole.id, self.version)
    }

    /// The digest of all that its behaviour depends on.
    pub fn fingerprint(&self) -> Digest {
        let Component { kind, lineage, depends_on, .. } = &self.whole;
        Digest::of_json(&(kind, lineage, depends_on, &self.members))
    }

    /// What gives verdicts: a stack's members, or else the verifier itself.
    pub fn parts(&self) -> &[Component] {
        if self.members.is_empty() { std::slice::from_ref(&self.whole) } else { &self.members }
    }

    /// The verifier itself and then its members.
    pub fn components(&self) -> impl Iterator<Item = &Component> {
        std::iter::once(&self.whole).chain(&self.members)
    }
}

/// The agent whose actions are verified.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Actor {
    /// What eval sets and decision records call it.
    pub id: Name,
    /// Its model family.
    pub lineage: Name,
    /// What would make it a different actor.
    pub depends_on: BTreeMap<String, Dependency>,
}

impl Actor {
    /// The digest of its id and all that its behaviour depends on.
    pub fn fingerprint(&self) -> Digest {
        Digest::of_json(self)
    }
}

/// Why a verifier counts as independent of the actor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// It is an exact check.
    Deterministic,
    /// It is a model of another family, which is enough below the independence floor.
    DistinctLineage,
    /// It is a model of another family, and its errors were shown to be little correlated.
    DistinctLineageLowCorrelation,
    /// It is a person.
    Human,
}

laas_policy::shown_as_stored!(Basis);

/// The three kinds of data in a qualification plan.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    /// Representative cases, for the escape rate.
    Backtest,
    /// Cases that both parties attempted, for phi.
    Independence,
    /// Known-bad cases and controls.
    NegativeSuite,
}

laas_policy::shown_as_stored!(Section);
