//! What makes a result citable and attributable: canonical JSON, digests, keys and signatures.
//!
//! A [`Document`] is a value in one fixed JSON spelling, and its [`EvidenceId`] is the SHA-256 of
//! that. An [`Envelope`] says which key signed some bytes. A [`Verifier`] and an [`Actor`] are the
//! parties that evidence is about, and each has a fingerprint of all that it depends on.
//!
//! ```
//! use laas_evidence::{Envelope, SecretKey};
//!
//! let key = SecretKey::generate()?;
//! let sealed = Envelope::seal("text/plain", b"1 escape in 3,000", &key)?;
//! let (payload, signer) = sealed.open("text/plain")?;
//! assert_eq!((payload.as_slice(), signer), (&b"1 escape in 3,000"[..], key.public()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod digest;
mod document;
mod envelope;
mod key;
mod likeness;
mod model_names;
mod party;

pub use digest::{Digest, NotADigest, canonical_json};
pub use document::{Document, EvidenceId, EvidenceKind, NotAnEvidenceId};
pub use envelope::{Envelope, EnvelopeError, signed_bytes};
pub use key::{
    Independence, KeyError, PublicKey, Role, RunProgram, SecretKey, TrustedKey, TrustedKeys,
};
pub use model_names::{base_model, base_models, declared_models, undated, without_provider};
pub use party::{Actor, Basis, Component, Dependency, Name, NotAName, Section, Verifier};

/// Stores a type as the text that its `Display` writes and its `FromStr` reads.
#[macro_export]
macro_rules! stored_as_text {
    ($name:ident, $pattern:expr) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(source)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "pattern": $pattern})
            }
        }
    };
}
