//! What the reader of each kind of file gives back.

use laas_gate::live::TestResult;

/// What a file shows.
#[derive(Default)]
pub(super) struct Shown {
    /// The worst that keeps it from being a pass.
    pub shortfall: Option<Shortfall>,
    /// The digests that it says it is about, as `sha256:…`, if its format says.
    pub subjects: Option<Vec<String>>,
    pub exit_code: Option<i32>,
}

/// A result other than a pass, and the reason for it.
pub(super) type Shortfall = (TestResult, String);

pub(super) fn doubt(reason: impl Into<String>) -> Shortfall {
    (TestResult::Indeterminate, reason.into())
}

/// Why a file is no evidence at all, and what to do about that.
pub(super) struct Refusal {
    pub fault: String,
    pub help: &'static str,
}

impl<T: Into<String>> From<T> for Refusal {
    fn from(fault: T) -> Self {
        Self { fault: fault.into(), help: "check the file, and the source's `kind`" }
    }
}
