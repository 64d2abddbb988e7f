//! What stops a run. One case going wrong does not: that is an `error` row.

use std::path::Path;

/// Why a run could not start or be saved. No message holds a key, an address or a reply.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields are")]
pub enum RunError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Scan(#[from] laas_evalset::ScanError),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Import(#[from] laas_import::ImportError),

    #[error("cannot use `{file}`: {cause}")]
    Io { file: String, cause: std::io::Error },

    #[error("{place}: {fault}")]
    #[diagnostic(help("docs/running.md describes a file of cases"))]
    Case { place: String, fault: String },

    #[error("{fault}")]
    #[diagnostic(help("{fix}"))]
    Setting { fault: String, fix: &'static str },

    #[error("`{0}` is part of the program, and changed while that was in use")]
    #[diagnostic(help(
        "if the program writes it, or it has no effect on verdicts, say `--ignore {0}`, or list it \
         under the adapter's `ignore`; otherwise start again"
    ))]
    Changed(String),

    #[error("another run is using `{0}`")]
    #[diagnostic(help("wait for it to finish"))]
    Busy(String),

    #[error("the run was interrupted")]
    #[diagnostic(help("its replies are saved; run it again to go on"))]
    Interrupted,
}

impl RunError {
    pub(crate) fn io<E: Into<std::io::Error>>(path: &Path) -> impl FnOnce(E) -> Self {
        move |cause| Self::Io { file: path.display().to_string(), cause: cause.into() }
    }

    pub(crate) fn setting(fault: impl Into<String>, fix: &'static str) -> Self {
        Self::Setting { fault: fault.into(), fix }
    }
}
