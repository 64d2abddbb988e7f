//! `laas tune`

use std::path::PathBuf;

use clap::Args;
use laas_engine::backtest::Settings;
use laas_engine::search;
use laas_engine::tune::Aim;
use laas_policy::Tier;
use laas_report::Report;
use laas_results::Context;
use laas_stats::Rate;
use laas_workflow::search::StrataColumn;
use laas_workflow::{Error, tuning};

use crate::flags::{BoundFlags, Global, RowFlags, WeightFlags, rate};
use crate::output::{Exit, while_scanning};

#[derive(Args)]
#[command(
    after_help = "The cases are recorded in the workspace, so that `qualify` can refuse them.\n\n\
                        Example: laas tune scores.parquet --ct 2 --where split=valid"
)]
pub struct Tune {
    /// An eval set with a `score` column: files or folders
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// The tier to gate; with a `ct` column it selects that tier's rows
    #[arg(long, value_name = "N")]
    ct: Tier,
    /// Pass only if more than this share of correct actions is shown to get through; 0 asks for none
    #[arg(long, value_name = "F", default_value = "0.5", value_parser = rate)]
    min_throughput: Rate,
    /// Write the threshold as a scorecard, whose certificate a plan can name as its backtest
    #[arg(long, value_name = "FILE", conflicts_with_all = ["weights", "confidence"])]
    out: Option<PathBuf>,
    #[command(flatten)]
    bound: BoundFlags,
    #[command(flatten)]
    weights: WeightFlags,
    #[command(flatten)]
    rows: RowFlags,
}

impl Tune {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        if !self.rows.all_of.is_empty() {
            return Err(Error::request(
                "a stack has no score of its own",
                "tune each member with `--verifier`",
            ));
        }
        let settings = Settings { weights: self.weights.weights()?, ..self.bound.settings() };
        let (workspace, input) = (global.workspace_to_write()?, self.rows.input(self.data)?);
        if let Some(out) = self.out.as_deref() {
            let one_score = search::Settings {
                max_verifiers: 1,
                min_throughput: self.min_throughput,
                max_false_block_rate: Rate::ZERO,
                reserve: Rate::ZERO,
                seed: 0,
                strata: None,
                max_cluster_size: settings.max_cluster_size,
                decided_on: settings.decided_on,
                threshold_only: true,
                lower_is_better: input.mapping.lower_is_better,
            };
            let sought = (one_score, StrataColumn::Unused);
            let found = while_scanning(|| {
                laas_workflow::search::search(&workspace, &input, self.ct, sought, Some(out))
            })?;
            global.show(&found, |found| {
                Report::search(found, &Context::of(&input.paths), Some(out))
            })?;
            return Ok(found.verdict.into());
        }
        let aim = Aim {
            lower_is_better: input.mapping.lower_is_better,
            min_throughput: Some(self.min_throughput),
        };
        let outcome = while_scanning(|| tuning::tune(&workspace, &input, self.ct, aim, &settings))?;
        global.show(&outcome, Report::tuning)?;
        Ok(outcome.verdict.into())
    }
}
