//! `laas tune`

use std::path::PathBuf;

use clap::Args;
use laas_engine::backtest::Settings;
use laas_policy::Tier;
use laas_report::Report;
use laas_workflow::{Error, tuning};

use crate::flags::{BoundFlags, Global, RowFlags, WeightFlags};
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
        let outcome = while_scanning(|| {
            tuning::tune(&workspace, &input, self.ct, input.mapping.lower_is_better, &settings)
        })?;
        global.show(&outcome, Report::tuning)?;
        Ok(outcome.verdict.into())
    }
}
