//! Runs a program that the user has named, once, for a limited time.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(1);

/// Runs it in `folder`, or else in the current one, and gives what it printed. The command line is
/// split as a shell would, but no shell runs it. An error says what the program did, and never
/// repeats its arguments, which may hold a PIN.
pub(crate) fn run(
    folder: Option<&Path>,
    line: &str,
    more: &[&str],
    input: &[u8],
    timeout: Duration,
) -> Result<Vec<u8>, String> {
    let words = shlex::split(line).unwrap_or_default();
    let (name, arguments) = words.split_first().ok_or("has no command line that can be read")?;
    let mut command = Command::new(name);
    command.args(arguments).args(more).stdin(Stdio::piped()).stdout(Stdio::piped());
    if let Some(folder) = folder {
        command.current_dir(folder);
    }
    // They hold the gate's token and its database's password.
    laas_runner::withhold_variables(&mut command, "LAAS_GATE_");
    let unstarted = |cause| format!("could not be started: {cause}");
    let mut child = command.spawn().map_err(unstarted)?;

    let (stdin, stdout, input) = (child.stdin.take(), child.stdout.take(), input.to_vec());
    let ((sender, printed), deadline) = (channel(), Instant::now() + timeout);
    let read = move || {
        let mut bytes = Vec::new();
        drop(stdout.map(|pipe| pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)));
        drop(sender.send(bytes));
    };
    // A program that does not read its input shows that by its answer.
    let write = move || drop(stdin.map(|mut pipe| pipe.write_all(&input)));
    let started =
        std::thread::Builder::new().spawn(read).and(std::thread::Builder::new().spawn(write));
    let output = started.ok().and_then(|_| printed.recv_timeout(timeout).ok());
    while output.is_some() && Instant::now() < deadline && matches!(child.try_wait(), Ok(None)) {
        std::thread::sleep(LOOK_EVERY);
    }
    match (output, child.try_wait()) {
        (Some(output), Ok(Some(status))) if status.success() => Ok(output),
        (Some(_), Ok(Some(status))) => Err(format!("failed ({status})")),
        _ => {
            drop(child.kill().and_then(|()| child.wait()));
            Err(format!("did not finish in {} seconds", timeout.as_secs()))
        }
    }
}
