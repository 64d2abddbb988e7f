//! `laas compare`

use std::path::PathBuf;

use clap::Args;
use laas_engine::compare::Margins;
use laas_policy::Tier;
use laas_report::{IDS_SHOWN, Report};
use laas_results::{Compared, Context, Results};
use laas_stats::Rate;
use laas_workflow::Error;
use laas_workflow::analysis::{self, CompareOptions, Input};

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
    #[arg(long = "list", value_name = "N")]
    listed: Option<usize>,
    #[command(flatten)]
    bound: BoundFlags,
    #[command(flatten)]
    pub rows: RowFlags,
    #[command(flatten)]
    reports: ReportFlags,
}

impl Compare {
    pub fn judge(
        &self,
        global: &Global,
        sets: [&Input; 2],
    ) -> Result<(Results<Compared>, Report), Error> {
        let margins = Margins { escapes: self.margin, false_blocks: self.false_block_margin };
        let listed = self.listed.unwrap_or(self.reports.listed());
        let options = CompareOptions { margins, new_actor: self.new_actor, listed };
        let (bundle, settings) = (global.workspace().bundle()?, self.bound.settings());
        let mut outcome = analysis::compare(sets, &bundle, self.ct, &settings, options)?;
        let paths = sets.iter().flat_map(|set| &set.paths);
        let context = Context { new_actor: self.new_actor, ..Context::of(paths) };
        // A CSV may list more cases than are printed.
        let printed = self.listed.unwrap_or(IDS_SHOWN);
        let report = Report::comparison(&outcome, &context).with_ids_in_text(printed);
        let lists = outcome.results.iter_mut().flat_map(|result| result.cases.all());
        lists.for_each(|ids| ids.truncate(printed));
        Ok((outcome, report))
    }

    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let input = |path: &PathBuf| self.rows.input(vec![path.clone()]);
        let sets = [&input(&self.before)?, &input(&self.after)?];
        self.reports.check(&global.workspace(), &sets)?;
        let (outcome, report) = while_scanning(|| self.judge(global, sets))?;
        self.reports.show(global, &outcome, report)
    }
}
