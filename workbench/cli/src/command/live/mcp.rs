//! `laas mcp`

use std::ffi::OsString;
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use clap::{Args, Subcommand};
use laas_evidence::Name;
use laas_gate::live::Period;
use laas_proxy::mcp::{self, Proxy, TOKEN_VARIABLE, Target};
use laas_workflow::Error;
use laas_workflow::live::{GateClient, Webhook};
use serde_json::json;

use super::guard::GuardFlags;
use crate::flags::Global;
use crate::output::Exit;

#[derive(Subcommand)]
pub enum Mcp {
    /// Stand between an MCP client and a server, and let only what the gate dispatches through
    #[command(
        after_help = "Example: laas mcp serve --actor agent --trust trust.pub -- python3 server.py"
    )]
    Serve(Box<Serve>),
    /// Print a draft of rules for a server's tools, each of which is CT4 until you edit it
    #[command(after_help = "Example: laas mcp rules -- python3 server.py > gate.toml")]
    Rules {
        /// The agent's id in the rules
        #[arg(long, value_name = "ID", default_value = "agent")]
        actor: Name,
        #[command(flatten)]
        server: ServerFlags,
    },
}

#[derive(Args)]
pub struct ServerFlags {
    /// The server's program and its arguments
    #[arg(last = true, required_unless_present = "upstream")]
    command: Vec<OsString>,
    /// Or its streamable HTTP address, with any token in LAAS_MCP_UPSTREAM_TOKEN
    #[arg(long, value_name = "URL", conflicts_with = "command")]
    upstream: Option<String>,
}

impl ServerFlags {
    fn target(self) -> Target {
        let mut words = self.command.into_iter();
        let program = || Target::Program(words.next().unwrap_or_default(), words.collect());
        self.upstream.map_or_else(program, Target::Url)
    }
}

#[derive(Args)]
pub struct Serve {
    /// Serve streamable HTTP at /mcp, in place of the standard streams
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
    /// How long the server has to answer; after that a call's effect is unknown
    #[arg(long, value_name = "PERIOD", default_value = "5m")]
    timeout: Period,
    /// Show verifiers and reviewers what the client sends as `laas/context` in a call's `_meta`
    #[arg(long)]
    client_context: bool,
    /// Post here when a review opens
    #[arg(long, value_name = "URL", conflicts_with_all = ["server", "shadow"])]
    webhook: Option<String>,
    #[command(flatten)]
    mcp_server: ServerFlags,
    #[command(flatten)]
    guard: GuardFlags,
}

impl Mcp {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        match self {
            Self::Serve(command) => command.run(global)?,
            Self::Rules { actor, server } => {
                let rules = mcp::draft_rules(&server.target(), &actor)?;
                global.show(&json!({"rules": rules}), |_| rules.clone())?;
            }
        }
        Ok(Exit::Pass)
    }
}

impl Serve {
    fn run(self, global: &Global) -> Result<(), Error> {
        let guard = self.guard.open(global)?;
        if guard.shadow {
            let warning = "laas: SHADOW MODE. Nothing is blocked: every call reaches its tool.";
            drop(writeln!(std::io::stderr(), "{warning}"));
        }
        let local = match &guard.gate {
            GateClient::Local(service) => Some(service.clone()),
            GateClient::Remote(_) => None,
        };
        if let Some((url, service)) = self.webhook.zip(local.clone()) {
            Webhook::new(&url)?.watch(service)?;
        }
        let (target, timeout) = (self.mcp_server.target(), self.timeout.length());
        let proxy = Arc::new(Proxy { guard, target, timeout, client_context: self.client_context });
        match self.listen {
            Some(address) => listen(global, proxy, address)?,
            None => mcp::serve(proxy)?,
        }
        Ok(local.map_or(Ok(()), |service| service.stop())?)
    }
}

fn listen(global: &Global, proxy: Arc<Proxy>, address: SocketAddr) -> Result<(), Error> {
    let token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
    if token.is_none() && !address.ip().is_loopback() {
        let help = format!(
            "set `{TOKEN_VARIABLE}` to a secret that clients must show, or listen on 127.0.0.1"
        );
        return Err(Error::request(
            "anyone who can reach that address could act as the actor",
            help,
        ));
    }
    let failed = |cause| Error::Io { action: "listen on", file: address.to_string(), cause };
    let listener = TcpListener::bind(address).map_err(failed)?;
    let url = format!("http://{}/mcp", listener.local_addr().map_err(failed)?);
    super::announce(global, &url, &format!("Listening on {url}"));
    mcp::listen(proxy, listener, token.as_deref().map(str::trim))
}
