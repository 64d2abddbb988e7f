//! `laas monitor`

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use laas_engine::EscapeRate;
use laas_engine::monitor::{DEFAULT_HORIZON, Settings};
use laas_policy::Tier;
use laas_report::Report;
use laas_stats::Alpha;
use laas_workflow::{Error, analysis};

use crate::flags::{Global, RowFlags, confidence};
use crate::output::{Exit, while_scanning};

#[derive(Args)]
#[command(after_help = "Example: laas monitor outcomes/ --ct 3 --order-by decided_at")]
pub struct Monitor {
    /// Every labelled outcome since monitoring began: files or folders, oldest first
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// The tier that is gated; with a `ct` column it selects that tier's rows
    #[arg(long, value_name = "N")]
    ct: Option<Tier>,
    /// A column of times or numbers that gives the order [default: the order of the rows]
    #[arg(long, value_name = "COLUMN")]
    order_by: Option<String>,
    /// Declare that these are all outcomes, or were drawn without regard to verdicts [default: judge escapes per committed action]
    #[arg(long, value_enum)]
    sampling: Option<Sampling>,
    /// False alarms are capped over this many outcomes; choose it before you start
    #[arg(long, value_name = "H", default_value_t = DEFAULT_HORIZON)]
    horizon: u64,
    /// The confidence of the bound
    #[arg(long, value_name = "C", default_value = "0.95", value_parser = confidence)]
    confidence: Alpha,
    #[command(flatten)]
    rows: RowFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Sampling {
    Random,
}

impl Monitor {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let (input, bundle) = (self.rows.input(self.data)?, global.workspace().bundle()?);
        let decided_on = match self.sampling {
            Some(Sampling::Random) => EscapeRate::EscapesPerAction,
            None => EscapeRate::EscapesPerCommit,
        };
        let settings = Settings { alpha: self.confidence, horizon: self.horizon, decided_on };
        let outcome = while_scanning(|| {
            analysis::monitor(&input, &bundle, self.ct, self.order_by, settings)
        })?;
        global.show(&outcome, Report::monitoring)?;
        Ok(outcome.judged.verdict.into())
    }
}
