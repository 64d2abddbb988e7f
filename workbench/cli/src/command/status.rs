//! `laas status`

use clap::Args;
use laas_workflow::{Error, status};

use crate::flags::Global;
use crate::output::Exit;

#[derive(Args)]
#[command(
    after_help = "Exits 1 when anything is changed or stale, and 2 when anything is unknown or expiring.\n\n\
                  Example: laas status --warn-days 14"
)]
pub struct Status {
    /// Also flag what expires within this many days
    #[arg(long, value_name = "DAYS", default_value_t = 0)]
    warn_days: u32,
}

impl Status {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let outcome = status::status(&global.workspace(), global.time(), self.warn_days)?;
        global.show(&outcome, laas_report::status)?;
        Ok(outcome.verdict.into())
    }
}
