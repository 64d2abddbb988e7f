//! `laas compare`

use std::path::PathBuf;

use clap::Args;
use laas_engine::compare::Margins;
use laas_policy::Tier;
use laas_stats::Rate;
use laas_workflow::Error;
use laas_workflow::analysis::{self, CompareOptions};

use crate::flags::{BoundFlags, Global, RowFlags, rate};
use crate::output::Exit;

#[derive(Args)]
#[command(after_help = "Example: laas compare old.parquet new.parquet --ct 3 --margin 0.002")]
pub struct Compare {
    /// The eval set before the change
    before: PathBuf,
    /// The same cases after it
    after: PathBuf,
    /// The tier to gate; with a `ct` column it selects that tier's rows
    #[arg(long, value_name = "N")]
    ct: Option<Tier>,
    /// Pass only if the escape rate is shown to have risen by no more than this
    #[arg(long, value_name = "D", value_parser = rate)]
    margin: Option<Rate>,
    /// The same for the share of correct actions that are blocked
    #[arg(long, value_name = "D", value_parser = rate)]
    false_block_margin: Option<Rate>,
    /// The actions themselves changed, so a wrong one that is now correct counts as better
    #[arg(long)]
    new_actor: bool,
    /// How many ids of each kind to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    list: usize,
    #[command(flatten)]
    bound: BoundFlags,
    #[command(flatten)]
    rows: RowFlags,
}

impl Compare {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let (before, after) =
            (self.rows.input(vec![self.before])?, self.rows.input(vec![self.after])?);
        let margins = Margins { escapes: self.margin, false_blocks: self.false_block_margin };
        let options = CompareOptions { margins, new_actor: self.new_actor, listed: self.list };
        let bundle = global.workspace().bundle()?;
        let outcome = analysis::compare(
            [&before, &after],
            &bundle,
            self.ct,
            &self.bound.settings(),
            options,
        )?;
        global.show(&outcome, laas_report::comparison)?;
        Ok(outcome.verdict.into())
    }
}
