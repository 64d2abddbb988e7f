//! `laas completions`

use clap::Args;
use clap_complete::Shell;
use laas_workflow::Error;

use crate::output::{Exit, print};

#[derive(Args)]
#[command(
    after_help = "Example: laas completions bash > ~/.local/share/bash-completion/completions/laas"
)]
pub struct Completions {
    /// The shell to write them for
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut laas: clap::Command) -> Result<Exit, Error> {
        // The generator panics when a write fails, so it is not given the pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut laas, "laas", &mut script);
        print(&String::from_utf8_lossy(&script)).map(|()| Exit::Pass)
    }
}
