//! `laas status`

use std::path::PathBuf;

use clap::Args;
use laas_report::Report;
use laas_workflow::{Error, status};

use crate::flags::Global;
use crate::output::Exit;
use crate::report_flags::ReportFlags;

#[derive(Args)]
#[command(
    after_help = "Exits 1 when anything is changed or stale, and 2 when anything is unknown or expiring.\n\n\
                  Example: laas status --warn-days 14"
)]
pub struct Status {
    /// Also flag what expires within this many days
    #[arg(long, value_name = "DAYS", default_value_t = 0)]
    warn_days: u32,
    /// An earlier checkpoint; a registry that was rolled back or forked since is refused
    #[arg(long, value_name = "FILE")]
    since: Option<PathBuf>,
    #[command(flatten)]
    reports: ReportFlags,
}

impl Status {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let (workspace, at) = (global.workspace(), global.time());
        self.reports.check_without_cases(&workspace)?;
        let outcome = status::status(&workspace, at, self.warn_days, self.since.as_deref())?;
        if !self.reports.wanted() {
            return self.reports.show(global, &outcome, Report::status(&outcome, at, None));
        }
        let report = super::report::overview(&workspace.snapshot()?, &outcome, at, &self.reports)?;
        self.reports.show(global, &outcome, report)
    }
}
