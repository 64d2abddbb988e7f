//! The Dead Simple Signing Envelope (DSSE), version 1, with one Ed25519 signature.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{KeyError, PublicKey, SecretKey};

/// Why an envelope was not opened.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum EnvelopeError {
    /// It holds something other than what was expected.
    #[error("it holds `{0}`, not what belongs here")]
    PayloadType(String),
    /// It is unsigned, or signed more than once.
    #[error("it has {0} signatures where one belongs")]
    Signatures(usize),
    /// The signature does not check out.
    #[error("its signature does not match its content")]
    Forged,
}

/// A payload and a signature over it and its type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct Signature {
    keyid: PublicKey,
    sig: String,
}

impl Envelope {
    /// Signs a payload. Only a key that is held elsewhere can fail to.
    pub fn seal(payload_type: &str, payload: &[u8], key: &SecretKey) -> Result<Self, KeyError> {
        let sig = BASE64_STANDARD.encode(key.sign(&signed_bytes(payload_type, payload))?);
        Ok(Self {
            payload_type: payload_type.to_owned(),
            payload: BASE64_STANDARD.encode(payload),
            signatures: vec![Signature { keyid: key.public(), sig }],
        })
    }

    /// The payload and the key that signed it. Whether to trust that key is the caller's question.
    pub fn open(&self, payload_type: &str) -> Result<(Vec<u8>, PublicKey), EnvelopeError> {
        if self.payload_type != payload_type {
            return Err(EnvelopeError::PayloadType(self.payload_type.clone()));
        }
        let [Signature { keyid, sig }] = self.signatures.as_slice() else {
            return Err(EnvelopeError::Signatures(self.signatures.len()));
        };
        let decode = |text| BASE64_STANDARD.decode(text).map_err(|_| EnvelopeError::Forged);
        let payload = decode(&self.payload)?;
        if !keyid.signed(&signed_bytes(payload_type, &payload), &decode(sig)?) {
            return Err(EnvelopeError::Forged);
        }
        Ok((payload, *keyid))
    }
}

/// What a signature is over: the specification's pre-authentication encoding.
pub fn signed_bytes(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    let header = format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len());
    [header.as_bytes(), payload].concat()
}
