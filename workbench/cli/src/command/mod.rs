//! One file for each command.

mod audit;
mod backtest;
mod compare;
mod completions;
mod demo;
mod evidence;
mod gate;
mod import;
mod independence;
mod init;
mod key;
pub mod keywords;
mod live;
mod man;
mod monitor;
mod plan;
mod qualify;
mod registry;
mod report;
mod review;
mod run;
mod search;
mod sql;
mod status;
mod suite;
mod tune;

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};
use laas_workflow::Error;

use crate::flags::Global;
use crate::output::Exit;

/// Decides whether a verifier may gate an AI agent's actions
#[derive(Parser)]
#[command(
    name = "laas",
    version,
    max_term_width = laas_report::WIDTH,
    after_help = "Exit codes: 0 pass, 1 fail, 2 indeterminate, 3 usage, input or I/O error.\n\
                  New here? Run `laas demo`."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    /// Build a sample workspace, qualify two verifiers and gate three actions
    Demo(demo::Demo),
    /// Make a workspace, with a registry and a signing key
    Init(init::Init),
    /// Work out how many cases to label
    Plan(plan::Plan),
    /// Show what a table or a harness's log holds, or convert it to an eval set
    Import(import::Import),
    /// Send cases to a verifier and write the eval set
    Run(run::Run),
    /// Label as few of a pool's actions as it takes to reach a verdict
    #[command(subcommand)]
    Audit(audit::Audit),
    /// Build a negative suite from good cases, and add real escapes to it
    #[command(subcommand)]
    Suite(suite::Suite),
    /// Print the query that counts a table in Spark or DuckDB
    Sql(sql::Sql),
    /// Bound the rate at which wrong actions get past a verifier
    Backtest(backtest::Backtest),
    /// Bound the correlation between the actor's errors and a verifier's
    Independence(independence::Independence),
    /// Find the laxest score threshold that is certified
    Tune(tune::Tune),
    /// Combine several verifiers into a scorecard, and certify it
    Search(search::Search),
    /// Judge a qualification plan and record the outcome
    Qualify(qualify::Qualify),
    /// Compare the same cases before and after a change
    Compare(compare::Compare),
    /// Watch labelled production outcomes for drift
    Monitor(monitor::Monitor),
    /// Say what is stale or expiring, and what to run again
    Status(status::Status),
    /// Write the report on a qualification, or an overview of the registry
    Report(report::Report),
    /// Raise and answer findings, and sign off a qualification
    #[command(subcommand)]
    Review(review::Review),
    /// List, verify and amend the registry
    #[command(subcommand)]
    Registry(registry::Registry),
    /// Show, verify, recompute and export stored evidence
    #[command(subcommand)]
    Evidence(evidence::Evidence),
    /// Manage signing keys
    #[command(subcommand)]
    Key(key::Key),
    /// Put an MCP server behind the gate
    #[command(subcommand)]
    Mcp(live::mcp::Mcp),
    /// Run the live gate and answer its queue, or make and check decision records
    #[command(subcommand)]
    Gate(gate::Gate),
    /// Verify and export the live gate's trace
    #[command(subcommand)]
    Trace(live::trace::Trace),
    /// Build, countersign and verify a signed sample of a trace
    #[command(subcommand)]
    Attest(live::attest::Attest),
    /// Check, show and promote assurance cases, and hand in their evidence
    #[command(subcommand)]
    Case(live::case::Case),
    /// Print completions for a shell
    Completions(completions::Completions),
    /// Write the man pages
    Man(man::Man),
}

/// Every command and flag, from which help, completions and man pages are made.
pub fn definition() -> clap::Command {
    crate::help::with_help_by_task(Cli::command())
}

impl Cli {
    /// Runs one of the demo's command lines.
    fn run_step(words: &[&str], key_dir: Option<PathBuf>) -> Result<Exit, Error> {
        let mut cli =
            Self::try_parse_from(["laas"].iter().chain(words)).map_err(demo::went_wrong)?;
        cli.global.key_dir = key_dir;
        cli.run()
    }

    pub fn run(self) -> Result<Exit, Error> {
        let global = &self.global;
        match self.command {
            Command::Demo(command) => command.run(global, Self::run_step),
            Command::Init(command) => command.run(global),
            Command::Plan(command) => command.run(global),
            Command::Import(command) => command.run(global),
            Command::Run(command) => command.run(global),
            Command::Audit(command) => command.run(global),
            Command::Suite(command) => command.run(global),
            Command::Sql(command) => command.run(global),
            Command::Backtest(command) => command.run(global),
            Command::Independence(command) => command.run(global),
            Command::Tune(command) => command.run(global),
            Command::Search(command) => command.run(global),
            Command::Qualify(command) => command.run(global),
            Command::Compare(command) => command.run(global),
            Command::Monitor(command) => command.run(global),
            Command::Status(command) => command.run(global),
            Command::Report(command) => command.run(global),
            Command::Review(command) => command.run(global),
            Command::Registry(command) => command.run(global),
            Command::Evidence(command) => command.run(global),
            Command::Key(command) => command.run(global),
            Command::Mcp(command) => command.run(global),
            Command::Gate(command) => command.run(global),
            Command::Trace(command) => command.run(global),
            Command::Attest(command) => command.run(global),
            Command::Case(command) => command.run(global),
            Command::Completions(command) => command.run(definition()),
            Command::Man(command) => command.run(definition()),
        }
    }
}
