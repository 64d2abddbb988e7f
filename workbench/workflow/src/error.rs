//! Everything that stops a job before it has an answer.

use std::path::Path;

/// A usage, input or I/O error. It is never a verdict.
#[derive(Debug, thiserror::Error, miette::Diagnostic, derive_more::From)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields are")]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    #[from(laas_import::ImportError)]
    Import(Box<laas_import::ImportError>),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Scan(#[from] laas_evalset::ScanError),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Engine(#[from] laas_engine::EngineError),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Registry(#[from] laas_registry::RegistryError),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Gate(#[from] laas_gate::GateError),

    #[error(transparent)]
    #[diagnostic(transparent)]
    #[from(laas_runner::RunError)]
    Run(Box<laas_runner::RunError>),

    #[error(transparent)]
    #[diagnostic(transparent)]
    #[from(laas_server::Error)]
    Live(Box<laas_server::Error>),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Key(#[from] laas_evidence::KeyError),

    #[error("cannot {action} `{file}`: {cause}")]
    Io { action: &'static str, file: String, cause: std::io::Error },

    /// A file's content is at fault.
    #[error("`{file}`: {fault}")]
    Content {
        file: String,
        fault: String,
        #[help]
        help: Option<String>,
    },

    /// The request cannot be met as it stands.
    #[error("{fault}")]
    Request {
        fault: String,
        #[help]
        help: String,
    },
}

impl Error {
    /// What is wrong with a request, and how to put it right.
    pub fn request(fault: impl Into<String>, help: impl Into<String>) -> Self {
        Self::Request { fault: fault.into(), help: help.into() }
    }

    /// What could not be done to a file.
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { action, file: path.display().to_string(), cause }
    }

    pub(crate) fn content(path: &Path, fault: impl Into<String>, help: impl Into<String>) -> Self {
        Self::Content {
            file: path.display().to_string(),
            fault: fault.into(),
            help: Some(help.into()),
        }
    }

    /// A parser's complaint about a file, with the parser's advice.
    pub(crate) fn in_file(path: &Path, cause: &dyn miette::Diagnostic) -> Self {
        let help = cause.help().map(|help| help.to_string());
        Self::Content { file: path.display().to_string(), fault: cause.to_string(), help }
    }
}
