//! One line of JSON for each durable decision. It holds the rules' names, and nothing that a
//! caller wrote.

use std::io::Write;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use jiff::Timestamp;
use laas_evidence::Name;
use laas_gate::live::{Code, Next, Outcome, Policy, Status};
use laas_policy::VerifierVerdict;
use serde::Serialize;

use crate::trace::{Payload, ticket_of};
use crate::{Error, lock};

/// Transactions whose lines may wait for a slow reader. The trace is the record, so past this
/// lines are dropped and no decision waits.
const MAX_WAITING: usize = 1024;
const GATHER_FOR: Duration = Duration::from_millis(20);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub(crate) struct DecisionLine {
    time: Timestamp,
    event: &'static str,
    receipt: String,
    /// `None` for a name that the rules do not have.
    pub actor: Option<Name>,
    pub tool: Option<Name>,
    pub ct: u8,
    outcome: Outcome,
    pub status: Status,
    pub next: Next,
    dispatched: bool,
    pub shadow: bool,
    codes: Vec<Code>,
    verifier: Option<Name>,
    verdict: Option<VerifierVerdict>,
    ticket: Option<String>,
}

impl DecisionLine {
    pub fn new(id: String, payload: &Payload, policy: &Policy, time: Timestamp) -> Self {
        let (Payload { action, receipt, .. }, rules) = (payload, policy.rules());
        let (shadow, verifier) = (action.circumstances.shadow, receipt.verifier.as_ref());
        let mut codes = Vec::from_iter(receipt.findings.iter().map(|found| found.code));
        codes.dedup();
        Self {
            time,
            event: "decision",
            receipt: id,
            actor: rules.actors.contains_key(&action.actor).then(|| action.actor.clone()),
            tool: rules.tools.contains_key(&action.tool).then(|| action.tool.clone()),
            ct: receipt.context.ct.number(),
            outcome: receipt.outcome,
            status: receipt.status,
            next: receipt.next,
            dispatched: payload.dispatched,
            shadow,
            codes,
            verifier: verifier.map(|picked| picked.id.clone()),
            verdict: verifier.and_then(|picked| picked.verdict),
            ticket: ticket_of(receipt).filter(|_| !shadow),
        }
    }
}

/// The way to the thread that writes, and the signal that it has ended.
type Writer = (SyncSender<Vec<DecisionLine>>, Receiver<()>);

#[derive(Default)]
pub(super) struct DecisionLog(Mutex<Option<Writer>>);

impl DecisionLog {
    pub fn start(&self, mut out: impl Write + Send + 'static) -> Result<(), Error> {
        let ((sender, batches), (running, ended)) =
            (sync_channel::<Vec<DecisionLine>>(MAX_WAITING), sync_channel(0));
        let write = move || {
            for batch in &batches {
                // Lines that gather meanwhile share one write, and wake this thread no more.
                std::thread::sleep(GATHER_FOR);
                let mut text = Vec::new();
                for line in batch.into_iter().chain(batches.try_iter().take(MAX_WAITING).flatten())
                {
                    drop(serde_json::to_writer(&mut text, &line).map(|()| text.push(b'\n')));
                }
                // A closed pipe must not stop the gate.
                drop(out.write_all(&text).and_then(|()| out.flush()));
            }
            drop(running);
        };
        std::thread::Builder::new().spawn(write).map_err(|_| Error::Busy("threads"))?;
        *lock(&self.0) = Some((sender, ended));
        Ok(())
    }

    /// Gives how many lines there was no room for.
    pub fn write(&self, lines: Vec<DecisionLine>) -> u64 {
        let count = lines.len() as u64;
        match &*lock(&self.0) {
            Some((sender, _)) if count > 0 => sender.try_send(lines).map_or(count, |()| 0),
            _ => 0,
        }
    }

    pub fn finish(&self) {
        if let Some((sender, ended)) = lock(&self.0).take() {
            drop(sender);
            ended.recv_timeout(FLUSH_TIMEOUT).unwrap_or_default();
        }
    }
}
