//! Why a gate gave no answer. None of these lets an action through.

use laas_gate::live::{RecordError, Refusal};

/// A request that the gate turns away, or a fault that stops it.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields are")]
pub enum Error {
    #[error("{0}")]
    Malformed(String),

    #[error("the request has no valid token")]
    #[diagnostic(help("`laas gate token new` issues one"))]
    Unauthenticated,

    #[error("{0}")]
    Forbidden(&'static str),

    #[error("there is no such {0}")]
    NotFound(&'static str),

    #[error("{0}")]
    Conflict(&'static str),

    #[error(transparent)]
    Refused(#[from] Refusal),

    #[error("the gate cannot use its state: {0}")]
    Storage(#[from] rusqlite::Error),

    #[error("the gate cannot use its state: {0}")]
    Database(String),

    #[error("the gate cannot reach its database: {0}")]
    DatabaseAway(String),

    #[error("the state's address cannot be read: {0}")]
    #[diagnostic(help("give a folder, or postgres://USER@HOST:5432/DATABASE"))]
    BadAddress(&'static str),
    #[error("two of the database's hosts take writes; stop the one that was replaced")]
    TwoPrimaries,

    #[error("the database role that would serve could rewrite the trace")]
    #[diagnostic(help(
        "serve as a role that owns nothing; `laas gate init --serving-role ROLE` gives it what it needs"
    ))]
    RoleTooStrong,

    #[error("on {0}, tokens would cross the network in the clear")]
    #[diagnostic(help(
        "give `--tls-cert` and `--tls-key`, or `--behind-tls-proxy` if a proxy in front ends TLS"
    ))]
    InTheClear(std::net::SocketAddr),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Key(#[from] laas_evidence::KeyError),

    #[error("cannot use `{file}`: {cause}")]
    Io { file: String, cause: std::io::Error },

    #[error(transparent)]
    #[diagnostic(transparent)]
    Registry(#[from] laas_registry::RegistryError),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Gate(#[from] laas_gate::GateError),

    #[error("{0}")]
    Unavailable(String),

    #[error("the gate has stopped")]
    Stopped,

    #[error("no gate has kept its state in `{0}`")]
    #[diagnostic(help(
        "name it with `--state`, bring it back with `laas gate restore`, or make a new one with `laas gate init`"
    ))]
    NoState(String),

    #[error("cannot make the gate's witness `{file}`: {cause}")]
    #[diagnostic(help("name a folder outside the state with `--witnesses`"))]
    NoWitness { file: String, cause: std::io::Error },

    #[error(
        "the gate's state may have been put back from a copy: {0}; unless another copy is in use, `laas gate restore` takes it on"
    )]
    Copied(String),

    #[error("the gate's state has been moved to `{0}`")]
    #[diagnostic(help("name that with `--state`"))]
    Moved(String),

    #[error(
        "the clock has leapt ahead by more than an hour; put it right, or if it is right, run `laas gate clock`"
    )]
    ClockLeapt,

    #[error("the gate is at its limit of {0}; try again shortly")]
    Busy(&'static str),

    /// What a server answered.
    #[error("{reason}")]
    Remote { status: u16, reason: String },

    /// A finding of a check, as against a failure to make it.
    #[error("{0}")]
    Unsound(String),
}

impl From<RecordError> for Error {
    fn from(cause: RecordError) -> Self {
        Self::Malformed(cause.to_string())
    }
}

/// Only what the gate stored itself is read this way.
impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        Self::Unsound(format!("the gate's state cannot be read: {cause}"))
    }
}

impl Error {
    /// Its HTTP status.
    pub fn status(&self) -> u16 {
        match self {
            Self::Malformed(_) => 400,
            Self::Unauthenticated => 401,
            Self::Forbidden(_) => 403,
            Self::NotFound(_) => 404,
            Self::Conflict(_) | Self::Refused(_) => 409,
            Self::Remote { status, .. } => *status,
            _ => 503,
        }
    }

    /// Whether its whole transaction must be undone. A row that cannot be read fails only the
    /// job that read it.
    pub(crate) fn is_fault(&self) -> bool {
        self.status() >= 500 && !matches!(self, Self::Unsound(_))
    }

    pub(crate) fn io(path: &std::path::Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { file: path.display().to_string(), cause }
    }
}
