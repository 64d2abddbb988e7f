//! Tells an outside address when a review opens. It is apart from deciding, so it can delay nothing.

use std::collections::HashSet;
use std::io::Write;
use std::time::Duration;

use laas_runner::http;
use laas_server::api::Ticket;
use laas_server::{Caller, CallerRole, GateService, wait};
use serde_json::json;

use crate::Error;

const LOOK_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(10);

/// An address to post to. It may hold a secret, so no message shows it.
pub struct Webhook {
    url: String,
    agent: ureq::Agent,
}

impl Webhook {
    /// Checks the address.
    pub fn new(url: &str) -> Result<Self, Error> {
        let address = url.split_once('?').map_or(url, |(address, _)| address);
        let loopback = http::is_loopback(address, true).map_err(|_| {
            let help = "give an https address with no password, or an http one on this machine";
            Error::request("the webhook's address cannot be used", help)
        })?;
        Ok(Self { url: url.to_owned(), agent: http::agent(loopback, TIMEOUT, 1) })
    }

    /// Announces each open review until it has been delivered, for as long as the gate runs.
    pub fn watch(self, gate: GateService) -> Result<(), Error> {
        let caller = Caller::local(CallerRole::Operator)?;
        let watch = move || {
            let mut told = HashSet::new();
            loop {
                let mut pause = LOOK_EVERY;
                match wait(gate.queue(&caller)) {
                    Err(laas_server::Error::Stopped) => return,
                    Err(_) => {}
                    Ok(open) => {
                        let opening = |ticket: &Ticket| (ticket.id.clone(), ticket.expires);
                        told = &told & &open.iter().map(opening).collect();
                        for ticket in &open {
                            if !told.contains(&opening(ticket)) && !self.post(ticket) {
                                pause = RETRY_AFTER;
                                continue;
                            }
                            told.insert(opening(ticket));
                        }
                    }
                }
                std::thread::sleep(pause);
            }
        };
        let started = std::thread::Builder::new().spawn(watch);
        Ok(started.map(drop).map_err(|_| laas_server::Error::Busy("threads"))?)
    }

    /// It holds only names from the rules, and nothing that an actor wrote.
    fn post(&self, Ticket { id, role, expires, receipt, .. }: &Ticket) -> bool {
        let (actor, tool, ct) = (&receipt.context.actor, &receipt.context.tool, receipt.context.ct);
        let body = json!({
            "event": "review_opened",
            "ticket": id, "actor": actor, "tool": tool, "ct": ct, "role": role, "expires": expires,
            "text": format!("{tool} by {actor} at {ct} waits for approval, as ticket {id}"),
        });
        let sent =
            self.agent.post(&self.url).content_type("application/json").send(body.to_string());
        let fault = match sent {
            Ok(answer) if answer.status().is_success() => return true,
            Ok(answer) => format!("answered {}", answer.status()),
            Err(_) => "could not be reached".to_owned(),
        };
        drop(writeln!(std::io::stderr(), "the webhook {fault}; ticket {id} will be sent again"));
        false
    }
}
