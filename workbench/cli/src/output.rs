//! Standard output, standard error and the exit code.

use std::io::{self, ErrorKind, Write};

use indicatif::{ProgressBar, ProgressStyle};
use laas_engine::Verdict;
use laas_report::printable;
use laas_workflow::Error;
use serde::Serialize;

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

/// Writes to standard output.
pub fn print(text: &str) -> Result<(), Error> {
    let mut out = io::stdout().lock();
    written(out.write_all(text.as_bytes()).and_then(|()| out.flush()))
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

/// Runs a job with a progress bar on standard error, which only a terminal shows.
pub fn with_progress<T>(job: impl FnOnce(laas_runner::Progress) -> T) -> T {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left");
    let bar =
        ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let outcome = job(&|done, total| {
        if bar.length() != Some(total) || done < bar.position() {
            bar.reset();
            bar.set_length(total);
        }
        bar.set_position(done);
        std::ops::ControlFlow::Continue(())
    });
    bar.finish_and_clear();
    outcome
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
