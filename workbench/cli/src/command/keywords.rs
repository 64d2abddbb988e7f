//! The commands as functions with keyword arguments, which is how Python calls them.
//!
//! Each keyword becomes the flag of its name, so an option is defined, defaulted and checked once.

use std::path::PathBuf;

use clap::{Arg, CommandFactory, FromArgMatches};
use laas_report::Report;
use laas_results::Context;
use laas_runner::Progress;
use laas_workflow::analysis::Input;
use laas_workflow::import::MemoryTable;
use laas_workflow::{Error, Mapping};
use serde::Serialize;
use serde_json::{Map, Value};

use super::qualify::Qualified;
use super::{Cli, Command};
use crate::flags::RowFlags;
use crate::output::pretty_json;

/// An eval set, which unlike one on a command line may be in memory.
#[derive(Default)]
pub struct Data {
    /// Files and folders.
    pub paths: Vec<PathBuf>,
    /// Tables in memory.
    pub tables: Vec<MemoryTable>,
    /// It takes the place of a mapping file.
    pub mapping: Option<Mapping>,
}

/// A result, in the forms that a caller shows.
pub struct Answer {
    /// What `--json` prints.
    pub json: String,
    /// The summary.
    pub text: String,
    /// Makes the whole report, whose plots take time.
    pub report: Box<dyn Fn() -> Report + Send + Sync>,
}

impl Answer {
    /// A result and its report.
    pub fn new(result: &impl Serialize, report: Report) -> Result<Self, Error> {
        let (json, text) = (pretty_json(result)?, report.text());
        Ok(Self { json, text, report: Box::new(move || report.clone()) })
    }
}

/// Runs `backtest`, `independence`, `compare`, `search`, `plan`, `qualify` or a step such as `audit start` on its sets,
/// and prints nothing.
pub fn call(
    job: &str,
    keywords: &Map<String, Value>,
    sets: Vec<Data>,
    progress: Progress,
) -> Result<Answer, Error> {
    let Cli { command, global } = parse(job, keywords, sets.len())?;
    let mut sets = sets.into_iter();
    let mut input = |rows: &RowFlags| {
        let Data { paths, tables, mapping } = sets.next().unwrap_or_default();
        let input = rows.input(paths)?;
        Ok::<_, Error>(Input { tables, mapping: mapping.unwrap_or(input.mapping), ..input })
    };
    match command {
        Command::Backtest(job) => {
            let (outcome, context) = job.judge(&global, &input(&job.rows)?, true)?;
            let summary = Answer::new(&outcome, Report::backtest(&outcome, None))?;
            let report = Box::new(move || Report::backtest(&outcome, context.as_ref()));
            Ok(Answer { report, ..summary })
        }
        Command::Independence(job) => {
            let input = input(&job.rows)?;
            let outcome = job.judge(&global, &input)?;
            Answer::new(&outcome, Report::independence(&outcome, &Context::of(&input.paths)))
        }
        Command::Compare(job) => {
            let (outcome, report) = job.judge(&global, [&input(&job.rows)?, &input(&job.rows)?])?;
            Answer::new(&outcome, report)
        }
        Command::Audit(job) => {
            let audited = job.step(&global, |rows, _| input(rows))?;
            Answer::new(&audited, Report::audit(&audited))
        }
        Command::Search(job) => {
            let (found, report) = job.judge(&global, &input(&job.rows)?)?;
            Answer::new(&found, report)
        }
        Command::Plan(job) => job.judge(&global).and_then(|p| Answer::new(&p, Report::plan(&p))),
        Command::Qualify(job) => {
            let Qualified { recorded, report, file } = job.judge(&global, progress)?;
            file?;
            let text = report.clone().with_runs(&recorded.runs).text();
            Ok(Answer { text, ..Answer::new(&recorded, report)? })
        }
        _ => Err(unknown(job)),
    }
}

fn unknown(name: &str) -> Error {
    Error::request(format!("`{name}` is unknown"), "the package's help lists its jobs and keywords")
}

fn parse(job: &str, keywords: &Map<String, Value>, sets: usize) -> Result<Cli, Error> {
    // A list comes as one already, so a comma is part of a name.
    fn undivided(job: clap::Command) -> clap::Command {
        job.mut_args(|arg| arg.value_delimiter(None)).mut_subcommands(undivided)
    }
    let mut cli = Cli::command().mut_subcommands(undivided);
    cli.build();
    let command = job.split(' ').try_fold(&cli, |command, word| command.find_subcommand(word));
    let args: Vec<Arg> = command.ok_or_else(|| unknown(job))?.get_arguments().cloned().collect();
    let mut flags = Vec::from_iter(["laas"].into_iter().chain(job.split(' ')).map(String::from));
    let mut positionals = Vec::new();
    for (name, value) in keywords {
        let arg = args.iter().find(|arg| keyword(arg) == *name).ok_or_else(|| unknown(name))?;
        match (arg.get_long(), value) {
            (Some(flag), Value::Bool(on)) if !arg.get_action().takes_values() => {
                flags.extend(on.then(|| format!("--{flag}")));
            }
            (Some(flag), _) => flags.extend(words(value).iter().map(|v| format!("--{flag}={v}"))),
            (None, _) => positionals.extend(words(value)),
        }
    }
    // The sets come separately, and these only hold their places.
    positionals.resize(positionals.len() + sets, "DATA".to_owned());
    let matches = cli.try_get_matches_from([flags, vec!["--".to_owned()], positionals].concat());
    matches.and_then(|matches| Cli::from_arg_matches(&matches)).map_err(|usage| {
        let said = usage.to_string();
        let fault = said.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        let renamed = args.iter().fold(fault.to_owned(), |fault, arg| {
            let name = format!("`{}`", keyword(arg));
            fault.replace(&format!("'{arg}'"), &name).replace(&arg.to_string(), &name)
        });
        let fault = renamed.split_whitespace().collect::<Vec<_>>().join(" ");
        Error::request(
            fault,
            format!("`help(laas.{})` describes the keywords", job.replace(' ', ".")),
        )
    })
}

/// The keyword for a flag. `list` is taken in Python, so that one keeps its field's name.
fn keyword(arg: &Arg) -> String {
    let flag = arg.get_long().filter(|flag| *flag != "list");
    flag.unwrap_or(arg.get_id().as_str()).replace('-', "_")
}

/// A value as it would be typed, once for each time that its flag would be given.
fn words(value: &Value) -> Vec<String> {
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match value {
        Value::Null => Vec::new(),
        Value::Array(values) => values.iter().map(word).collect(),
        Value::Object(pairs) => {
            pairs.iter().map(|(name, v)| format!("{name}={}", word(v))).collect()
        }
        one => vec![word(one)],
    }
}
