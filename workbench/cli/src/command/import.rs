//! `laas import`

use std::path::PathBuf;

use clap::Args;
use laas_report::Report;
use laas_workflow::{Error, import};

use crate::flags::Global;
use crate::mapping_flags::MappingFlags;
use crate::output::{Exit, while_scanning};

#[derive(Args)]
#[command(after_help = "Examples:\n  laas import results.csv\n  \
                        laas import results.csv --mapping mapping.toml --out results.parquet")]
pub struct Import {
    /// Tables or harness logs: files or folders
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// Write the eval set here as Parquet [default: show the columns and propose a mapping]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    mapping: MappingFlags,
}

impl Import {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let mapping = self.mapping.resolve()?;
        match &self.out {
            Some(out) => {
                let account = while_scanning(|| import::convert(&self.data, &mapping, out))?;
                global.show(&account, |account| Report::import(account, out))?;
            }
            None => global.show(&import::preview(&self.data, &mapping)?, Report::preview)?,
        }
        Ok(Exit::Pass)
    }
}
