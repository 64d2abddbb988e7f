//! Randomness, and tokens that stand for personal values.

use hmac::{Hmac, KeyInit, Mac};
use laas_evidence::Digest;
use sha2::Sha256;

use crate::Error;

/// What a row is looked up by.
pub(crate) type Key = [u8; 16];

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::Unavailable(format!("no randomness: {cause}")))?;
    Ok(bytes)
}

/// Gives equal values equal tokens. A plain digest of an account number could be searched for.
#[derive(Clone)]
pub(crate) struct Tokenizer(Hmac<Sha256>);

impl Tokenizer {
    pub fn new(secret: &[u8]) -> Option<Self> {
        Hmac::new_from_slice(secret).ok().map(Self)
    }

    pub fn digest(&self, parts: &[&[u8]]) -> Digest {
        let mut mac = self.0.clone();
        for part in parts {
            mac.update(&(part.len() as u64).to_le_bytes());
            mac.update(part);
        }
        <[u8; 32]>::from(mac.finalize().into_bytes()).into()
    }

    pub fn key(&self, parts: &[&[u8]]) -> Key {
        self.digest(parts).bytes().first_chunk().copied().unwrap_or_default()
    }

    pub fn token(&self, parts: &[&[u8]]) -> String {
        let mut digits = [0; 32];
        hex::encode_to_slice(self.key(parts), &mut digits).unwrap_or_default();
        ["tok_", str::from_utf8(&digits).unwrap_or_default()].concat()
    }

    /// The token of a principal, or of one of its sessions.
    pub fn party(&self, principal: &str, session: Option<&str>) -> String {
        self.token(&[principal.as_bytes(), session.unwrap_or_default().as_bytes()])
    }

    /// The key of one of an action's digests.
    pub fn action(&self, digest: Digest) -> Key {
        self.key(&[&digest.bytes()])
    }
}
