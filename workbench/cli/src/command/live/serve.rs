//! `laas gate serve`

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use laas_gate::live::Period;
use laas_report::printable;
use laas_server::{GateService, Server, Transport};
use laas_workflow::Error;
use laas_workflow::live::{FolderArchive, Plans, ProgramArchive, Webhook};
use serde_json::json;

use super::{LocationFlags, require_trust};
use crate::flags::Global;
use crate::output::print;

#[derive(Args)]
pub struct Serve {
    /// Any address but loopback needs TLS
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:8750")]
    listen: SocketAddr,
    /// Speak HTTPS with this PEM certificate chain, which is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Speak plain HTTP off loopback, because a proxy in front ends TLS
    #[arg(long, conflicts_with = "tls_cert")]
    behind_tls_proxy: bool,
    /// Call this plan's verifier through its adapter (repeatable)
    #[arg(long, value_name = "PLAN.toml")]
    plan: Vec<PathBuf>,
    /// The longest that a trace entry waits for a signed anchor
    #[arg(long, value_name = "PERIOD", default_value = "1m")]
    anchor_every: Period,
    /// Send each anchor to this folder, and check the state against it at the start
    #[arg(long, value_name = "DIR")]
    anchors_to: Option<PathBuf>,
    /// The same through a command, which is given `put NAME`, `get NAME` or `list`
    #[arg(long, value_name = "COMMAND", conflicts_with = "anchors_to")]
    anchors_command: Option<String>,
    /// Sign with this holder's gate key, if you have several
    #[arg(long = "as", value_name = "NAME")]
    holder: Option<String>,
    /// Post here when a review opens
    #[arg(long, value_name = "URL", env = "LAAS_GATE_WEBHOOK", hide_env_values = true)]
    webhook: Option<String>,
    #[command(flatten)]
    location: LocationFlags,
}

impl Serve {
    pub fn run(self, global: &Global) -> Result<(), Error> {
        require_trust(global)?;
        let transport = match self.tls_cert.zip(self.tls_key) {
            Some((certificate, key)) => Transport::tls(&certificate, &key)?,
            None if self.behind_tls_proxy => Transport::BehindProxy,
            None => Transport::Loopback,
        };
        transport.url(self.listen)?;
        let location = self.location.location(global)?;
        // First, so that the state learns of a registry's new log even if the gate cannot start.
        let opened = location.open(true);
        let mut anchoring = location.anchoring(self.holder, self.anchor_every)?;
        anchoring.archive = match (self.anchors_to, self.anchors_command) {
            (Some(folder), _) => Some(Box::new(FolderArchive(folder))),
            (_, Some(command)) => Some(Box::new(ProgramArchive(command))),
            (None, None) => None,
        };
        let verifiers = Arc::new(Plans::load(&self.plan, location.origin()?)?);
        let (opened, state) = (opened?, location.state()?.to_string());
        opened.check_serving_role()?;
        let failed =
            |cause| Error::Io { action: "listen on", file: self.listen.to_string(), cause };
        let listener = TcpListener::bind(self.listen).map_err(failed)?;
        let url = transport.url(listener.local_addr().map_err(failed)?)?;
        let line = match global.json {
            true => json!({"listening": url, "state": state}).to_string(),
            false => format!("Listening on {url}, with state in {}", printable(&state)),
        };
        let service = GateService::start(opened, verifiers, Some(anchoring))?;
        service.log_decisions(std::io::stdout())?;
        self.webhook.iter().try_for_each(|url| Webhook::new(url)?.watch(service.clone()))?;
        Ok(Server(service, transport).run(listener, || drop(print(&(line + "\n"))))?)
    }
}
