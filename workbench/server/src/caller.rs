//! Who is calling.

use jiff::Timestamp;
use laas_evidence::Name;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Error;

/// What a token may call. Authority itself comes only from signatures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CallerRole {
    /// Proposes, as itself.
    Actor,
    /// Holds the tools' credentials. It decides, commits and reports for any actor.
    Proxy,
    /// Reads the queue and the cases, and hands in signed records.
    Operator,
    /// Reads the metrics.
    Monitor,
}

laas_policy::shown_as_stored!(CallerRole);

/// Who is calling.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Caller {
    /// For an actor, its id.
    pub name: Name,
    /// What it may call.
    pub role: CallerRole,
}

/// A token that has been issued.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Credential {
    /// Whom it stands for.
    #[serde(flatten)]
    pub caller: Caller,
    /// When it stops working.
    #[schemars(with = "String")]
    pub expires: Timestamp,
}

impl Caller {
    /// Whoever has the state open in this process, which lets them take any role.
    pub fn local(role: CallerRole) -> Result<Self, Error> {
        Ok(Self { name: "local".parse().map_err(|_| Error::Unauthenticated)?, role })
    }
}
