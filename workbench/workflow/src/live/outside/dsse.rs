//! Opens the DSSE envelopes that other tools sign, with keys of any kind that they use.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use laas_gate::live::Rules;
use laas_gate::live::rules::SourceKind;
use rustls_pki_types::SubjectPublicKeyInfoDer;
use rustls_pki_types::pem::PemObject;
use serde_json::Value;
use webpki::{ALL_VERIFICATION_ALGS, RawPublicKeyEntity};

use super::json::{items, text_at};

/// An envelope's contents.
pub(super) struct Opened<'a> {
    pub payload_type: &'a str,
    pub payload: Vec<u8>,
    signatures: Vec<Vec<u8>>,
}

impl<'a> Opened<'a> {
    /// The envelope that `file` is or, as a Sigstore bundle, holds.
    pub fn of(file: &'a Value) -> Result<Option<Self>, &'static str> {
        let envelope = file.get("dsseEnvelope").unwrap_or(file);
        if envelope.get("payloadType").is_none() {
            return Ok(None);
        }
        let payload = decode(text_at(envelope, "/payload"));
        let signatures = items(envelope, "/signatures").iter();
        Ok(Some(Self {
            payload_type: text_at(envelope, "/payloadType"),
            payload: payload.ok_or("its envelope's payload cannot be read")?,
            signatures: signatures.filter_map(|it| decode(text_at(it, "/sig"))).collect(),
        }))
    }

    /// A signature's `keyid` is only a hint, and it names no algorithm, so each key is tried with
    /// those that suit it.
    pub fn is_signed_by_any(&self, signers: &BTreeSet<String>) -> bool {
        let message = laas_evidence::signed_bytes(self.payload_type, &self.payload);
        signers.iter().filter_map(|pem| public_key(pem)).any(|key| {
            let Ok(key) = RawPublicKeyEntity::try_from(&key) else { return false };
            ALL_VERIFICATION_ALGS.iter().any(|&algorithm| {
                self.signatures
                    .iter()
                    .any(|it| key.verify_signature(algorithm, &message, it).is_ok())
            })
        })
    }
}

/// DSSE allows either alphabet.
fn decode(text: &str) -> Option<Vec<u8>> {
    let standard = text.replace('-', "+").replace('_', "/");
    BASE64_STANDARD_NO_PAD.decode(standard.trim_end_matches('=')).ok()
}

/// The one public key in a text, whose lines may be indented.
fn public_key(pem: &str) -> Option<SubjectPublicKeyInfoDer<'static>> {
    let pem: String = pem.lines().flat_map(|line| [line.trim(), "\n"]).collect();
    let key = SubjectPublicKeyInfoDer::from_pem_slice(pem.as_bytes()).ok()?;
    // Rules are published for ever, so a private key must not come along with it.
    let alone = pem.matches("-----BEGIN ").count() == 1;
    (alone && RawPublicKeyEntity::try_from(&key).is_ok()).then_some(key)
}

/// Refuses rules with `signers` that could check nothing.
pub fn check_signers(rules: &Rules) -> Result<(), String> {
    for (name, source) in rules.sources.iter().filter(|(_, source)| !source.signers.is_empty()) {
        if source.kind != SourceKind::InToto {
            return Err(format!("source `{name}` has `signers`, which are only for `in_toto`"));
        }
        if source.signers.iter().any(|pem| public_key(pem).is_none()) {
            return Err(format!("a signer of source `{name}` is not one public key in PEM form"));
        }
    }
    Ok(())
}
