//! Runs the command that writes a test report.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, ExitStatus};

use crate::Error;

/// Gives its exit code, and whether it wrote the report. Any other is that of some earlier run.
pub(super) fn run(
    program: &OsStr,
    words: &[OsString],
    report: &Path,
) -> Result<(i32, bool), Error> {
    let written = || report.metadata().and_then(|file| file.modified()).ok();
    let before = written();
    // Standard output is kept for the result, which may be JSON.
    let status = Command::new(program).args(words).stdout(std::io::stderr()).status();
    let code = exit_code(status.map_err(Error::io("run", Path::new(program)))?);
    Ok((code, written().is_some_and(|after| Some(after) != before)))
}

/// As in a shell, a signal is 128 more than its number.
fn exit_code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(-1)
}
