//! What the commands of the live gate share.

pub mod attest;
pub mod case;
mod guard;
mod hook;
mod inbox;
pub mod mcp;
pub mod operate;
pub mod recover;
mod serve;
pub mod sign;
mod submit;
pub mod trace;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use jiff::Timestamp;
use laas_evidence::{Digest, Name, Role, SecretKey};
use laas_gate::live::{Period, Record, Scalar, Statement, Terms};
use laas_policy::Tier;
use laas_report::Report;
use laas_server::api::Stored;
use laas_server::{GateService, NoVerifiers};
use laas_workflow::Error;
use laas_workflow::live::{GateClient, GateLocation, RemoteGate};
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde_json::json;

use crate::flags::{Global, assignment};
use crate::output::Exit;

/// Reads a value by the name that it is stored under.
pub fn named<T: DeserializeOwned>(text: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(text.into_deserializer())
}

fn fact(text: &str) -> Result<(String, Scalar), String> {
    match assignment(text)? {
        (_, value) if value == "null" => {
            Err("`null` is no value; a null in `--facts FILE` ends a fact".to_owned())
        }
        (name, value) => Ok((name, value.as_str().into())),
    }
}

#[derive(Args)]
#[command(next_help_heading = "The gate")]
pub struct LocationFlags {
    /// The registry [default: the workspace's]
    #[arg(long, value_name = "DIR")]
    registry: Option<PathBuf>,
    /// The gate's state: a folder or a postgres:// address [default: a folder for this registry under laas in your data folder]
    #[arg(long, value_name = "DIR|URL", env = "LAAS_GATE_STATE", hide_env_values = true)]
    state: Option<PathBuf>,
    /// Where a new state's witness goes, apart from the state [default: beside your keys]
    #[arg(long, value_name = "DIR", env = "LAAS_GATE_WITNESSES")]
    witnesses: Option<PathBuf>,
}

impl LocationFlags {
    /// The live gate has one clock, so `--at` does not apply.
    fn location(&self, global: &Global) -> Result<GateLocation, Error> {
        Ok(GateLocation {
            workspace: global.workspace_to_write()?,
            registry: self.registry.clone(),
            state: self.state.clone(),
            witnesses: self.witnesses.clone(),
        })
    }
}

#[derive(Args)]
pub struct ClientFlags {
    #[command(flatten)]
    location: LocationFlags,
    /// Call this server, with the token in LAAS_GATE_TOKEN, and not the state on this machine
    #[arg(long, value_name = "URL", env = "LAAS_GATE_SERVER", help_heading = "The gate")]
    server: Option<String>,
}

impl ClientFlags {
    fn open(&self, global: &Global) -> Result<GateClient, Error> {
        let location = self.location.location(global)?;
        Ok(match &self.server {
            Some(address) => GateClient::Remote(RemoteGate::new(address)?),
            None => GateClient::Local(GateService::start(
                location.open(false)?,
                Arc::new(NoVerifiers),
                None,
            )?),
        })
    }
}

/// What an envelope or an exception is bound to.
#[derive(Args)]
pub struct TermsFlags {
    /// Whose actions it covers, or `*` for anyone's [default: only actions with no principal]
    #[arg(long, value_name = "NAME")]
    principal: Option<Name>,
    /// Cover actions whose input is not trusted as well
    #[arg(long)]
    untrusted_input: bool,
    /// The highest tier that it covers [default: 4 for an envelope, its case's for an exception]
    #[arg(long, value_name = "N")]
    max_ct: Option<Tier>,
}

impl TermsFlags {
    fn under(self, rules: Digest) -> Option<Terms> {
        Some(Terms {
            rules: Some(rules),
            principal: self.principal.map(|name| name.to_string()),
            untrusted_input: self.untrusted_input.then_some(true),
            max_ct: self.max_ct,
            ..Terms::default()
        })
    }
}

#[derive(Args)]
pub struct SigningFlags {
    #[command(flatten)]
    gate: ClientFlags,
    /// Sign with this holder's key, if you have several that could
    #[arg(long = "as", value_name = "NAME", help_heading = "The gate")]
    holder: Option<String>,
}

impl SigningFlags {
    /// The gate says whose keys count, so a signer needs no copy of the registry.
    fn key(&self, global: &Global, gate: &GateClient, roles: &[Role]) -> Result<SecretKey, Error> {
        global.workspace().keys.signer_among(&gate.policy()?.keys, roles, self.holder.as_deref())
    }

    /// Signs a record and hands it in. Exits 1 if it is refused, or is stored and does not count.
    fn submit(
        &self,
        global: &Global,
        gate: &GateClient,
        roles: &[Role],
        record: Record,
        valid_for: Period,
    ) -> Result<Exit, Error> {
        let show = |stored: &Stored| global.show(stored, Report::stored);
        self.submit_with(global, gate, roles, record, valid_for, show)
    }

    /// The same, with what was stored shown by the caller.
    fn submit_with(
        &self,
        global: &Global,
        gate: &GateClient,
        roles: &[Role],
        record: Record,
        valid_for: Period,
        show: impl FnOnce(&Stored) -> Result<(), Error>,
    ) -> Result<Exit, Error> {
        let key = self.key(global, gate, roles)?;
        let envelope = Statement::new(record, Timestamp::now(), valid_for).seal(&key)?;
        match gate.submit(envelope) {
            Err(Error::Live(refusal)) if refusal.status() == 409 => global.failed(&refusal),
            stored => {
                let stored = stored?;
                show(&stored)?;
                Ok(if stored.findings.is_empty() { Exit::Pass } else { Exit::Fail })
            }
        }
    }
}

fn require_trust(global: &Global) -> Result<(), Error> {
    let untold = || Error::request("a gate must be told its trusted keys", "add `--trust FILE`");
    global.trust.as_ref().map(drop).ok_or_else(untold)
}

/// Prints, on one line under `--json`, where a command that runs on is listening.
fn announce(global: &Global, url: &str, text: &str) {
    let line = if global.json { json!({"listening": url}).to_string() } else { text.to_owned() };
    drop(crate::output::print(&(line + "\n")));
}

/// Says so, since a new state has forgotten all that another knew.
fn create_if_new(location: &GateLocation) -> Result<(), Error> {
    if location.create_if_new()? {
        let folder = laas_report::printable(&location.state()?.to_string());
        drop(writeln!(std::io::stderr(), "Made a new gate state in {folder}"));
    }
    Ok(())
}

fn or_unsound(global: &Global, outcome: Result<Exit, Error>) -> Result<Exit, Error> {
    match outcome {
        Err(Error::Live(fault)) if matches!(*fault, laas_server::Error::Unsound(_)) => {
            global.failed(&fault)
        }
        outcome => outcome,
    }
}

/// Prints a list under `results`, as the other commands do.
fn list<T: serde::Serialize>(
    global: &Global,
    items: &[T],
    summary: fn(&[T]) -> Report,
) -> Result<Exit, Error> {
    global.show(&json!({"results": items}), |_| summary(items)).map(|()| Exit::Pass)
}
