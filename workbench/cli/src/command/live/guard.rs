//! The flags of the commands that stand between an agent and its tools.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use laas_evidence::{Digest, Name};
use laas_gate::live::{Period, RunParts};
use laas_proxy::Guard;
use laas_server::GateService;
use laas_workflow::live::{GateClient, Plans};
use laas_workflow::{Error, files};

use super::{ClientFlags, create_if_new, require_trust};
use crate::flags::{Global, assignment};

const ANCHOR_EVERY: Period = Period::minutes(1);

#[derive(Args)]
pub struct GuardFlags {
    /// The agent's id in the rules
    #[arg(long, value_name = "ID")]
    actor: Name,
    /// For whom it works; windows and grants are by principal
    #[arg(long, value_name = "NAME")]
    principal: Option<Name>,
    /// The session, for rules that have `session_thresholds`
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,
    /// Block nothing, and only trace what enforcement would have done
    #[arg(long)]
    pub shadow: bool,
    /// Hold a call that needs approval for this long [default: refuse it at once, with its ticket]
    #[arg(long, value_name = "PERIOD", conflicts_with = "shadow")]
    pub wait: Option<Period>,
    /// Tell verifiers and reviewers this beside each call (repeatable)
    #[arg(long, value_name = "NAME=TEXT", value_parser = assignment)]
    context: Vec<(String, String)>,
    /// The agent's model, for the run's manifest
    #[arg(long, value_name = "NAME")]
    model: Option<Name>,
    /// The agent's system prompt, for the run's manifest
    #[arg(long, value_name = "FILE")]
    prompt: Option<PathBuf>,
    /// Call this plan's verifier through its adapter (repeatable)
    #[arg(long, value_name = "PLAN.toml", conflicts_with = "server")]
    plan: Vec<PathBuf>,
    #[command(flatten)]
    gate: ClientFlags,
}

impl GuardFlags {
    pub fn open(self, global: &Global) -> Result<Guard, Error> {
        let prompt = self.prompt.as_deref().map(files::read_text).transpose()?.map(Digest::of);
        let gate = match self.gate.server {
            Some(_) => self.gate.open(global)?,
            None => {
                require_trust(global)?;
                let location = self.gate.location.location(global)?;
                let verifiers = Arc::new(Plans::load(&self.plan, location.origin()?)?);
                create_if_new(&location)?;
                // Without a gate's key, the trace is anchored when it is attested.
                let anchoring = location.anchoring(None, ANCHOR_EVERY).ok();
                GateClient::Local(GateService::start(location.open(true)?, verifiers, anchoring)?)
            }
        };
        Ok(Guard {
            gate,
            actor: self.actor,
            principal: self.principal,
            session: self.session,
            context: self.context.into_iter().map(|(name, text)| (name, text.into())).collect(),
            run: RunParts { model: self.model, prompt, ..RunParts::default() },
            shadow: self.shadow,
            wait: self.wait.map(Period::length).unwrap_or_default(),
        })
    }
}
