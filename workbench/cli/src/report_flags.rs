//! The flags that ask for reports.

use std::path::{Path, PathBuf};

use clap::Args;
use laas_report::{IDS_SHOWN, Report, printable};
use laas_workflow::analysis::{Input, LISTED_CASES};
use laas_workflow::{Error, Workspace};
use serde::Serialize;

use crate::flags::Global;
use crate::output::{Exit, Summary};
use crate::report_files::Target;

#[derive(Args)]
#[command(next_help_heading = "Reports")]
pub struct ReportFlags {
    /// Write a report: .html, .md for a pull request, .xml for JUnit or .csv of cases (repeatable)
    #[arg(long = "report", value_name = "FILE")]
    pub targets: Vec<Target>,
    /// A line of your own under the report's title
    #[arg(long, value_name = "TEXT", requires = "targets")]
    report_note: Option<String>,
    /// Put case ids in the Markdown too
    #[arg(long, requires = "targets")]
    markdown_cases: bool,
}

impl ReportFlags {
    pub fn wanted(&self) -> bool {
        !self.targets.is_empty()
    }

    /// How many cases of each kind the reports have room for.
    pub fn listed(&self) -> usize {
        if self.targets.iter().any(Target::lists_cases) { LISTED_CASES } else { IDS_SHOWN }
    }

    /// Refuses before the slow work a file that could not safely be written after it.
    pub fn check(&self, workspace: &Workspace, inputs: &[&Input]) -> Result<(), Error> {
        let mut read: Vec<PathBuf> = vec![workspace.registry(), workspace.own_trust_file()];
        read.extend(workspace.bundle_path());
        for input in inputs {
            read.extend(input.paths.iter().cloned());
            read.extend(input.mapping.labels.iter().map(|labels| labels.file.clone()));
        }
        self.targets.iter().try_for_each(|target| target.check(&read))
    }

    /// The same for a report on the registry, where a CSV would read as "nothing escaped".
    pub fn check_without_cases(&self, workspace: &Workspace) -> Result<(), Error> {
        if self.targets.iter().any(Target::lists_cases) {
            return Err(Error::request(
                "the registry stores no case ids, so there is no CSV to write",
                "`laas backtest DATA --report cases.csv` lists them from the data",
            ));
        }
        self.check(workspace, &[])
    }

    /// The same for a report that names no cases.
    pub fn check_for_summary(&self, workspace: &Workspace, inputs: &[&Input]) -> Result<(), Error> {
        if self.targets.iter().any(Target::lists_cases) {
            return Err(Error::request(
                "this report lists no cases",
                "write it as .html, .md or .xml",
            ));
        }
        self.check(workspace, inputs)
    }

    /// A line for each file, to end a summary with.
    pub fn written(&self) -> String {
        self.targets.iter().map(|target| written(target.path())).collect()
    }

    pub fn write(&self, report: &Report) -> Result<(), Error> {
        self.targets.iter().try_for_each(|target| self.write_to(target, report))
    }

    pub fn write_to(&self, target: &Target, report: &Report) -> Result<(), Error> {
        target.write(&report.clone().with_note(self.report_note.clone()), self.markdown_cases)
    }

    /// Writes the files that were asked for, prints the JSON or the summary, and gives the exit
    /// code that all of them agree with.
    pub fn show(
        &self,
        global: &Global,
        json: &impl Serialize,
        report: Report,
    ) -> Result<Exit, Error> {
        let verdict = report.verdict();
        self.write(&report)?;
        global.show(json, |_| report.into_text() + &self.written())?;
        Ok(verdict.into())
    }
}

pub fn written(file: &Path) -> String {
    format!("  Report: {}\n", printable(&file.display().to_string()))
}
