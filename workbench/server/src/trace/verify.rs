//! Checks every stored byte of a trace, and makes its decisions again.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use laas_evidence::{Digest, Envelope};
use laas_gate::Snapshot;
use laas_gate::live::{
    ApprovalBasis, Change, Knowledge, Policy, Receipt, Signed, State, decide_on,
};
pub use laas_results::live::Verified;

use super::{Anchor, Entry, Event, Payload, Signers, Span, Trace};
use crate::store::{Leaf, StoredEntry};
use crate::{Error, Origin};

/// The state of the gate as the entries so far leave it.
struct Replay<'a> {
    snapshot: &'a Snapshot,
    /// The latest time that the reader or the gate has had.
    latest: Timestamp,
    /// Of the entries with no payload, the one that was to be kept the longest.
    removed: Option<(Timestamp, u64)>,
    /// Whether a decision has been made by the current rules, after which every one must be.
    current: bool,
    policy: Option<Policy>,
    knowledge: Knowledge,
    heads: HashMap<String, Digest>,
    /// The passes and per-action approvals that a dispatch has used.
    spent: HashSet<Digest>,
    found: Verified,
}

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
        let mut replay = Replay {
            snapshot: &snapshot,
            latest: now,
            removed: None,
            current: false,
            policy: None,
            knowledge,
            heads,
            spent,
            found,
        };

        let (mut span, mut ahead, mut behind) = (Span::default(), anchors.iter().peekable(), None);
        self.store.each_entry(|stored| {
            let sequence = replay.found.entries + 1;
            let index =
                stored.leaf.stratum.and_then(|at| span.decisions.get(usize::from(at))).copied();
            span.push(&stored.leaf);
            replay
                .entry(stored, behind, index)
                .map_err(|fault| Error::Unsound(format!("entry {sequence} {fault}")))?;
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
            Ok(())
        })?;
        if let Some((_, sequence)) = replay.removed.filter(|(until, _)| *until > replay.latest) {
            return Err(Error::Unsound(format!(
                "entry {sequence} has lost its payload before its time"
            )));
        }
        if ahead.next().is_some() || self.store.heads()? != replay.heads {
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
        stored: StoredEntry,
        anchor: Option<Digest>,
        stratum_index: Option<u64>,
    ) -> Result<(), String> {
        let StoredEntry { leaf, is_change, text, payload } = stored;
        let Leaf { sequence, hash, at, stratum, obligations } = leaf;
        self.found.entries += 1;
        if sequence != self.found.entries {
            return Err("is missing".to_owned());
        }
        let entry = serde_json::from_str::<Entry>(&text).ok().filter(|entry| {
            Digest::of(&text) == hash
                && (entry.sequence, entry.timestamp.as_microsecond())
                    == (self.found.entries, at.as_microsecond())
                && entry.event.columns() == (stratum, obligations, is_change)
        });
        let entry = entry.ok_or("has been changed")?;
        let chain = entry.actor_id.map(|actor| actor.to_string()).unwrap_or_default();
        if self.heads.insert(chain, hash) != entry.actor_chain_prev_hash {
            return Err("does not follow the one before it in its chain".to_owned());
        }
        if entry.merkle_anchor != anchor {
            return Err("names an anchor that is not there".to_owned());
        }
        match entry.event {
            Event::Decision(decided) if Some(decided.stratum_index) != stratum_index => {
                Err("is miscounted".to_owned())
            }
            Event::Decision(decided) => {
                self.found.decisions += 1;
                let named = (decided.payload, decided.payload_kept_until, decided.registry_size);
                let same = self.decision(named, payload, entry.timestamp)?;
                self.found.replayed += u64::from(same);
                Ok(())
            }
            Event::Shadow(made) => {
                self.found.shadowed += 1;
                let named = (made.payload, made.payload_kept_until, made.registry_size);
                self.decision(named, payload, entry.timestamp).map(drop)
            }
            Event::Change { change, envelope } => {
                let opened =
                    envelope.and_then(|envelope| Signed::open(&envelope, entry.timestamp).ok());
                let as_signed = |stored: &Signed| {
                    opened.is_some_and(|own| {
                        (own.id, own.signer, &own.statement)
                            == (stored.id, stored.signer, &stored.statement)
                    })
                };
                if let Change::Recorded(signed) = &change
                    && !as_signed(signed)
                {
                    return Err("holds a record that is not what was signed".to_owned());
                }
                self.knowledge.apply(change);
                Ok(())
            }
            // Payloads were removed by the time that the gate had until then.
            Event::ClockSet { from, .. } => {
                self.latest = self.latest.max(from);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Says whether it was made again. An entry gives its payload's digest, the time until which
    /// that is kept, and the registry's size.
    fn decision(
        &mut self,
        (digest, kept_until, size): (Digest, Timestamp, u64),
        payload: Option<String>,
        at: Timestamp,
    ) -> Result<bool, String> {
        let Some(text) = payload else {
            self.removed = self.removed.max(Some((kept_until, self.found.entries)));
            return Ok(false);
        };
        let payload = serde_json::from_str(&text).ok().filter(|_| Digest::of(&text) == digest);
        let Payload { action, situation, receipt, dispatched, .. } =
            payload.ok_or("has a payload that has been changed")?;
        let single =
            receipt.approval.iter().filter(|approved| approved.basis == ApprovalBasis::PerAction);
        let passes = action.circumstances.verdicts.iter().filter_map(|said| said.pass.as_ref());
        let passes = passes.map(|pass| pass.id).filter(|id| receipt.spends.contains(id));
        let once: HashSet<_> = single.map(|approved| approved.id).chain(passes).collect();
        if dispatched && !once.into_iter().all(|grant| self.spent.insert(grant)) {
            return Err("spends a pass or an approval a second time".to_owned());
        }
        if std::mem::replace(&mut self.current, action.keys.is_some()) && !self.current {
            return Err("was decided by older rules than the one before it".to_owned());
        }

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
        // The registry may now hold that a verifier of that time had a scope, or was barred.
        let relied_on = |receipt: &Receipt| receipt.verifier.as_ref().map(|picked| picked.dossier);
        match again.agrees_with(&receipt) {
            true => return Ok(true),
            false
                if !self.current
                    && receipt.verifier.is_some()
                    && relied_on(&again) != relied_on(&receipt) =>
            {
                self.found.outdated += 1;
            }
            false => return Err("does not replay to the same receipt".to_owned()),
        }
        Ok(false)
    }
}
