//! The `laas` program. The Python package's command is the same call.

use std::process::ExitCode;

fn main() -> ExitCode {
    laas_workbench::main(std::env::args_os().collect()).into()
}
