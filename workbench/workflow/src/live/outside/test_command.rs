//! Runs the command that writes a test report.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, ExitStatus};

use crate::Error;

/// Gives its exit code. A report that it did not write is that of some earlier run, and is refused.
pub(super) fn run(program: &OsStr, words: &[OsString], report: &Path) -> Result<i32, Error> {
    let written = || report.metadata().and_then(|file| file.modified()).ok();
    let before = written();
    // Standard output is kept for the result, which may be JSON.
    let status = Command::new(program).args(words).stdout(std::io::stderr()).status();
    let code = exit_code(status.map_err(Error::io("run", Path::new(program)))?);
    if written().is_none_or(|after| Some(after) == before) {
        return Err(Error::content(
            report,
            format!("the command did not write it, and ended with the exit code {code}"),
            "nothing was stored; have the command write its JUnit report to this path",
        ));
    }
    Ok(code)
}

/// As in a shell, a signal is 128 more than its number.
fn exit_code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(-1)
}
