//! `laas backtest`

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use jiff::Timestamp;
use laas_engine::Cited;
use laas_engine::backtest::{self, Settings};
use laas_policy::Tier;
use laas_report::Report;
use laas_results::{Context, Results};
use laas_workflow::analysis::{self, Input};
use laas_workflow::search;
use laas_workflow::{Error, files};
use serde::Serialize;

use crate::flags::{BoundFlags, Global, RowFlags, WeightFlags};
use crate::output::{Exit, pretty_json, while_scanning};
use crate::report_flags::ReportFlags;

#[derive(Args)]
#[command(after_help = "Example: laas backtest results.parquet --ct 3 --by stratum")]
pub struct Backtest {
    /// The eval set: files or folders
    #[arg(required_unless_present = "dataset")]
    data: Vec<PathBuf>,
    /// The reference harness's name for DATA
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    dataset: Vec<PathBuf>,
    /// The tier to gate; with a `ct` column it selects that tier's rows
    #[arg(long, value_name = "N")]
    ct: Option<Tier>,
    /// Also show the rows by their value in this column (repeatable)
    #[arg(long, value_name = "COLUMN")]
    by: Vec<String>,
    /// Judge this scorecard, on its members' rows
    #[arg(long, value_name = "FILE", conflicts_with_all = ["all_of", "verifier"])]
    scorecard: Option<PathBuf>,
    /// Write the evidence artifact here; there must be exactly one result
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// How many cases of each kind to list [default: 20, and 1000 in a CSV]
    #[arg(long, value_name = "N", help_heading = "Reports")]
    list: Option<usize>,
    /// The bound that decides on plain rows
    #[arg(long, value_enum, default_value = "clopper-pearson", help_heading = "The bound")]
    interval: Interval,
    #[command(flatten)]
    bound: BoundFlags,
    #[command(flatten)]
    weights: WeightFlags,
    #[command(flatten)]
    pub rows: RowFlags,
    #[command(flatten)]
    reports: ReportFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Interval {
    ClopperPearson,
    Wilson,
}

/// The standard's artifact: the evidence, and two fields that its id does not cover.
#[derive(Serialize)]
struct Artifact<'a> {
    #[serde(flatten)]
    evidence: &'a Cited<backtest::Backtest>,
    tolerance_source: &'a str,
    measured_at: Timestamp,
}

impl Backtest {
    /// The results and, `for_page`, what a page shows beside them.
    pub fn judge(
        &self,
        global: &Global,
        input: &Input,
        for_page: bool,
    ) -> Result<(Results<Cited<backtest::Backtest>>, Option<Context>), Error> {
        let settings = Settings {
            interval: match self.interval {
                Interval::ClopperPearson => backtest::Interval::ClopperPearson,
                Interval::Wilson => backtest::Interval::Wilson,
            },
            weights: self.weights.weights()?,
            ..self.bound.settings()
        };
        let scored = |path| search::on_other_cases(&global.workspace(), input, path);
        let scored = self.scorecard.as_deref().map(scored).transpose()?;
        let input = scored.as_ref().unwrap_or(input);
        let listed = for_page.then(|| self.list.unwrap_or(self.reports.listed()));
        let bundle = global.workspace().bundle()?;
        analysis::backtest(input, &bundle, self.ct, &self.by, &settings, listed)
    }

    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let workspace = global.workspace();
        let input = self.rows.input([&self.data[..], &self.dataset].concat())?;
        self.reports.check(&workspace, &[&input])?;
        let (outcome, context) =
            while_scanning(|| self.judge(global, &input, self.reports.wanted()))?;

        let source = workspace
            .bundle_path()
            .map_or("built-in".to_owned(), |path| path.display().to_string());
        let artifact = |evidence| Artifact {
            evidence,
            tolerance_source: &source,
            measured_at: Timestamp::now(),
        };
        let artifacts = Results {
            verdict: outcome.verdict,
            results: outcome.results.iter().map(artifact).collect(),
        };
        if let Some(path) = &self.out {
            let [only] = artifacts.results.as_slice() else {
                let fault =
                    format!("`--out` writes one result, and there are {}", outcome.results.len());
                return Err(Error::request(
                    fault,
                    "choose one with `--ct` and `--verifier`, or use `--json`",
                ));
            };
            let inputs = [
                input.paths,
                Vec::from_iter(workspace.bundle_path().into_iter().chain(self.scorecard.clone())),
            ]
            .concat();
            files::write_output(path, pretty_json(only)?.as_bytes(), &inputs)?;
        }
        self.reports.show(global, &artifacts, Report::backtest(&outcome, context.as_ref()))
    }
}
