//! `laas compare`

use std::path::PathBuf;

use clap::Args;
use laas_engine::compare::Margins;
use laas_policy::Tier;
use laas_report::{IDS_SHOWN, Report};
use laas_stats::Rate;
use laas_workflow::Error;
use laas_workflow::analysis::{self, CompareOptions, Compared};
use laas_workflow::reporting::Context;

use crate::flags::{BoundFlags, Global, RowFlags, rate};
use crate::output::{Exit, while_scanning};
use crate::report_flags::ReportFlags;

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
    /// How many ids of each kind to list [default: 20, and 1000 in a CSV]
    #[arg(long, value_name = "N")]
    list: Option<usize>,
    #[command(flatten)]
    bound: BoundFlags,
    #[command(flatten)]
    rows: RowFlags,
    #[command(flatten)]
    reports: ReportFlags,
}

impl Compare {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let (before, after) =
            (self.rows.input(vec![self.before])?, self.rows.input(vec![self.after])?);
        let margins = Margins { escapes: self.margin, false_blocks: self.false_block_margin };
        let printed = self.list.unwrap_or(IDS_SHOWN);
        let listed = self.list.unwrap_or(self.reports.listed());
        let options = CompareOptions { margins, new_actor: self.new_actor, listed };
        let (workspace, sets, settings) =
            (global.workspace(), [&before, &after], self.bound.settings());
        self.reports.check(&workspace, &sets)?;
        let bundle = workspace.bundle()?;
        let mut outcome =
            while_scanning(|| analysis::compare(sets, &bundle, self.ct, &settings, options))?;
        let context = Context { new_actor: self.new_actor, ..Context::of(&sets) };
        self.reports.write(|| Ok(Report::comparison(&outcome, &context)))?;
        for Compared { cases, .. } in &mut outcome.results {
            let lists =
                [&mut cases.newly_escaped, &mut cases.newly_caught, &mut cases.newly_blocked];
            let others = [&mut cases.label_changed, &mut cases.only_before, &mut cases.only_after];
            lists.into_iter().chain(others).for_each(|ids| ids.truncate(printed));
        }
        global
            .show(&outcome, |outcome| laas_report::comparison(outcome) + &self.reports.written())?;
        Ok(outcome.verdict.into())
    }
}
