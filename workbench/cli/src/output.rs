//! Standard output, standard error and the exit code.

use std::io::{self, ErrorKind, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::AnsiColor;
use laas_engine::Verdict;
use laas_report::printable;
use laas_workflow::Error;
use serde::Serialize;

pub use crate::progress::{while_scanning, with_progress};

/// Every exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Pass = 0,
    Fail = 1,
    Indeterminate = 2,
    Error = 3,
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Pass,
            Verdict::Fail => Self::Fail,
            Verdict::Indeterminate => Self::Indeterminate,
        }
    }
}

/// A reader that stops listening changes neither the work nor the exit code.
pub fn written(outcome: io::Result<()>) -> Result<(), Error> {
    match outcome {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Io { action: "write", file: "standard output".to_owned(), cause })
        }
        _ => Ok(()),
    }
}

/// Writes to standard output, with verdicts in colour if it is a terminal and `NO_COLOR` is unset.
pub fn print(text: &str) -> Result<(), Error> {
    let mut out = io::stdout().lock();
    written(match AutoStream::choice(&out) {
        ColorChoice::Never => out.write_all(text.as_bytes()).and_then(|()| out.flush()),
        choice => {
            let (text, mut out) = (coloured(text), AutoStream::new(out, choice));
            out.write_all(text.as_bytes()).and_then(|()| out.flush())
        }
    })
}

/// A heading is an outcome in capitals, two spaces and its subject.
fn coloured(text: &str) -> String {
    let paint = |line: &str| {
        let (outcome, subject) = line.split_once("  ")?;
        let colour = match outcome {
            "PASS" | "ALLOW" | "CURRENT" | "UNCHANGED" => AnsiColor::Green,
            "INDETERMINATE" | "UNKNOWN" => AnsiColor::Yellow,
            "FAIL" | "BLOCK" | "STALE" | "REVALIDATION_REQUIRED" => AnsiColor::Red,
            _ => return None,
        };
        let style = colour.on_default().bold();
        Some(format!("{style}{outcome}{style:#}  {subject}"))
    };
    text.split_inclusive('\n').map(|line| paint(line).unwrap_or_else(|| line.to_owned())).collect()
}

/// A value as indented JSON with a final newline.
pub fn pretty_json(value: &impl Serialize) -> Result<String, Error> {
    let text = serde_json::to_string_pretty(value).map_err(io::Error::from);
    text.map(|text| text + "\n").map_err(|cause| Error::Io {
        action: "write",
        file: "JSON".to_owned(),
        cause,
    })
}

/// Writes an error and its advice to standard error.
pub fn complain(error: &dyn miette::Diagnostic) {
    let help = error.help().map(|help| format!(" help: {}\n", printable(&help.to_string())));
    drop(write!(
        io::stderr(),
        "error: {}\n{}",
        printable(&error.to_string()),
        help.unwrap_or_default()
    ));
}
