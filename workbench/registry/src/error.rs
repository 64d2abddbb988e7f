//! Why a registry was not believed, or not changed.

use std::path::Path;

use laas_evidence::PublicKey;

/// A registry's fault, or a request that it refuses.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields are")]
pub enum RegistryError {
    #[error("there is no registry at `{0}`")]
    #[diagnostic(help("create a workspace with `laas init`, or name one with `--workspace`"))]
    Absent(String),

    #[error("cannot use `{file}`: {cause}")]
    Io { file: String, cause: std::io::Error },

    #[error("`{0}` is a newer format than this version of laas reads")]
    #[diagnostic(help("upgrade laas"))]
    NewerFormat(String),

    #[error("the registry does not verify: `{file}` {fault}")]
    #[diagnostic(help("restore it from version control or a backup"))]
    Damaged { file: String, fault: String },

    #[error("the registry was not started or taken over by any trusted validator key")]
    #[diagnostic(help("check that the trust file belongs to this registry"))]
    Untrusted,

    #[error("the registry does not extend the earlier checkpoint: {0}")]
    NotAnExtension(&'static str),

    #[error("key {0} is not a current validator of this registry")]
    #[diagnostic(help("have a validator add it with `laas key add`"))]
    NotAValidator(PublicKey),

    #[error("`{0}` is already bound to a verifier with other dependencies")]
    #[diagnostic(help("a changed verifier needs a new `version` in its plan, and new verdicts"))]
    Rebound(String),

    #[error("{0}")]
    Refused(String),
}

impl RegistryError {
    /// Whether this is a finding about the registry, as against a failure to examine it.
    pub fn is_verification_failure(&self) -> bool {
        use RegistryError::{Damaged, NewerFormat, NotAnExtension, Untrusted};
        matches!(self, Damaged { .. } | Untrusted | NotAnExtension(_) | NewerFormat(_))
    }

    pub(crate) fn damaged(file: &str, fault: impl ToString) -> Self {
        Self::Damaged { file: file.to_owned(), fault: fault.to_string() }
    }

    pub(crate) fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { file: path.display().to_string(), cause }
    }

    /// Accepts only `expected`, and knows a later version of it by name.
    pub fn check_format(file: &str, found: &str, expected: &str) -> Result<(), Self> {
        let split = |name: &str| {
            let (family, version) = name.rsplit_once('v')?;
            Some((family.to_owned(), version.trim_end().parse::<u32>().ok()?))
        };
        match split(found).zip(split(expected)) {
            _ if found == expected => Ok(()),
            Some((new, old)) if new.0 == old.0 && new.1 > old.1 => {
                Err(Self::NewerFormat(found.trim_end().to_owned()))
            }
            _ => Err(Self::damaged(
                file,
                format_args!("is not in the format `{}`", expected.trim_end()),
            )),
        }
    }
}
