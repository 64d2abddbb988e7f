//! `laas report`

use std::path::PathBuf;

use clap::Args;
use laas_report::Report as Document;
use laas_workflow::{Error, keys, lifecycle, reporting, status, verification};
use serde_json::json;

use crate::flags::Global;
use crate::output::{Exit, Summary};
use crate::report_files::Target;
use crate::report_flags::ReportFlags;

#[derive(Args)]
#[command(
    mut_arg("targets", |report| report.visible_alias("out")),
    after_help = "Writes HTML into the workspace's reports folder, unless --report names a file. \
                  Exits with the report's verdict.\n\n\
                  Example: laas report fraud-judge"
)]
pub struct Report {
    /// A verifier, such as judge or judge@1.2.0, or a dossier's id [default: the whole registry]
    subject: Option<String>,
    /// Read an export in place of the workspace; needs --trust
    #[arg(long, value_name = "FILE", requires_all = ["trust", "subject"])]
    export: Option<PathBuf>,
    /// In the overview, also flag what expires within this many days
    #[arg(long, value_name = "DAYS", default_value_t = 0, conflicts_with = "subject")]
    warn_days: u32,
    #[command(flatten)]
    reports: ReportFlags,
}

impl Report {
    pub fn run(mut self, global: &Global) -> Result<Exit, Error> {
        let (workspace, at) = (global.workspace(), global.time());
        self.reports.check_without_cases(&workspace)?;
        let snapshot = match self.export.zip(global.trust.as_ref()) {
            Some((export, trust)) => verification::read_export(&export, &keys::read_trust(trust)?)?,
            None => workspace.snapshot()?,
        };
        let (report, usual) = match &self.subject {
            Some(subject) => {
                let event = reporting::find_attempt(&snapshot, subject, at)?;
                let attempt = reporting::stored_attempt(&snapshot, event, Some(at))?;
                (Document::qualification(&attempt), Target::of_attempt(&workspace, &attempt, true))
            }
            None => {
                let status = status::status(&workspace, at, self.warn_days, None)?;
                let listings = lifecycle::list(&snapshot, at);
                let overview = Document::status(&status, at, Some((&snapshot, &listings)));
                (overview, Target::page(&workspace, "registry"))
            }
        };
        if !self.reports.wanted() {
            self.reports.targets.push(usual);
        }
        let verdict = report.verdict();
        self.reports.write(&report)?;
        let files: Vec<_> =
            self.reports.targets.iter().map(|t| t.path().display().to_string()).collect();
        global.show(&json!({"verdict": verdict, "files": files}), |_| {
            report.headline().into_text() + &self.reports.written()
        })?;
        Ok(verdict.into())
    }
}
