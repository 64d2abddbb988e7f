//! Bearer tokens. Only their digests are kept.

use std::fmt;

use jiff::Timestamp;
use laas_evidence::{Digest, Name};
use laas_gate::live::Period;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::tokenizer::random;
use crate::trace::Event;
use crate::{Error, Transaction};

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

impl fmt::Display for CallerRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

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

impl Transaction<'_> {
    /// Issues a token. It cannot be shown again.
    pub fn issue_token(&mut self, caller: Caller, valid_for: Period) -> Result<String, Error> {
        if caller.role == CallerRole::Actor
            && !self.policy.rules().actors.contains_key(&caller.name)
        {
            return Err(Error::NotFound("actor in the signed rules"));
        }
        let token = format!("laas_{}", hex::encode(random::<32>()?));
        let credential = Credential { caller, expires: valid_for.after(self.now) };
        self.store.add_credential(Digest::of(&token), &credential)?;
        self.append(None, Event::TokenIssued { credential })?;
        Ok(token)
    }

    /// Ends every token in a name, at once.
    pub fn revoke_tokens(&mut self, name: Name) -> Result<usize, Error> {
        let revoked = self.store.remove_credentials(Some(&name))?;
        if revoked == 0 {
            return Err(Error::NotFound("token"));
        }
        self.weighty = true;
        self.append(None, Event::TokensRevoked { name }).map(|_| revoked)
    }

    /// The tokens that work now.
    pub fn tokens(&self) -> Result<Vec<Credential>, Error> {
        self.store.credentials(self.now)
    }
}
