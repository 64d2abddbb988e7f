//! `laas compare`

use std::path::PathBuf;

use clap::Args;
use laas_engine::compare::Margins;
use laas_policy::Tier;
use laas_report::{IDS_SHOWN, Report};
use laas_results::{Compared, Context, Results};
use laas_stats::Rate;
use laas_workflow::analysis::{self, CompareOptions, Input};
use laas_workflow::{Error, recorded_set};

use crate::flags::{BoundFlags, Global, RowFlags, rate};
use crate::output::{Exit, while_scanning};
use crate::report_flags::ReportFlags;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  laas compare old.parquet new.parquet --ct 3 --margin 0.002\n  \
                        laas compare judge@1.0.0 judge@1.1.0"
)]
pub struct Compare {
    /// The eval set before the change, or a version in the registry such as judge@1.0.0
    before: PathBuf,
    /// The same cases after it
    after: PathBuf,
    /// Where a version's backtest is, if it has moved (repeatable)
    #[arg(long, value_name = "PATH")]
    data: Vec<PathBuf>,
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
        let named = [&self.before, &self.after];
        let is_from_registry = named.iter().any(|it| recorded_set::is_version(it));
        let context = match is_from_registry {
            true => Context::of(named),
            false => Context::of(sets.iter().flat_map(|set| &set.paths)),
        };
        let context = Context { new_actor: self.new_actor, is_from_registry, ..context };
        // A CSV may list more cases than are printed.
        let printed = self.listed.unwrap_or(IDS_SHOWN);
        let report = Report::comparison(&outcome, &context).with_ids_in_text(printed);
        let lists = outcome.results.iter_mut().flat_map(|result| result.cases.all());
        lists.for_each(|ids| ids.truncate(printed));
        Ok((outcome, report))
    }

    /// The two sets. Two versions also say which tier is meant, and whether the actor changed.
    fn sets(&mut self, global: &Global) -> Result<[Input; 2], Error> {
        let (workspace, named) = (global.workspace(), [&self.before, &self.after]);
        if !named.iter().any(|it| recorded_set::is_version(it)) {
            let [before, after] = named.map(|path| self.rows.input(vec![path.clone()]));
            return Ok([before?, after?]);
        }
        let flags = self.rows.input(Vec::new())?;
        let chooses_rows =
            flags.selection != Default::default() || flags.mapping != Default::default();
        if chooses_rows || !named.iter().all(|it| recorded_set::is_version(it)) {
            return Err(Error::request(
                "a version is compared with another version, on the rows that each recorded",
                "name two versions and choose no rows, or name two files",
            ));
        }
        let snapshot = workspace.snapshot()?;
        let [before, after] = named
            .map(|it| recorded_set::find(&workspace, &snapshot, &it.to_string_lossy(), &self.data));
        let (before, after) = (before?, after?);
        self.ct.get_or_insert(after.tier);
        self.new_actor |= before.actor != after.actor;
        Ok([before.input, after.input])
    }

    pub fn run(mut self, global: &Global) -> Result<Exit, Error> {
        let sets = self.sets(global)?;
        let sets = sets.each_ref();
        self.reports.check(&global.workspace(), &sets)?;
        let (outcome, report) = while_scanning(|| self.judge(global, sets))?;
        self.reports.show(global, &outcome, report)
    }
}
