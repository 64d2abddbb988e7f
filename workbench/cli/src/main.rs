//! The `laas` command: arguments in, text and an exit code out.

mod command;
mod flags;
mod mapping_flags;
mod output;

use std::panic;
use std::process::ExitCode;
use std::sync::Mutex;

use clap::Parser;
use command::Cli;
use output::{Exit, complain};

/// What the last panic said. The scan turns a decoder's panics into errors, so most are not shown.
static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

fn main() -> ExitCode {
    panic::set_hook(Box::new(|info| {
        if let Ok(mut last) = LAST_PANIC.lock() {
            *last = info.to_string();
        }
    }));
    let exit = panic::catch_unwind(run).unwrap_or_else(|_| {
        let cause = LAST_PANIC.lock().map(|last| last.clone()).unwrap_or_default();
        complain(&laas_workflow::Error::request(
            format!("internal fault: {cause}"),
            "this is a bug in laas; please report it",
        ));
        Exit::Error
    });
    ExitCode::from(exit as u8)
}

fn run() -> Exit {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => {
            drop(usage.print());
            // Clap's own 2 would read as "indeterminate".
            return if usage.use_stderr() { Exit::Error } else { Exit::Pass };
        }
    };
    cli.run().unwrap_or_else(|error| {
        complain(&error);
        Exit::Error
    })
}
