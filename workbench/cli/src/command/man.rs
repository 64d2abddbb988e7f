//! `laas man`

use std::path::PathBuf;

use clap::Args;
use laas_workflow::Error;

use crate::output::Exit;

#[derive(Args)]
#[command(after_help = "Example: laas man ~/.local/share/man/man1")]
pub struct Man {
    /// The folder for laas.1 and a page for each command
    dir: PathBuf,
}

impl Man {
    pub fn run(self, laas: clap::Command) -> Result<Exit, Error> {
        std::fs::create_dir_all(&self.dir)
            .and_then(|()| clap_mangen::generate_to(laas, &self.dir))
            .map_err(Error::io("write to", &self.dir))?;
        Ok(Exit::Pass)
    }
}
