//! The flags that say how to read a file that is not laid out as an eval set.

use std::path::PathBuf;

use clap::Args;
use laas_workflow::{Error, Mapping};

#[derive(Args, Clone)]
#[command(next_help_heading = "Reading other layouts")]
pub struct MappingFlags {
    /// A TOML file that maps the file's columns and values
    #[arg(long, value_name = "FILE")]
    mapping: Option<PathBuf>,
}

impl MappingFlags {
    pub fn resolve(&self) -> Result<Mapping, Error> {
        Ok(self.mapping.as_deref().map(Mapping::load).transpose()?.unwrap_or_default())
    }
}
