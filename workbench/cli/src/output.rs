//! Standard output, standard error and the exit code.

use std::io::{self, ErrorKind, Write};

use anstream::{AutoStream, ColorChoice};
use laas_engine::Verdict;
use laas_report::{Report, printable};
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

/// What a command prints unless it is asked for JSON.
pub trait Summary {
    fn into_text(self) -> String;
}

impl Summary for String {
    fn into_text(self) -> String {
        self
    }
}

impl Summary for Report {
    fn into_text(self) -> String {
        self.terminal(wants_colour())
    }
}

/// Whether standard output is a terminal, and `NO_COLOR` is unset.
fn wants_colour() -> bool {
    AutoStream::choice(&io::stdout()) != ColorChoice::Never
}

/// Writes to standard output.
pub fn print(text: &str) -> Result<(), Error> {
    // Some consoles need colours translated. Text that has none must not be touched.
    let choice = if wants_colour() { ColorChoice::Always } else { ColorChoice::AlwaysAnsi };
    let mut out = AutoStream::new(io::stdout().lock(), choice);
    written(out.write_all(text.as_bytes()).and_then(|()| out.flush()))
}

/// A value as indented JSON with a final newline.
pub fn pretty_json(value: &impl Serialize) -> Result<String, Error> {
    let text = serde_json::to_string_pretty(value).map_err(io::Error::from);
    text.map(|text| text + "\n").map_err(Error::io("write", "JSON".as_ref()))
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
