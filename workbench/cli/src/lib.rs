//! The `laas` command: arguments in, text and an exit code out.

mod command;
mod flags;
mod help;
mod mapping_flags;
mod notes;
mod output;
mod progress;
mod report_files;
mod report_flags;

use std::ffi::OsString;
use std::io::Write;
use std::panic;
use std::sync::Mutex;

use clap::FromArgMatches;
use command::Cli;
pub use command::definition;
pub use command::keywords::{Answer, Data, call};
pub use notes::show_notes;
use output::{Exit, complain, without_passwords};

/// What the last panic said. The scan turns a decoder's panics into errors, so most are not shown.
static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

/// Runs a command line, whose first word is the program, and gives its exit code. It takes over the
/// process's panic hook, and may change its working folder.
pub fn main(words: Vec<OsString>) -> u8 {
    panic::set_hook(Box::new(|info| {
        if let Ok(mut last) = LAST_PANIC.lock() {
            *last = info.to_string();
        }
    }));
    show_notes();
    let exit = panic::catch_unwind(|| run(words)).unwrap_or_else(|_| {
        let cause = LAST_PANIC.lock().map(|last| last.clone()).unwrap_or_default();
        complain(
            &laas_workflow::Error::request(
                format!("internal fault: {cause}"),
                "this is a bug in laas; please report it",
            ),
            &[],
        );
        Exit::Error
    });
    exit as u8
}

fn run(words: Vec<OsString>) -> Exit {
    let given = definition().try_get_matches_from(&words);
    let cli = match given.and_then(|given| Cli::from_arg_matches(&given)) {
        Ok(cli) => cli,
        Err(usage) => {
            match without_passwords(&usage.to_string(), &words) {
                Some(text) => drop(std::io::stderr().write_all(text.as_bytes())),
                None => drop(usage.print()),
            }
            // Clap's own 2 would read as "indeterminate".
            return if usage.use_stderr() { Exit::Error } else { Exit::Pass };
        }
    };
    cli.run().unwrap_or_else(|error| {
        complain(&error, &words);
        Exit::Error
    })
}
