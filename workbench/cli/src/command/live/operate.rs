//! `laas gate`: setting up, serving and deciding.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Subcommand};
use jiff::Timestamp;
use laas_evidence::{Name, Role};
use laas_gate::live::{Outcome, Period};
use laas_report::{live as view, printable};
use laas_server::api::{Answer, Lookup, Settled};
use laas_server::{Caller, CallerRole, Server};
use laas_workflow::live::{self, Door, Plans};
use laas_workflow::{Error, files};
use serde_json::json;

use super::{DoorFlags, SiteFlags, list, named};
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
    },
    /// Make the gate's state, to use it without a server
    #[command(after_help = "Example: laas gate init --state /var/lib/laas")]
    Init(SiteFlags),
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
        door: DoorFlags,
    },
    /// Show a stored receipt
    #[command(after_help = "Example: laas gate receipt 12-9f86d081884c7d659a2feaa0c55ad015")]
    Receipt {
        /// Its id
        id: String,
        #[command(flatten)]
        door: DoorFlags,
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
        door: DoorFlags,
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
        site: SiteFlags,
    },
    /// The tokens that work now
    #[command(after_help = "Example: laas gate token list")]
    List(SiteFlags),
    /// End every token in a name, at once
    #[command(after_help = "Example: laas gate token revoke tool-proxy")]
    Revoke {
        /// Whose they are
        name: Name,
        #[command(flatten)]
        site: SiteFlags,
    },
}

#[derive(Args)]
pub struct Serve {
    /// The server speaks plain HTTP, so put TLS in front of any address but loopback
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:8750")]
    listen: SocketAddr,
    /// Call this plan's verifier through its adapter (repeatable)
    #[arg(long, value_name = "PLAN.toml")]
    plan: Vec<PathBuf>,
    /// The longest that a trace entry waits for a signed anchor
    #[arg(long, value_name = "PERIOD", default_value = "1m")]
    anchor_every: Period,
    /// Sign with this holder's gate key, if you have several
    #[arg(long = "as", value_name = "NAME")]
    holder: Option<String>,
    #[command(flatten)]
    site: SiteFlags,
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
    door: DoorFlags,
}

fn require_trust(global: &Global) -> Result<(), Error> {
    let untold = || Error::request("a gate must be told its trusted keys", "add `--trust FILE`");
    global.trust.as_ref().map(drop).ok_or_else(untold)
}

impl Operate {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        match self {
            Self::Pin { rules, drop_cases } => {
                let changed = live::pin(&global.workspace_to_write()?, &rules, drop_cases)?;
                let said = if changed {
                    "The rules are signed. Open tasks are closed.\n"
                } else {
                    "Those rules are signed already.\n"
                };
                global.show(&json!({"changed": changed}), |_| said.to_owned())?;
            }
            Self::Init(flags) => {
                let site = flags.site(global)?;
                let folder = site.create(false).and_then(|_| site.state())?.display().to_string();
                global.show(&json!({"state": folder}), |_| {
                    format!("The gate's state is in {}\n", printable(&folder))
                })?;
            }
            Self::Token(command) => return command.run(global),
            Self::Serve(command) => command.run(global)?,
            Self::Openapi => print(&pretty_json(&laas_server::openapi())?)?,
            Self::Decide(ask) => return ask.run(global, "/v1/decide"),
            Self::Propose(ask) => return ask.run(global, "/v1/propose"),
            Self::Commit(ask) => return ask.run(global, "/v1/commit"),
            Self::Effect { file, door } => {
                let settled: Settled = door
                    .open(global)?
                    .call("/v1/effect", Some(files::read_text(&file)?.as_bytes()))?;
                global.show(&settled, view::effect)?;
                return Ok(if settled.harmful { Exit::Fail } else { Exit::Pass });
            }
            Self::Receipt { id, door } => {
                return show(
                    global,
                    &door.open(global)?.post("/v1/receipt", &Lookup { receipt: id })?,
                );
            }
            Self::Queue { blocked: true, door, .. } => {
                return list(
                    global,
                    &door.open(global)?.get::<Vec<_>>("/v1/blocked")?,
                    view::blocked,
                );
            }
            Self::Queue { unsettled: true, door, .. } => {
                return list(
                    global,
                    &door.open(global)?.get::<Vec<_>>("/v1/unsettled")?,
                    view::unsettled,
                );
            }
            Self::Queue { door, .. } => {
                return list(
                    global,
                    &door.open(global)?.get::<Vec<_>>("/v1/queue")?,
                    view::tickets,
                );
            }
        }
        Ok(Exit::Pass)
    }
}

impl Token {
    fn run(self, global: &Global) -> Result<Exit, Error> {
        let now = Timestamp::now();
        match self {
            Self::New { name, role, valid_for, site } => {
                let mut keeper = site.site(global)?.create(false)?;
                let token = keeper.transact(now, |session| {
                    session.issue_token(Caller { name, role }, valid_for)
                })?;
                global.show(&json!({"token": token}), |_| format!("{token}\n"))?;
            }
            Self::List(site) => {
                return list(
                    global,
                    &site.site(global)?.open(false)?.transact(now, |session| session.tokens())?,
                    view::tokens,
                );
            }
            Self::Revoke { name, site } => {
                let revoked = site
                    .site(global)?
                    .open(false)?
                    .transact(now, |session| session.revoke_tokens(name))?;
                global.show(&json!({"revoked": revoked}), |_| format!("Revoked {revoked}.\n"))?;
            }
        }
        Ok(Exit::Pass)
    }
}

impl Serve {
    fn run(self, global: &Global) -> Result<(), Error> {
        require_trust(global)?;
        let site = self.site.site(global)?;
        let (key, verifiers) =
            (site.key(&[Role::Gate], self.holder.as_deref())?, Arc::new(Plans::load(&self.plan)?));
        let (keeper, state) = (site.create(true)?, site.state()?.display().to_string());
        let failed =
            |cause| Error::Io { action: "listen on", file: self.listen.to_string(), cause };
        let listener = TcpListener::bind(self.listen).map_err(failed)?;
        let url = format!("http://{}", listener.local_addr().map_err(failed)?);
        let line = match global.json {
            true => json!({"listening": url, "state": state}).to_string(),
            false => format!("Listening on {url}, with state in {}", printable(&state)),
        };
        let server = Server {
            keeper,
            key,
            verifiers,
            anchor_every: self.anchor_every,
            clock: Arc::new(Timestamp::now),
        };
        Ok(server.run(listener, || drop(print(&(line + "\n"))))?)
    }
}

impl Ask {
    fn run(self, global: &Global, path: &str) -> Result<Exit, Error> {
        let mut door = match self.door.server {
            Some(_) => self.door.open(global)?,
            None => {
                require_trust(global)?;
                let keeper = self.door.site.site(global)?.open(self.out_of_process)?;
                Door::Local(Box::new(keeper), Arc::new(Plans::load(&self.plan)?))
            }
        };
        let answer: Answer = door.call(path, Some(files::read_text(&self.file)?.as_bytes()))?;
        show(global, &answer)
    }
}

fn show(global: &Global, answer: &Answer) -> Result<Exit, Error> {
    global.show(answer, view::receipt)?;
    Ok(match answer.receipt.outcome {
        Outcome::Allow => Exit::Pass,
        Outcome::Block => Exit::Fail,
        Outcome::Escalate => Exit::Indeterminate,
    })
}
