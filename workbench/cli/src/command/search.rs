//! `laas search`

use std::path::PathBuf;

use clap::Args;
use laas_engine::search::{self, MAX_MEMBERS, Settings};
use laas_engine::{Cited, EscapeRate};
use laas_policy::Tier;
use laas_report::Report;
use laas_results::Context;
use laas_stats::Rate;
use laas_workflow::Error;
use laas_workflow::analysis::Input;
use laas_workflow::search::StrataColumn;

use crate::flags::{Global, RowFlags, rate};
use crate::output::{Exit, while_scanning};
use crate::report_flags::ReportFlags;

#[derive(Args)]
#[command(
    after_help = "The search is recorded in the workspace. Another seed, or other settings, are \
    another try, which is judged at a tighter level.\n\n\
    Example: laas search judges.parquet --ct 2 --out scorecard.toml"
)]
pub struct Search {
    /// An eval set with several verifiers' outputs on the same cases: files or folders
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// The tier to gate; with a `ct` column it selects that tier's rows
    #[arg(long, value_name = "N")]
    ct: Tier,
    /// Write the scorecard here, if one passes
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The most verifiers that it may use; past three, each must clearly add something
    #[arg(long, value_name = "K", default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=MAX_MEMBERS as u64))]
    max_verifiers: u64,
    /// Pass only if more than this share of correct actions is shown to get through; 0 asks for none
    #[arg(long, value_name = "F", default_value = "0.5", value_parser = rate)]
    min_throughput: Rate,
    /// The share of correct actions that it may block outright, without asking a person
    #[arg(long, value_name = "F", default_value = "0.02", value_parser = rate)]
    max_false_block_rate: Rate,
    /// Keep this much of the tolerance for the escapes of the person who answers escalations
    #[arg(long, value_name = "F", default_value = "0", value_parser = rate)]
    reserve: Rate,
    /// The seed of the split
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u32,
    /// The column that gives each action's kind [default: stratum, if there is one]
    #[arg(long, value_name = "COLUMN")]
    strata: Option<String>,
    /// Use no strata, as when they are not known when an action is made
    #[arg(long, conflicts_with = "strata")]
    no_strata: bool,
    /// Hold escapes per committed action to the tolerance, in place of escapes per action
    #[arg(long, help_heading = "The bound")]
    per_commit: bool,
    /// The most rows that a cluster could have; needed when clusters differ in size
    #[arg(long, value_name = "M", value_parser = clap::value_parser!(u64).range(1..=1 << 32), help_heading = "The bound")]
    max_cluster_size: Option<u64>,
    #[command(flatten)]
    pub rows: RowFlags,
    #[command(flatten)]
    reports: ReportFlags,
}

impl Search {
    pub fn judge(
        &self,
        global: &Global,
        input: &Input,
    ) -> Result<(Cited<search::Search>, Report), Error> {
        let settings = Settings {
            max_verifiers: self.max_verifiers as usize,
            min_throughput: self.min_throughput,
            max_false_block_rate: self.max_false_block_rate,
            reserve: self.reserve,
            seed: self.seed,
            strata: None,
            max_cluster_size: self.max_cluster_size,
            decided_on: if self.per_commit {
                EscapeRate::EscapesPerCommit
            } else {
                EscapeRate::EscapesPerAction
            },
            threshold_only: false,
            lower_is_better: input.mapping.lower_is_better,
        };
        let strata = match &self.strata {
            Some(name) => StrataColumn::Named(name.clone()),
            None if self.no_strata => StrataColumn::Unused,
            None => StrataColumn::Usual,
        };
        let (workspace, out) = (global.workspace_to_write()?, self.out.as_deref());
        let found =
            laas_workflow::search::search(&workspace, input, self.ct, (settings, strata), out)?;
        let report = Report::search(&found, &Context::of(&input.paths), out);
        Ok((found, report))
    }

    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let input = self.rows.input(self.data.clone())?;
        self.reports.check(&global.workspace(), &[&input])?;
        self.reports.check_without_cases(&global.workspace())?;
        let (found, report) = while_scanning(|| self.judge(global, &input))?;
        self.reports.show(global, &found, report)
    }
}
