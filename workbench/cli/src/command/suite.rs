//! `laas suite`

use std::path::PathBuf;

use clap::Subcommand;
use laas_engine::text::counted;
use laas_report::{Report, printable};
use laas_workflow::files::shell_word;
use laas_workflow::suite::{self, Building, Escapes};
use laas_workflow::{Error, Mapping};
use serde_json::json;

use crate::flags::{Global, RowFlags};
use crate::mapping_flags::MappingFlags;
use crate::output::Exit;

#[derive(Subcommand)]
pub enum Suite {
    /// Make known-bad cases and controls from good cases; exits 2 if there are too few
    #[command(
        after_help = "Example: laas suite build good.jsonl --faults faults.toml --out suite.jsonl"
    )]
    Build {
        /// Any table that `import` reads, with `action_id` and `input`
        cases: PathBuf,
        /// The faults and harmless changes to make
        #[arg(long, value_name = "FAULTS.toml")]
        faults: PathBuf,
        /// The suite; any real escapes and cases of your own in it are kept
        #[arg(long, value_name = "SUITE.jsonl")]
        out: PathBuf,
        /// How many cases to make of each
        #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
        per_fault: u64,
        /// The same seed gives the same suite
        #[arg(long, value_name = "S", default_value_t = 0)]
        seed: u64,
        #[command(flatten)]
        mapping: MappingFlags,
    },
    /// Write a blind sheet of a suite's cases, for a person to label
    #[command(after_help = "Example: laas suite sample suite.jsonl --out sample.csv")]
    Sample {
        /// The suite
        suite: PathBuf,
        /// A new file
        #[arg(long, value_name = "SHEET.csv")]
        out: PathBuf,
        /// How many cases to draw of each category
        #[arg(long, value_name = "N", default_value_t = suite::LEAST_SAMPLED, value_parser = clap::value_parser!(u32).range(i64::from(suite::LEAST_SAMPLED)..))]
        per_fault: u32,
        /// The same seed gives the same sample
        #[arg(long, value_name = "S", default_value_t = 0)]
        seed: u64,
    },
    /// Hold a labelled sheet against the suite; exits 1 if any label differs
    #[command(after_help = "Example: laas suite check suite.jsonl sample.csv")]
    Check {
        /// The suite
        suite: PathBuf,
        /// The sheet, with `correct` or `wrong` in `ground_truth`
        #[arg(value_name = "SHEET")]
        labelled: PathBuf,
        #[command(flatten)]
        mapping: MappingFlags,
    },
    /// Add the real escapes of a backtest or an audit, for good
    #[command(
        after_help = "Example: laas suite add suite.jsonl results.parquet --cases cases.jsonl"
    )]
    Add {
        /// The suite
        suite: PathBuf,
        /// The backtest's eval set
        #[arg(required_unless_present = "audit")]
        results: Vec<PathBuf>,
        /// An audit, in place of an eval set
        #[arg(long, value_name = "NAME", conflicts_with_all = ["results", "verifier", "actor", "all_of", "filters"])]
        audit: Option<String>,
        /// Where the escapes' inputs are [default: in the eval set, or the audit's pool]
        #[arg(long, value_name = "FILE")]
        cases: Option<PathBuf>,
        /// A mapping for that file
        #[arg(long, value_name = "FILE", requires = "cases")]
        case_mapping: Option<PathBuf>,
        #[command(flatten)]
        rows: RowFlags,
    },
}

impl Suite {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        match self {
            Self::Build { cases, faults, out, per_fault, seed, mapping } => {
                let mapping = mapping.resolve()?;
                let built =
                    suite::build(&Building { cases, mapping, faults, out, per_fault, seed })?;
                global.show(&built, Report::suite)?;
                Ok(built.verdict().into())
            }
            Self::Sample { suite, out, per_fault, seed } => {
                let cases = suite::sample(&suite, &out, per_fault as usize, seed)?;
                let [suite, sheet] = [suite, out].map(|path| path.display().to_string());
                let next = printable(&format!("{} {}", shell_word(&suite), shell_word(&sheet)));
                global.show(&json!({"sheet": sheet, "cases": cases}), |_| {
                    let cases = counted(cases, "case");
                    format!("Label the {cases} `correct` or `wrong`, and then run\n  laas suite check {next}\n")
                })?;
                Ok(Exit::Pass)
            }
            Self::Check { suite, labelled, mapping } => {
                let checked = suite::check(&suite, &labelled, &mapping.resolve()?)?;
                global.show(&checked, Report::suite_check)?;
                Ok(checked.verdict.into())
            }
            Self::Add { suite, results, audit, cases, case_mapping, rows } => {
                let escapes = match audit {
                    Some(name) => Escapes::Audit(name),
                    None => Escapes::Results(Box::new(rows.input(results)?)),
                };
                let mapping = case_mapping.as_deref().map(Mapping::load).transpose()?;
                let cases = cases.map(|file| (file, mapping.unwrap_or_default()));
                let added = suite::add(&global.workspace(), &suite, &escapes, cases)?;
                global.show(&added, Report::suite_addition)?;
                Ok(Exit::Pass)
            }
        }
    }
}
