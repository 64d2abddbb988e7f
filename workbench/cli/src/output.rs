//! Standard output, standard error and the exit code.

use std::ffi::OsString;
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
pub fn complain(error: &dyn miette::Diagnostic, words: &[OsString]) {
    let help = error.help().map(|help| format!(" help: {}\n", printable(&help.to_string())));
    let text = format!("error: {}\n{}", printable(&error.to_string()), help.unwrap_or_default());
    drop(io::stderr().write_all(without_passwords(&text, words).unwrap_or(text).as_bytes()));
}

/// An error repeats the word at fault, which may be a database's address in the wrong place.
pub fn without_passwords(message: &str, words: &[OsString]) -> Option<String> {
    let hidden = words.iter().fold(message.to_owned(), |message, word| {
        let word = word.to_string_lossy();
        let value =
            word.strip_prefix("--").and_then(|it| it.split_once('=')).map_or(&*word, |it| it.1);
        let rest = value.split_once("://").map_or(value, |it| it.1);
        let login = rest.rsplit_once('@').map(|it| it.0);
        let is_address = value.to_lowercase().contains("postgres") && value != rest;
        let may_hold_one = value.to_lowercase().contains("password=")
            || login.map_or(is_address && rest.contains(':'), |it| it.contains(':'));
        if may_hold_one { message.replace(rest, "...") } else { message }
    });
    (hidden != message).then_some(hidden)
}
