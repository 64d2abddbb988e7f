//! Checks every stored byte of a trace, and makes its decisions again.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use laas_evidence::{Digest, Envelope};
use laas_gate::Snapshot;
use laas_gate::live::{Change, Knowledge, Policy, Signed, State, decide_on};
use serde::Serialize;

use super::{Anchor, Decided, Entry, Event, Payload, Signers, Span, Trace};
use crate::{Error, Origin};

/// What a sound trace holds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Verified {
    /// Entries of every kind.
    pub entries: u64,
    /// Those that are decisions.
    pub decisions: u64,
    /// Those whose payloads are still kept. Each was made again, to the same receipt.
    pub replayed: u64,
    /// One for each actor, and the gate's own.
    pub chains: usize,
    /// Signed roots.
    pub anchors: usize,
    /// The newest entries, which only their chains protect so far.
    pub unanchored: u64,
}

/// The state of the gate as the entries so far leave it.
struct Replay<'a> {
    snapshot: &'a Snapshot,
    now: Timestamp,
    policy: Option<Policy>,
    knowledge: Knowledge,
    heads: HashMap<String, Digest>,
    /// The per-action approvals that a dispatch has used.
    spent: HashSet<Digest>,
    found: Verified,
}

type Row = (i64, [u8; 32], i64, Option<u8>, u16, bool, String, Option<String>);

impl Trace {
    /// Verifies the chains, anchors and payloads, and replays every receipt that is still kept.
    /// `kept` are anchors from outside, without which a trace that was cut short still verifies.
    pub fn verify(
        &self,
        origin: &Origin,
        kept: &[Envelope],
        now: Timestamp,
    ) -> Result<Verified, Error> {
        let envelopes = self.anchors()?;
        let snapshot = origin.snapshot()?;
        let anchors = Anchor::open_run(
            &envelopes,
            &Signers { trusted: &origin.trusted, ledger: Some(snapshot.ledger()) },
        )?;
        Anchor::check_against(&anchors, kept, true)?;
        let (knowledge, heads, spent, found) = Default::default();
        let mut replay =
            Replay { snapshot: &snapshot, now, policy: None, knowledge, heads, spent, found };

        let (mut span, mut ahead, mut behind) = (Span::default(), anchors.iter().peekable(), None);
        let query = "SELECT sequence, hash, at, stratum, obligations, is_change, entry, payload
            FROM trace LEFT JOIN payloads USING (sequence) ORDER BY sequence";
        for row in self.store.0.prepare(query)?.query_map((), |row| Row::try_from(row))? {
            let (row, sequence) = (row?, replay.found.entries + 1);
            let (_, hash, _, stratum, obligations, ..) = row;
            let index = stratum.and_then(|at| span.decisions.get(usize::from(at))).copied();
            replay
                .entry(row, behind, index)
                .map_err(|fault| Error::Unsound(format!("entry {sequence} {fault}")))?;
            span.push(hash, stratum, obligations);
            if let Some(anchor) = ahead.next_if(|anchor| anchor.last == sequence) {
                let signed = (
                    anchor.root,
                    anchor.decisions_after,
                    anchor.obligations_applied,
                    anchor.previous,
                );
                if signed != (Span::root(&span.tree), span.decisions, span.obligations, behind) {
                    return Err(Error::Unsound(format!(
                        "entries {} to {sequence} are not those that anchor {} signed",
                        anchor.first, anchor.number
                    )));
                }
                (span, behind) = (Span::after(span.decisions), Some(anchor.digest()));
            }
        }
        let stored = self.store.rows::<(String, [u8; 32])>("SELECT chain, hash FROM heads", ())?;
        if ahead.next().is_some()
            || stored
                .into_iter()
                .map(|(chain, hash)| (chain, hash.into()))
                .collect::<HashMap<_, _>>()
                != replay.heads
        {
            return Err(Error::Unsound(format!(
                "entries are missing after entry {}",
                replay.found.entries
            )));
        }
        Ok(Verified {
            chains: replay.heads.len(),
            anchors: anchors.len(),
            unanchored: span.tree.len(),
            ..replay.found
        })
    }
}

impl Replay<'_> {
    fn entry(
        &mut self,
        row: Row,
        anchor: Option<Digest>,
        stratum_index: Option<u64>,
    ) -> Result<(), String> {
        let (sequence, hash, at, stratum, obligations, is_change, text, payload) = row;
        self.found.entries += 1;
        if sequence.unsigned_abs() != self.found.entries {
            return Err("is missing".to_owned());
        }
        let entry = serde_json::from_str::<Entry>(&text).ok().filter(|entry| {
            Digest::of(&text) == hash.into()
                && (entry.sequence, entry.timestamp.as_microsecond()) == (self.found.entries, at)
                && entry.event.columns() == (stratum, obligations, is_change)
        });
        let entry = entry.ok_or("has been changed")?;
        let chain = entry.actor_id.map(|actor| actor.to_string()).unwrap_or_default();
        if self.heads.insert(chain, hash.into()) != entry.actor_chain_prev_hash {
            return Err("does not follow the one before it in its chain".to_owned());
        }
        if entry.merkle_anchor != anchor {
            return Err("names an anchor that is not there".to_owned());
        }
        match entry.event {
            Event::Decision(decided) if Some(decided.stratum_index) != stratum_index => {
                Err("is miscounted".to_owned())
            }
            Event::Decision(decided) => self.decision(&decided, payload, entry.timestamp),
            Event::Change { change, envelope } => {
                let opened =
                    envelope.and_then(|envelope| Signed::open(&envelope, entry.timestamp).ok());
                if matches!(&change, Change::Recorded(signed) if opened.as_ref() != Some(signed)) {
                    return Err("holds a record that is not what was signed".to_owned());
                }
                self.knowledge.apply(change);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn decision(
        &mut self,
        decided: &Decided,
        payload: Option<String>,
        at: Timestamp,
    ) -> Result<(), String> {
        self.found.decisions += 1;
        let Some(text) = payload else {
            return (decided.payload_kept_until <= self.now)
                .then_some(())
                .ok_or_else(|| "has lost its payload before its time".to_owned());
        };
        let payload =
            serde_json::from_str(&text).ok().filter(|_| Digest::of(&text) == decided.payload);
        let Payload { action, situation, receipt, dispatched, .. } =
            payload.ok_or("has a payload that has been changed")?;
        let single = receipt
            .approval
            .as_ref()
            .filter(|approved| dispatched && approved.basis == "per_action");
        if single.is_some_and(|approved| !self.spent.insert(approved.id)) {
            return Err("spends an approval a second time".to_owned());
        }

        let size = decided.registry_size;
        let policy = match self.policy.take().filter(|policy| policy.size() == size) {
            Some(policy) => policy,
            None => Policy::as_of(self.snapshot, size)
                .map_err(|cause| format!("cannot be replayed: {cause}"))?,
        };
        let policy = self.policy.insert(policy);
        let again = decide_on(
            &action,
            State { policy, knowledge: &self.knowledge, situation: &situation },
            at,
        );
        self.found.replayed += 1;
        again
            .agrees_with(&receipt)
            .then_some(())
            .ok_or_else(|| "does not replay to the same receipt".to_owned())
    }
}
