//! `laas monitor`

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use laas_engine::EscapeRate;
use laas_engine::monitor::{DEFAULT_HORIZON, Settings};
use laas_policy::Tier;
use laas_report::Report;
use laas_stats::Alpha;
use laas_workflow::Error;
use laas_workflow::monitoring::{self, Watch};

use crate::flags::{Global, RowFlags, confidence};
use crate::output::{Exit, while_scanning};
use crate::report_flags::ReportFlags;

#[derive(Args)]
#[command(after_help = "Example: laas monitor outcomes/ --ct 3 --order-by decided_at")]
pub struct Monitor {
    /// Every labelled outcome since monitoring began: files or folders, oldest first
    #[arg(required_unless_present = "audit")]
    data: Vec<PathBuf>,
    /// In place of outcomes: this audit, and every later one of its verifier
    #[arg(long, value_name = "NAME", conflicts_with_all = ["data", "order_by", "sampling", "by"])]
    audit: Option<String>,
    /// The tier that is gated; with a `ct` column it selects that tier's rows
    #[arg(long, value_name = "N")]
    ct: Option<Tier>,
    /// A column of times or numbers that gives the order [default: the order of the rows]
    #[arg(long, value_name = "COLUMN")]
    order_by: Option<String>,
    /// Declare that the rows are oldest first, whatever any column of times says
    #[arg(long, conflicts_with_all = ["order_by", "audit"])]
    oldest_first: bool,
    /// How long labels take, such as 7d or 36h; newer outcomes wait, and can only sound the alarm
    #[arg(long, value_name = "TIME", value_parser = duration)]
    wait: Option<SignedDuration>,
    /// Also watch each value of this column (repeatable)
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    by: Vec<String>,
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
    #[command(flatten)]
    reports: ReportFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Sampling {
    Random,
}

fn duration(text: &str) -> Result<SignedDuration, &'static str> {
    let read =
        text.parse::<Span>().and_then(|it| it.to_duration(SpanRelativeTo::days_are_24_hours()));
    read.ok()
        .filter(SignedDuration::is_positive)
        .ok_or("write hours, days or weeks, such as 36h or 7d")
}

impl Monitor {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let (input, bundle) = (self.rows.input(self.data)?, global.workspace().bundle()?);
        if self.audit.is_some()
            && (input.selection != Default::default() || input.mapping != Default::default())
        {
            let help = "choose and map rows when an audit starts";
            return Err(Error::request("an audit's rows cannot be chosen or read anew", help));
        }
        let decided_on = match self.sampling {
            Some(Sampling::Random) => EscapeRate::EscapesPerAction,
            None => EscapeRate::EscapesPerCommit,
        };
        let settings = Settings { alpha: self.confidence, horizon: self.horizon, decided_on };
        let waiting_after =
            self.wait.map(|wait| global.time().checked_sub(wait).unwrap_or(Timestamp::MIN));
        let watch = Watch {
            tier: self.ct,
            order_by: self.order_by,
            is_oldest_first: self.oldest_first,
            waiting_after,
            now: global.time(),
            slice_by: self.by,
            settings,
        };
        self.reports.check_for_summary(&global.workspace(), &[&input])?;
        let outcome = while_scanning(|| match &self.audit {
            Some(first) => laas_workflow::audit::watch(&global.workspace(), first, &watch),
            None => monitoring::monitor(&input, &bundle, &watch),
        })?;
        self.reports.show(global, &outcome, Report::monitoring(&outcome))
    }
}
