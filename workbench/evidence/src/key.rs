//! Ed25519 keys, and the list of those that a reader trusts.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

const PUBLIC_PREFIX: &str = "ed25519:";
const SECRET_PREFIX: &str = "ed25519-secret:";
const PROGRAM_PREFIX: &str = "ed25519-program:";

/// Why a key could not be made or read. No message repeats the text, which may be a secret.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
pub enum KeyError {
    /// Not a public key.
    #[error("a public key is `ed25519:` and 64 lowercase hex digits")]
    Public,
    /// Not a private key.
    #[error("a private key is `ed25519-secret:` and 64 hex digits")]
    Secret,
    /// Not a role.
    #[error(
        "a role is `validator`, `reviewer`, `approver`, `gate`, `auditor`, `verifier`, `observer` or `source`"
    )]
    Role,
    /// A line of a trust file.
    #[error("line {line}: {cause}")]
    #[diagnostic(help("each line is a public key, its roles separated by commas, and a name"))]
    Line {
        /// Counted from 1.
        line: usize,
        /// What is wrong with it.
        cause: Box<KeyError>,
    },
    /// A trust file that trusts nobody.
    #[error("no key is listed")]
    Empty,
    /// The program that holds a key did not sign.
    #[error("the signing program of {key} {fault}")]
    #[diagnostic(help("it reads a message on standard input, and prints its Ed25519 signature"))]
    Program {
        /// The key.
        key: PublicKey,
        /// What it did.
        fault: String,
    },
    /// The system gave no randomness.
    #[error("cannot get randomness for a new key: {0}")]
    Randomness(getrandom::Error),
}

/// What a key may sign.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Writes the registry.
    Validator,
    /// Approves actions.
    Approver,
    /// Signs a gate's trace.
    Gate,
    /// Countersigns attestations.
    Auditor,
    /// Signs a verifier's verdicts. The key's name is the verifier's id.
    Verifier,
    /// States live facts.
    Observer,
    /// Signs evidence for assurance cases.
    Source,
    /// Raises and closes findings, and signs off other people's qualifications.
    Reviewer,
}

/// How far a producer of evidence stands from what it examines.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Independence {
    /// The thing examined itself.
    I0,
    /// The same, with a fresh context.
    I1,
    /// A separate role with protected inputs. Another model call is at most this.
    I2,
    /// One that can alter neither the subject nor the criteria.
    I3,
    /// A separate organization.
    I4,
}

impl FromStr for Role {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        Self::deserialize(text.into_deserializer())
            .map_err(|_: serde::de::value::Error| KeyError::Role)
    }
}

laas_policy::shown_as_stored!(Role);

/// A public key. Its text is also its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("{PUBLIC_PREFIX}{}", self.hex())]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    pub(crate) fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        // The strict form refuses weak keys and altered copies of a valid signature.
        VerifyingKey::from_bytes(&self.0)
            .and_then(|key| key.verify_strict(message, &Signature::from_slice(signature)?))
            .is_ok()
    }

    /// The hex digits alone.
    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }
}

fn key_bytes(text: &str, prefix: &str) -> Option<[u8; 32]> {
    crate::Digest::from_hex(text.strip_prefix(prefix)?).ok().map(|digits| digits.bytes())
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        key_bytes(text, PUBLIC_PREFIX).map(Self).ok_or(KeyError::Public)
    }
}

crate::stored_as_text!(PublicKey, "^ed25519:[0-9a-f]{64}$");

/// A private key. It has no `Display` or `Debug`, so that it cannot end up in a message.
pub struct SecretKey(Holder);

/// Runs a command line on some input, and gives its output or what went wrong.
pub type RunProgram = fn(command: &str, input: &[u8]) -> Result<Vec<u8>, String>;

enum Holder {
    Here(Box<SigningKey>),
    Program { public: PublicKey, command: String, run: RunProgram },
}

impl SecretKey {
    fn from_seed(seed: &[u8; 32]) -> Self {
        Self(Holder::Here(Box::new(SigningKey::from_bytes(seed))))
    }

    /// A new key from the system's randomness.
    pub fn generate() -> Result<Self, KeyError> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(KeyError::Randomness)?;
        Ok(Self::from_seed(&seed))
    }

    /// A key that only a program can sign with. It fails unless the program shows that it can.
    pub fn held_by(public: PublicKey, command: &str, run: RunProgram) -> Result<Self, KeyError> {
        let key = Self(Holder::Program { public, command: command.to_owned(), run });
        // No envelope's signed bytes start like this.
        key.sign(b"laas checks that this program holds the key").map(|_| key)
    }

    /// Reads the key file of `public`, which holds either the secret or a program's command line.
    pub fn read(text: &str, public: PublicKey, run: RunProgram) -> Result<Self, KeyError> {
        let command = text.trim().strip_prefix(PROGRAM_PREFIX).map(str::to_owned);
        command.map_or_else(
            || text.parse(),
            |command| Ok(Self(Holder::Program { public, command, run })),
        )
    }

    /// The key that checks this one's signatures.
    pub fn public(&self) -> PublicKey {
        match &self.0 {
            Holder::Here(key) => PublicKey(key.verifying_key().to_bytes()),
            Holder::Program { public, .. } => *public,
        }
    }

    /// Whether its secret is outside this process.
    pub fn is_held_elsewhere(&self) -> bool {
        matches!(self.0, Holder::Program { .. })
    }

    /// The text of its key file.
    pub fn reveal(&self) -> String {
        match &self.0 {
            Holder::Here(key) => format!("{SECRET_PREFIX}{}\n", hex::encode(key.to_bytes())),
            Holder::Program { command, .. } => format!("{PROGRAM_PREFIX}{command}\n"),
        }
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Result<Vec<u8>, KeyError> {
        let (key, command, run) = match &self.0 {
            Holder::Here(key) => return Ok(key.sign(message).to_bytes().to_vec()),
            Holder::Program { public, command, run } => (*public, command, run),
        };
        let printed = run(command, message).map_err(|fault| KeyError::Program { key, fault })?;
        let unwrapped =
            Vec::from_iter(printed.iter().copied().filter(|byte| !byte.is_ascii_whitespace()));
        let readings = [BASE64_STANDARD.decode(unwrapped).ok(), Some(printed)];
        // A wrong signature in a log that only grows could never be taken back.
        let fault = "printed no signature by that key".to_owned();
        let sound = readings.into_iter().flatten().find(|signature| key.signed(message, signature));
        sound.ok_or(KeyError::Program { key, fault })
    }
}

impl FromStr for SecretKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        key_bytes(text.trim(), SECRET_PREFIX)
            .map(|seed| Self::from_seed(&seed))
            .ok_or(KeyError::Secret)
    }
}

/// A key, what it may sign and whose it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TrustedKey {
    /// The key.
    pub key: PublicKey,
    /// What it may sign.
    pub roles: BTreeSet<Role>,
    /// Who holds it.
    pub name: String,
    /// The review roles that its holder is in.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub groups: BTreeSet<crate::Name>,
    /// The highest class that its evidence may declare. Without one that is I0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub independence: Option<Independence>,
}

impl TrustedKey {
    /// A key in no group and with no independence.
    pub fn new(key: PublicKey, roles: BTreeSet<Role>, name: String) -> Self {
        Self { key, roles, name, groups: BTreeSet::new(), independence: None }
    }
}

impl FromStr for TrustedKey {
    type Err = KeyError;

    fn from_str(line: &str) -> Result<Self, KeyError> {
        let mut words = line.split_whitespace();
        let key = words.next().unwrap_or_default().parse()?;
        let roles = words.next().unwrap_or_default().split(',').map(str::parse);
        let roles = roles.collect::<Result<_, _>>()?;
        Ok(Self::new(key, roles, words.collect::<Vec<_>>().join(" ")))
    }
}

impl fmt::Display for TrustedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let roles: Vec<_> = self.roles.iter().map(Role::to_string).collect();
        write!(f, "{} {} {}", self.key, roles.join(","), self.name)
    }
}

/// The keys of a trust file such as `trust.pub`: one to a line, with `#` for comments.
#[derive(Clone, Debug)]
pub struct TrustedKeys(Vec<TrustedKey>);

impl TrustedKeys {
    /// The keys that are trusted in a role.
    pub fn in_role(&self, role: Role) -> impl Iterator<Item = PublicKey> {
        self.0
            .iter()
            .filter(move |trusted| trusted.roles.contains(&role))
            .map(|trusted| trusted.key)
    }

    /// Whether `key` is trusted in this role.
    pub fn grants(&self, key: PublicKey, role: Role) -> bool {
        self.in_role(role).any(|trusted| trusted == key)
    }
}

impl FromStr for TrustedKeys {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let lines = text.lines().map(str::trim).zip(1..);
        let keys = lines.filter(|(text, _)| !text.is_empty() && !text.starts_with('#')).map(
            |(text, line)| {
                text.parse().map_err(|cause| KeyError::Line { line, cause: Box::new(cause) })
            },
        );
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        if keys.is_empty() { Err(KeyError::Empty) } else { Ok(Self(keys)) }
    }
}
