//! `laas report`

use std::path::PathBuf;

use clap::Args;
use jiff::Timestamp;
use laas_registry::Snapshot;
use laas_report::{Pages, Report as Document};
use laas_results::Statuses;
use laas_workflow::{Error, lifecycle, reporting, status};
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
    #[arg(long, value_name = "DAYS", default_value_t = 14, conflicts_with = "subject")]
    warn_days: u32,
    #[command(flatten)]
    reports: ReportFlags,
}

impl Report {
    pub fn run(mut self, global: &Global) -> Result<Exit, Error> {
        let (workspace, at) = (global.workspace(), global.time());
        self.reports.check_without_cases(&workspace)?;
        let snapshot = global.snapshot(self.export.as_ref())?;
        let statuses = || status::status(&workspace, at, self.warn_days, None);
        let attempt = self.subject.as_ref().map(|subject| {
            let event = reporting::find_attempt(&snapshot, subject, at)?;
            match &self.export {
                Some(file) => reporting::attempt_in_export(&snapshot, event, at, file),
                None => reporting::attempt_in_workspace(&snapshot, event, at, &statuses()?),
            }
        });
        let attempt = attempt.transpose()?;
        if !self.reports.wanted() {
            self.reports.targets.push(match &attempt {
                Some(attempt) => Target::of_attempt(&workspace, attempt, true),
                None => Target::page(&workspace, "registry"),
            });
        }
        let report = match &attempt {
            Some(attempt) => Document::qualification(attempt),
            None => overview(&snapshot, &statuses()?, at, &self.reports)?,
        };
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

/// The registry's overview. It leads to a page on each qualification, which is written afresh so
/// that the two cannot disagree.
pub fn overview(
    snapshot: &Snapshot,
    statuses: &Statuses,
    at: Timestamp,
    reports: &ReportFlags,
) -> Result<Document, Error> {
    let (listings, mut pages) = (lifecycle::list(snapshot, at), Pages::new());
    for dossier in listings.iter().filter_map(|listing| listing.dossier_id) {
        let event = reporting::find_attempt(snapshot, &dossier.to_string(), at)?;
        let attempt = reporting::attempt_in_workspace(snapshot, event, at, statuses)?;
        if let Some((page, way)) = reports.targets.iter().find_map(|it| it.beside(&attempt)) {
            reports.write_to(&page, &Document::qualification(&attempt))?;
            pages.insert(dossier, way);
        }
    }
    Ok(Document::status(statuses, at, Some((snapshot, &listings, &pages))))
}
