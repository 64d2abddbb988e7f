//! What makes a result citable and attributable: canonical JSON, digests, keys and signatures.

mod digest;
mod document;
mod envelope;
mod key;
mod party;

pub use digest::{Digest, NotADigest};
pub use document::{Document, EvidenceId, EvidenceKind, NotAnEvidenceId, canonical_json};
pub use envelope::{Envelope, EnvelopeError, signed_bytes};
pub use key::{Independence, KeyError, PublicKey, Role, SecretKey, TrustedKey, TrustedKeys};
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
