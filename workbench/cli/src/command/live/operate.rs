//! `laas gate`: setting up, serving and deciding.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use clap::{Args, Subcommand};
use laas_evidence::Name;
use laas_gate::live::{Outcome, Period};
use laas_report::{Report, printable};
use laas_server::api::{self, Answer, Lookup};
use laas_server::{Caller, CallerRole, GateService, GateState};
use laas_workflow::live::{self, GateClient, PinOptions, Plans};
use laas_workflow::{Error, files};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::recover::Recover;
use super::serve::Serve;
use super::{ClientFlags, LocationFlags, create_if_new, list, named, require_trust};
use crate::flags::Global;
use crate::output::{Exit, pretty_json, print};

#[derive(Subcommand)]
pub enum Operate {
    /// Sign the tool catalogue, the actors' envelopes and any assurance cases into the registry
    #[command(after_help = "Example: laas gate pin datasets/gate.toml")]
    Pin {
        /// The rules, as TOML
        rules: PathBuf,
        /// Let an actor keep a tool that these rules no longer put under an assurance case
        #[arg(long)]
        drop_cases: bool,
        /// Show what they would change, and sign nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Make the gate's state
    #[command(after_help = "Example: laas gate init --state /var/lib/laas")]
    Init {
        /// Let this role of the database serve, and do no more
        #[arg(long, value_name = "ROLE")]
        serving_role: Option<String>,
        /// Make one though this registry has had another
        #[arg(long)]
        afresh: bool,
        #[command(flatten)]
        location: LocationFlags,
    },
    #[command(flatten)]
    Recover(Recover),
    /// Issue, list and revoke callers' tokens
    #[command(subcommand)]
    Token(Token),
    /// Run the gate as its own process
    #[command(
        after_help = "Example: laas gate serve --trust trust.pub --plan datasets/ledger-check/plan.toml"
    )]
    Serve(Serve),
    /// Print the server's OpenAPI document
    #[command(after_help = "Example: laas gate openapi")]
    Openapi,
    /// Decide on an action and commit it; exits 0 only if the tool may be called now
    #[command(
        after_help = "Example: laas gate decide proposal.json --trust trust.pub --out-of-process"
    )]
    Decide(Ask),
    /// Decide on an action, to be committed later; exits 2 if it waits for a person
    #[command(
        after_help = "Example: laas gate propose proposal.json --server http://127.0.0.1:8750"
    )]
    Propose(Ask),
    /// Check a receipt again just before the effect, and spend it
    #[command(after_help = "Example: laas gate commit commit.json --server http://127.0.0.1:8750")]
    Commit(Ask),
    /// Report what came of a dispatched action; exits 1 if it was harmful
    #[command(after_help = "Example: laas gate effect effect.json")]
    Effect {
        /// The report, as JSON; `-` is standard input
        file: PathBuf,
        #[command(flatten)]
        gate: ClientFlags,
    },
    /// Show a stored receipt
    #[command(after_help = "Example: laas gate receipt 12-9f86d081884c7d659a2feaa0c55ad015")]
    Receipt {
        /// Its id
        id: String,
        #[command(flatten)]
        gate: ClientFlags,
    },
    /// Serve a page, on this machine, on which you answer reviews with your own key
    Inbox(super::inbox::Inbox),
    /// Gate a coding agent's tools: read one hook event on standard input; exits 2 to block
    Hook(super::hook::Hook),
    /// Wait until a review closes, without adding to the trace; exits 2 if it is still open
    #[command(after_help = "Example: laas gate wait 5d41402abc4b2a76b9719d911017c592 --for 10m")]
    Wait {
        /// The ticket
        ticket: String,
        /// How long to wait
        #[arg(long = "for", value_name = "PERIOD", default_value = "8h")]
        period: Period,
        #[command(flatten)]
        gate: ClientFlags,
    },
    /// List the actions that wait for a person
    #[command(after_help = "Example: laas gate queue")]
    Queue {
        /// List the latest blocked actions instead
        #[arg(long)]
        blocked: bool,
        /// List the effects whose outcome is not known instead
        #[arg(long, conflicts_with = "blocked")]
        unsettled: bool,
        #[command(flatten)]
        gate: ClientFlags,
    },
}

#[derive(Subcommand)]
pub enum Token {
    /// Issue a token, and print it once
    #[command(after_help = "Example: laas gate token new tool-proxy --role proxy")]
    New {
        /// Whose it is; for an actor, its id
        name: Name,
        /// actor, proxy, operator or monitor
        #[arg(long, value_parser = named::<CallerRole>)]
        role: CallerRole,
        /// How long it works
        #[arg(long, value_name = "PERIOD", default_value = "90d")]
        valid_for: Period,
        #[command(flatten)]
        location: LocationFlags,
    },
    /// The tokens that work now
    #[command(after_help = "Example: laas gate token list")]
    List(LocationFlags),
    /// End every token in a name, at once
    #[command(after_help = "Example: laas gate token revoke tool-proxy")]
    Revoke {
        /// Whose they are
        name: Name,
        #[command(flatten)]
        location: LocationFlags,
    },
}

#[derive(Args)]
pub struct Ask {
    /// The request, as JSON; `-` is standard input
    file: PathBuf,
    /// Call this plan's verifier through its adapter (repeatable)
    #[arg(long, value_name = "PLAN.toml", conflicts_with = "server")]
    plan: Vec<PathBuf>,
    /// Declare that the actor can touch neither this command nor the gate's state
    #[arg(long, conflicts_with = "server")]
    out_of_process: bool,
    #[command(flatten)]
    gate: ClientFlags,
}

fn read<T: DeserializeOwned>(file: &std::path::Path) -> Result<T, Error> {
    Ok(api::read(files::read_text(file)?.as_bytes())?)
}

impl Operate {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        match self {
            Self::Pin { rules, drop_cases, dry_run } => {
                let options = PinOptions { drop_cases, dry_run };
                let pinned = live::pin(&global.workspace_to_write()?, &rules, options)?;
                global.show(&pinned, Report::pinned)?;
            }
            Self::Init { serving_role, afresh, location } => {
                let location = location.location(global)?;

                let address = location.create(afresh).and_then(|_| location.state())?;
                serving_role
                    .iter()
                    .try_for_each(|role| GateState::grant_serving(&address, role))?;
                let state = address.to_string();
                global.show(&json!({"state": state}), |_| {
                    format!("The gate's state is in {}\n", printable(&state))
                })?;
            }
            Self::Recover(command) => command.run(global)?,
            Self::Token(command) => return command.run(global),
            Self::Serve(command) => command.run(global)?,
            Self::Inbox(command) => command.run(global)?,
            Self::Hook(command) => return Ok(command.run(global)),
            Self::Openapi => print(&pretty_json(&laas_server::openapi())?)?,
            Self::Decide(ask) => return ask.run(global, GateClient::decide),
            Self::Propose(ask) => return ask.run(global, GateClient::propose),
            Self::Commit(ask) => return ask.run(global, GateClient::commit),
            Self::Effect { file, gate } => {
                let settled = gate.open(global)?.report(read(&file)?)?;
                global.show(&settled, Report::effect)?;
                return Ok(if settled.harmful { Exit::Fail } else { Exit::Pass });
            }
            Self::Receipt { id, gate } => {
                return show(global, &gate.open(global)?.receipt(Lookup { receipt: id })?);
            }
            Self::Wait { ticket, period, gate } => {
                let closed =
                    gate.open(global)?.wait_until(&ticket, Instant::now() + period.length())?;
                global.show(&json!({"open": !closed}), |_| match closed {
                    true => "The review has closed. Propose the action again.\n".to_owned(),
                    false => "The review is still open.\n".to_owned(),
                })?;
                return Ok(if closed { Exit::Pass } else { Exit::Indeterminate });
            }
            Self::Queue { blocked: true, gate, .. } => {
                return list(global, &gate.open(global)?.blocked()?, Report::blocked);
            }
            Self::Queue { unsettled: true, gate, .. } => {
                return list(global, &gate.open(global)?.unsettled()?, Report::unsettled);
            }
            Self::Queue { gate, .. } => {
                return list(global, &gate.open(global)?.queue()?, Report::tickets);
            }
        }
        Ok(Exit::Pass)
    }
}

impl Token {
    fn run(self, global: &Global) -> Result<Exit, Error> {
        match self {
            Self::New { name, role, valid_for, location } => {
                let location = location.location(global)?;
                create_if_new(&location)?;
                let (mut state, caller) = (location.open(false)?, Caller { name, role });
                let token = state.transact(|state| state.issue_token(caller, valid_for))?;
                global.show(&json!({"token": token}), |_| format!("{token}\n"))?;
            }
            Self::List(location) => {
                return list(
                    global,
                    &location.location(global)?.open(false)?.transact(|state| state.tokens())?,
                    |tokens| {
                        Report::tokens(
                            tokens.iter().map(|t| (&t.caller.name, t.caller.role, t.expires)),
                        )
                    },
                );
            }
            Self::Revoke { name, location } => {
                let revoked = location
                    .location(global)?
                    .open(false)?
                    .transact(|state| state.revoke_tokens(name))?;
                global.show(&json!({"revoked": revoked}), |_| format!("Revoked {revoked}.\n"))?;
            }
        }
        Ok(Exit::Pass)
    }
}

impl Ask {
    fn run<T: DeserializeOwned>(
        self,
        global: &Global,
        call: fn(&GateClient, T) -> Result<Answer, Error>,
    ) -> Result<Exit, Error> {
        let gate = match self.gate.server {
            Some(_) => self.gate.open(global)?,
            None => {
                require_trust(global)?;
                let location = self.gate.location.location(global)?;
                let state = location.open(self.out_of_process)?;
                GateClient::Local(GateService::start(
                    state,
                    Arc::new(Plans::load(&self.plan, location.origin()?)?),
                    None,
                )?)
            }
        };
        show(global, &call(&gate, gate.read_request(files::read_text(&self.file)?.as_bytes())?)?)
    }
}

fn show(global: &Global, answer: &Answer) -> Result<Exit, Error> {
    global.show(answer, Report::receipt)?;
    Ok(match answer.receipt.outcome {
        Outcome::Allow => Exit::Pass,
        Outcome::Block => Exit::Fail,
        Outcome::Escalate => Exit::Indeterminate,
    })
}
