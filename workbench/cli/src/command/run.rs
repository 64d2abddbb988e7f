//! `laas run`

use std::path::PathBuf;

use clap::Args;
use laas_evalset::{column, normalize_name};
use laas_report::Report;
use laas_runner::{Limits, Prices, ReplySettings, Settings};
use laas_workflow::running::{self, Aim, Parties, Request};
use laas_workflow::{Error, Mapping};
use serde_json::Value;

use crate::flags::Global;
use crate::mapping_flags::MappingFlags;
use crate::output::{Exit, with_progress};

#[derive(Args)]
#[command(
    group = clap::ArgGroup::new("verifier").required(true).args(["plan", "command", "endpoint"]),
    after_help = "Run it again to ask only for what is missing. Exits 2 when some cases are errors.\n\n\
                  Example: laas run cases.jsonl --command 'python3 check.py' --out results.parquet"
)]
pub struct Run {
    /// Any table that `import` reads, with `action_id`, `input` and the labels
    cases: PathBuf,
    /// The eval set to write; replies are saved beside it as they arrive
    #[arg(long, value_name = "RESULTS.parquet", required_unless_present = "trial")]
    out: Option<PathBuf>,
    /// Show the prompt, the reply and the verdict for the first N cases, and save nothing
    #[arg(long = "try", value_name = "N", conflicts_with = "dry_run", value_parser = clap::value_parser!(u16).range(1..=1000))]
    trial: Option<u16>,
    /// Use this plan's adapters, and stamp its fingerprints into the results
    #[arg(long, value_name = "PLAN.toml")]
    plan: Option<PathBuf>,
    /// A program that reads and writes JSON Lines; it is started without a shell
    #[arg(long, value_name = "'PROGRAM ARGS'")]
    command: Option<String>,
    /// Files, folders or variables that the program names, and that have no effect on its verdicts
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with_all = ["plan", "endpoint"])]
    ignore: Vec<String>,
    /// Have actor and verifier each attempt the cases, for `laas independence`
    #[arg(long)]
    answers: bool,
    /// The actor's program, for --answers without a plan
    #[arg(long, value_name = "'PROGRAM ARGS'", requires = "answers", conflicts_with = "plan")]
    actor_command: Option<String>,
    /// Ask each case this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeats: u32,
    /// Start a new run, in which every case is asked afresh
    #[arg(long)]
    renew: bool,
    /// Check the cases and count what would be asked; send and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    chat: ChatFlags,
    #[command(flatten)]
    reply: ReplyFlags,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    mapping: MappingFlags,
}

#[derive(Args)]
#[command(next_help_heading = "A chat endpoint")]
struct ChatFlags {
    /// Its address, such as http://127.0.0.1:8000/v1; one that ends in /messages gets Anthropic's API
    #[arg(long, value_name = "URL", requires_all = ["model", "prompt"])]
    endpoint: Option<String>,
    /// The model's name
    #[arg(long, conflicts_with = "plan")]
    model: Option<String>,
    /// A text file with {{input}} or {{input.field}} where the case goes
    #[arg(long, value_name = "FILE", conflicts_with = "plan")]
    prompt: Option<PathBuf>,
    /// A text file with the system message
    #[arg(long, value_name = "FILE", conflicts_with = "plan")]
    system: Option<PathBuf>,
    /// A request parameter, such as temperature=0 (repeatable)
    #[arg(long, value_name = "NAME=JSON", value_parser = parameter, conflicts_with = "plan")]
    parameter: Vec<(String, Value)>,
    /// Ask for the verdict by JSON Schema
    #[arg(long, conflicts_with = "plan")]
    structured: bool,
    /// The environment variable that holds the key
    #[arg(long, value_name = "NAME", conflicts_with = "plan")]
    api_key_env: Option<String>,
    /// The header that carries the key [default: authorization, or api-key with ?api-version=]
    #[arg(long, value_name = "NAME", conflicts_with = "plan")]
    key_header: Option<String>,
    /// What a million tokens cost, sent and received
    #[arg(long, value_name = "IN,OUT", value_parser = prices)]
    prices: Option<Prices>,
}

#[derive(Args)]
#[command(
    next_help_heading = "Reading replies (also --value verifier_verdict:LABEL=WORDS and --threshold)"
)]
struct ReplyFlags {
    /// A regular expression whose one group holds the verdict or the score
    #[arg(long, value_name = "REGEX", conflicts_with = "plan")]
    pattern: Option<String>,
    /// Take as the score the probability that the model gave to a pass
    #[arg(long, conflicts_with = "plan")]
    logprobs: bool,
    /// Fields of a reply that have no bearing on its verdict
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with = "plan")]
    other_fields: Vec<String>,
}

impl ReplyFlags {
    /// What a mapping says of verdicts is about the replies, since cases have none.
    fn settings(self, mapping: &mut Mapping) -> Result<ReplySettings, Error> {
        let is_verdict = |name: &String| normalize_name(name) == column::VERDICT;
        let tables = mapping.values.extract_if(.., |name, _| is_verdict(name));
        let mut tables = tables.flat_map(|(_, tables)| tables.0).collect::<Vec<_>>();
        let table = tables.pop().unwrap_or_default();
        if !tables.is_empty() || !table.when.is_empty() {
            return Err(Error::request("replies are read by one table of values", "remove `when`"));
        }
        Ok(ReplySettings {
            pattern: self.pattern,
            values: table.labels,
            threshold: mapping.threshold.take(),
            lower_is_better: std::mem::take(&mut mapping.lower_is_better),
            logprobs: self.logprobs,
            other_fields: self.other_fields,
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitFlags {
    /// Processes, or requests in flight [default: 1 for a command, 8 for an endpoint]
    #[arg(long, value_name = "N")]
    concurrency: Option<usize>,
    /// The most requests a second
    #[arg(long, value_name = "R")]
    rate: Option<f64>,
    /// Seconds to wait for one reply [default: 60]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<f64>,
    /// Further tries after an endpoint's 429, 5xx or timeout [default: 4]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
}

fn parameter(text: &str) -> Result<(String, Value), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=JSON")?;
    Ok((name.to_owned(), value.parse().unwrap_or_else(|_| value.into())))
}

fn prices(text: &str) -> Result<Prices, &'static str> {
    let parse = |(input, output): (&str, &str)| {
        Some(Prices { input: input.trim().parse().ok()?, output: output.trim().parse().ok()? })
    };
    text.split_once(',').and_then(parse).ok_or("write two numbers, as in 2.5,10")
}

impl Run {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let ChatFlags {
            endpoint,
            model,
            prompt,
            system,
            parameter,
            structured,
            api_key_env,
            key_header,
            prices,
        } = self.chat;
        let mut mapping = self.mapping.resolve()?;
        let reply = self.reply.settings(&mut mapping)?;
        if self.plan.is_some() && reply != ReplySettings::default() {
            let help = "put them under `[verifier.adapter.reply]`";
            return Err(Error::request("a plan says how its replies are read", help));
        }
        let LimitFlags { concurrency, rate, timeout, retries } = self.limits;
        let (prompt, answer_prompt) = if self.answers { (None, prompt) } else { (prompt, None) };
        let (command, parameters, limits) =
            (self.command, parameter.into_iter().collect(), Limits::default());
        let verifier = Settings {
            command,
            ignore: self.ignore.clone(),
            endpoint,
            model,
            prompt,
            answer_prompt,
            system,
            parameters,
            structured,
            api_key_env,
            key_header,
            reply,
            prices: None,
            limits,
        };
        let actor = self.actor_command.map(|command| Settings {
            command: Some(command),
            ignore: self.ignore,
            ..Settings::default()
        });
        let out = self.out.filter(|_| self.trial.is_none());
        let trial = Aim::Trial(self.trial.unwrap_or_default().into());
        let request = Request {
            cases: self.cases,
            mapping,
            aim: out.clone().map_or(trial, Aim::Results),
            prices,
            parties: self
                .plan
                .map_or_else(|| Parties::Given(Box::new((verifier, actor))), Parties::Plan),
            answers: self.answers,
            repeats: self.repeats,
            limits: Limits { concurrency, rate, timeout, retries },
            renew: self.renew,
            dry_run: self.dry_run,
        };
        let summary = with_progress(|progress| running::run(&request, progress))?;
        global.show(&summary, |summary| {
            Report::run(summary, out.as_deref().filter(|_| !request.dry_run))
        })?;
        Ok(if summary.errors == 0 { Exit::Pass } else { Exit::Indeterminate })
    }
}
