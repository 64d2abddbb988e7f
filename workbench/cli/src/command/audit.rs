//! `laas audit`

use std::path::PathBuf;

use clap::{Args, Subcommand, value_parser};
use laas_engine::audit::Terms;
use laas_engine::qualify::Level;
use laas_evidence::Name;
use laas_policy::Tier;
use laas_report::Report;
use laas_results::Audited;
use laas_workflow::Error;
use laas_workflow::analysis::Input;
use laas_workflow::audit::{self, Addition, Overrides, Request};

use crate::flags::{Global, RowFlags};
use crate::mapping_flags::MappingFlags;
use crate::output::{Exit, while_scanning};
use crate::report_flags::ReportFlags;

/// Evidence is JSON, whose numbers are exact up to here.
const MOST_SEED: u64 = (1 << 53) - 1;

#[derive(Subcommand)]
#[command(after_help = "Each step exits 2 until the audit is done.")]
pub enum Audit {
    /// Fix the design, and hand out the first sheet to label
    #[command(
        after_help = "Example: laas audit start march traffic.parquet --ct 2 --verifier judge --budget 800"
    )]
    Start(Box<Start>),
    /// Take labelled sheets back, and hand out the next
    #[command(after_help = "Example: laas audit add march audits/march/sheet-001.xlsx")]
    Add(Box<Add>),
    /// Say how far there is to go
    #[command(after_help = "Example: laas audit show march --report march.html")]
    Show(Named),
    /// Go on with a larger budget, or at a stricter level
    #[command(after_help = "Example: laas audit extend march --budget 1500")]
    Extend(Extend),
}

#[derive(Args)]
pub struct Named {
    /// The audit's name; its folder is audits/NAME in the workspace
    name: String,
    #[command(flatten)]
    reports: ReportFlags,
}

#[derive(Args)]
struct TermFlags {
    /// The most actions to hand out [default: enough for a rate of 3/4 of the tolerance]
    #[arg(long, value_name = "LABELS", value_parser = value_parser!(u64).range(1..=250_000))]
    budget: Option<u64>,
    /// Which try this is, if that is later than the workspace shows
    #[arg(long, value_name = "J", default_value_t = 1, value_parser = value_parser!(u64).range(1..=1_000_000))]
    attempt: u64,
    /// How many verifiers this one was chosen from, on labels of the same actions
    #[arg(long, value_name = "M", default_value_t = 1, value_parser = value_parser!(u64).range(1..=1_000_000))]
    candidates: u64,
}

impl From<&TermFlags> for Terms {
    fn from(&TermFlags { budget, attempt, candidates }: &TermFlags) -> Self {
        Self { budget, level: Level { attempt, candidates } }
    }
}

#[derive(Args)]
pub struct Start {
    #[command(flatten)]
    named: Named,
    /// Actions with verdicts and no labels: files or folders. A `score` guides the draw
    #[arg(required = true, help_heading = None)]
    pool: Vec<PathBuf>,
    #[command(flatten)]
    design: DesignFlags,
    #[command(flatten)]
    rows: RowFlags,
}

#[derive(Args)]
#[command(next_help_heading = "The design")]
struct DesignFlags {
    /// The tier to gate; with a `ct` column it selects that tier's rows
    #[arg(long, value_name = "N")]
    ct: Tier,
    #[command(flatten)]
    terms: TermFlags,
    /// The kind of claim that the verdicts are on [default: a failure counts for every kind]
    #[arg(long, value_name = "NAME")]
    claim_class: Option<Name>,
    /// The seed of the draw [default: a random one]
    #[arg(long, value_name = "S", value_parser = value_parser!(u64).range(..=MOST_SEED))]
    seed: Option<u64>,
    /// How many people label each action
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=20))]
    labellers: u32,
    /// Actions known to be wrong, mixed in to measure how many faults the labellers miss
    #[arg(long, value_name = "FILE")]
    seeded_faults: Option<PathBuf>,
    /// Show these columns on the sheets, though they look like the verifier's
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    show: Vec<String>,
    /// Keep these columns off the sheets
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    hide: Vec<String>,
    /// Check the pool and say which columns the sheets would have; start nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
pub struct Add {
    #[command(flatten)]
    named: Named,
    /// Labelled sheets, whole or in part: CSV, xlsx or a Label Studio export
    #[arg(required_unless_present = "close", value_name = "SHEET", help_heading = None)]
    sheets: Vec<PathBuf>,
    /// Who labelled the rows that have no `labeller` column
    #[arg(long, value_name = "NAME", conflicts_with = "settle", help_heading = "Labels")]
    labeller: Option<String>,
    /// These labels replace all others of the same actions
    #[arg(long, help_heading = "Labels")]
    settle: bool,
    /// Why settling changes a label that nobody disputed
    #[arg(long, value_name = "TEXT", requires = "settle", help_heading = "Labels")]
    reason: Option<String>,
    /// Wait no longer for the open sheet: a missing label counts as an escape
    #[arg(long, help_heading = "Labels")]
    close: bool,
    #[command(flatten)]
    mapping: MappingFlags,
}

#[derive(Args)]
pub struct Extend {
    #[command(flatten)]
    terms: TermFlags,
    #[command(flatten)]
    named: Named,
}

impl Audit {
    fn named(&self) -> &Named {
        match self {
            Self::Start(start) => &start.named,
            Self::Add(add) => &add.named,
            Self::Show(named) | Self::Extend(Extend { named, .. }) => named,
        }
    }

    /// Takes one step. `pool` reads the set that `start` is given.
    pub fn step(
        &self,
        global: &Global,
        pool: impl FnOnce(&RowFlags, Vec<PathBuf>) -> Result<Input, Error>,
    ) -> Result<Audited, Error> {
        let (workspace, Named { name, reports }) = (global.workspace_to_write()?, self.named());
        reports.check_for_summary(&workspace, &[])?;
        match self {
            Self::Start(start) => {
                let DesignFlags {
                    ct,
                    terms,
                    claim_class,
                    seed,
                    labellers,
                    seeded_faults,
                    show,
                    hide,
                    dry_run,
                } = &start.design;
                let request = Request {
                    name: name.clone(),
                    pool: pool(&start.rows, start.pool.clone())?,
                    tier: *ct,
                    terms: terms.into(),
                    claim_class: claim_class.clone(),
                    seed: *seed,
                    labellers: *labellers,
                    seeded_faults: seeded_faults.clone(),
                    columns: Overrides { show: show.clone(), hide: hide.clone() },
                    dry_run: *dry_run,
                };
                reports.check(&workspace, &[&request.pool])?;
                audit::start(&workspace, &request)
            }
            Self::Add(add) => {
                let addition = Addition {
                    sheets: add.sheets.clone(),
                    mapping: add.mapping.resolve()?,
                    labeller: add.labeller.clone(),
                    settles: add.settle,
                    reason: add.reason.clone().filter(|reason| !reason.trim().is_empty()),
                    closes: add.close,
                };
                audit::add(&workspace, name, &addition)
            }
            Self::Show(_) => audit::show(&workspace, name),
            Self::Extend(extend) => audit::extend(&workspace, name, (&extend.terms).into()),
        }
    }

    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let audited = while_scanning(|| self.step(global, RowFlags::input))?;
        self.named().reports.show(global, &audited, Report::audit(&audited))
    }
}
