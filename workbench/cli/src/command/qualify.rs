//! `laas qualify`

use std::path::PathBuf;

use clap::Args;
use laas_workflow::{Error, qualify};
use serde::Serialize;

use crate::flags::Global;
use crate::output::{Exit, with_progress};
use crate::report_flags::{self, ReportFlags};

#[derive(Args)]
#[command(after_help = "Example: laas qualify datasets/fraud-judge/plan.toml")]
pub struct Qualify {
    /// The qualification plan
    #[arg(value_name = "PLAN.toml")]
    plan: PathBuf,
    /// Check the plan and the shape of its data; compute no bound and record nothing
    #[arg(long, conflicts_with = "targets")]
    dry_run: bool,
    /// Ask every case afresh, in sections that name cases
    #[arg(long, conflicts_with = "dry_run")]
    renew: bool,
    /// Why this is being run, such as a renewal; it is signed into the log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    reports: ReportFlags,
}

/// The attempt, and where its report went.
#[derive(Serialize)]
struct Reported<'a> {
    #[serde(flatten)]
    recorded: &'a qualify::Recorded,
    report_file: Option<String>,
}

impl Qualify {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let workspace = global.workspace_to_write()?;
        if self.dry_run {
            let run = qualify::dry_run(&workspace, &self.plan)?;
            global.show(&run, laas_report::dry_run)?;
            return Ok(if run.missing.is_empty() { Exit::Pass } else { Exit::Indeterminate });
        }
        self.reports.check(&workspace, &[])?;
        let recorded = with_progress(|progress| {
            qualify::qualify(&workspace, &self.plan, self.reason, self.renew, progress)
        })?;
        // The attempt is on the record, so its result is shown even if a report cannot be written.
        let page = laas_report::write_qualification(&workspace, &recorded);
        let written =
            page.and_then(|(report, file)| self.reports.write(|| Ok(report)).map(|()| file));
        let report_file = written.as_ref().ok().map(|file| file.display().to_string());
        global.show(&Reported { recorded: &recorded, report_file }, |_| {
            let files =
                written.as_ref().map(|file| report_flags::written(file) + &self.reports.written());
            laas_report::qualification(&recorded) + &files.unwrap_or_default()
        })?;
        written?;
        Ok(recorded.dossier.verdict.into())
    }
}
