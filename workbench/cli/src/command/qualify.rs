//! `laas qualify`

use std::path::PathBuf;

use clap::Args;
use laas_report::Report;
use laas_runner::Progress;
use laas_workflow::qualify::{self, Recorded};
use laas_workflow::{Error, reporting};
use serde::Serialize;

use crate::flags::Global;
use crate::output::{Exit, Summary, with_progress};
use crate::report_files::Target;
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
    recorded: &'a Recorded,
    report_file: Option<String>,
}

/// An attempt that is on the record, whatever became of its page.
pub struct Qualified {
    pub recorded: Recorded,
    pub report: Report,
    /// The page in the workspace.
    pub file: Result<PathBuf, Error>,
}

impl Qualify {
    pub fn judge(&self, global: &Global, progress: Progress) -> Result<Qualified, Error> {
        let (workspace, reason) = (global.workspace_to_write()?, self.reason.clone());
        let recorded = qualify::qualify(&workspace, &self.plan, reason, self.renew, progress)?;
        let attempt = workspace.snapshot().and_then(|s| reporting::recorded_attempt(&s, &recorded));
        let unwritten = |cause: Error| {
            let (event, dossier) = (recorded.sequence, recorded.dossier_id.digest.hex());
            Error::request(
                format!(
                    "the attempt is recorded as event {event}, but its report is not written: {cause}"
                ),
                format!("put that right, then run `laas report {dossier:.12}`"),
            )
        };
        let attempt = attempt.map_err(unwritten)?;
        let (report, page) =
            (Report::qualification(&attempt), Target::of_attempt(&workspace, &attempt, false));
        let file = page.write(&report, false).map(|()| page.path().to_owned()).map_err(unwritten);
        Ok(Qualified { recorded, report, file })
    }

    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let workspace = global.workspace_to_write()?;
        if self.dry_run {
            let run = qualify::dry_run(&workspace, &self.plan)?;
            return self.reports.show(global, &run, Report::dry_run(&run));
        }
        self.reports.check(&workspace, &[])?;
        let Qualified { recorded, report, file } =
            with_progress(|progress| self.judge(global, progress))?;
        // The attempt is on the record, so its result is shown even if a report cannot be written.
        let written = file.and_then(|file| self.reports.write(&report).map(|()| file));
        let report_file = written.as_ref().ok().map(|file| file.display().to_string());
        global.show(&Reported { recorded: &recorded, report_file }, |_| {
            let files =
                written.as_ref().map(|file| report_flags::written(file) + &self.reports.written());
            report.with_runs(&recorded.runs).into_text() + &files.unwrap_or_default()
        })?;
        written?;
        Ok(recorded.dossier.verdict.into())
    }
}
