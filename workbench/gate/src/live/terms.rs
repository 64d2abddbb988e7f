//! What a grant is bound to.

use laas_evidence::Digest;
use laas_policy::Tier;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Context;

/// What a grant is bound to. The gate fills in what its signer leaves out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Terms {
    /// The `pin` of the rules that it was signed under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Digest>,
    /// Whose actions it is for, or `*` for anyone's. With none, it is for actions with no principal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    /// Whether it also covers an action whose input is not trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub untrusted_input: Option<bool>,
    /// The highest tier that it covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_ct: Option<Tier>,
    /// The one action that it is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Digest>,
    /// The digest of the one input that it is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Digest>,
}

impl Terms {
    /// The principal of a grant that is for anyone.
    pub const ANYONE: &str = "*";

    /// Exactly what a decision was about.
    pub fn of(context: &Context, pin: Digest) -> Self {
        Self {
            rules: Some(pin),
            principal: context.principal.clone(),
            untrusted_input: context.input_trusted.map(|trusted| !trusted),
            max_ct: Some(context.ct),
            action: Some(context.action),
            input: context.input,
        }
    }

    /// The same, with the principal as the host names principals in [`Circumstances`].
    ///
    /// [`Circumstances`]: super::Circumstances
    #[must_use]
    pub fn concealed(self, conceal: impl Fn(&str) -> String) -> Self {
        let hide = |name: String| if name == Self::ANYONE { name } else { conceal(name.trim()) };
        Self { principal: self.principal.map(hide), ..self }
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            rules: self.rules.or(other.rules),
            principal: self.principal.or(other.principal),
            untrusted_input: self.untrusted_input.or(other.untrusted_input),
            max_ct: self.max_ct.or(other.max_ct),
            action: self.action.or(other.action),
            input: self.input.or(other.input),
        }
    }
}
