//! `laas independence`

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use laas_engine::Cited;
use laas_engine::independence::{self, Settings};
use laas_report::Report;
use laas_results::{Context, Results};
use laas_workflow::Error;
use laas_workflow::analysis::{self, Input};

use crate::flags::{Global, RowFlags};
use crate::output::{Exit, while_scanning};
use crate::report_flags::ReportFlags;

#[derive(Args)]
#[command(after_help = "Example: laas independence hard-cases.parquet")]
pub struct Independence {
    /// The eval set: files or folders
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// What counts as an error by the verifier
    #[arg(long, value_enum, default_value = "independent-runs")]
    design: Design,
    /// The most rows that a cluster could have; needed when clusters differ in size
    #[arg(long, value_name = "M", value_parser = clap::value_parser!(u64).range(1..=1 << 32))]
    max_cluster_size: Option<u64>,
    #[command(flatten)]
    pub rows: RowFlags,
    #[command(flatten)]
    reports: ReportFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Design {
    /// Getting the case wrong by itself, from `verifier_truth`: the standard's design
    IndependentRuns,
    /// Giving the wrong verdict on the actor's action, which never earns CT3
    Judging,
}

impl Independence {
    pub fn judge(
        &self,
        global: &Global,
        input: &Input,
    ) -> Result<Results<Cited<independence::Independence>>, Error> {
        let settings = Settings {
            judging: self.design == Design::Judging,
            max_cluster_size: self.max_cluster_size,
            alpha: None,
        };
        analysis::independence(input, &global.workspace().bundle()?, settings)
    }

    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let input = self.rows.input(self.data.clone())?;
        self.reports.check(&global.workspace(), &[&input])?;
        let outcome = while_scanning(|| self.judge(global, &input))?;
        let report = Report::independence(&outcome, &Context::of(&input.paths));
        self.reports.show(global, &outcome, report)
    }
}
