//! `laas qualify`

use std::path::PathBuf;

use clap::Args;
use laas_workflow::{Error, qualify};

use crate::flags::Global;
use crate::output::{Exit, with_progress};

#[derive(Args)]
#[command(after_help = "Example: laas qualify datasets/fraud-judge/plan.toml")]
pub struct Qualify {
    /// The qualification plan
    #[arg(value_name = "PLAN.toml")]
    plan: PathBuf,
    /// Check the plan and the shape of its data; compute no bound and record nothing
    #[arg(long)]
    dry_run: bool,
    /// Ask every case afresh, in sections that name cases
    #[arg(long, conflicts_with = "dry_run")]
    renew: bool,
    /// Why this is being run, such as a renewal; it is signed into the log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Qualify {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let workspace = global.workspace_to_write()?;
        if self.dry_run {
            let run = qualify::dry_run(&workspace, &self.plan)?;
            global.show(&run, laas_report::dry_run)?;
            return Ok(if run.missing.is_empty() { Exit::Pass } else { Exit::Indeterminate });
        }
        let recorded = with_progress(|progress| {
            qualify::qualify(&workspace, &self.plan, self.reason, self.renew, progress)
        })?;
        global.show(&recorded, laas_report::qualification)?;
        Ok(recorded.dossier.verdict.into())
    }
}
