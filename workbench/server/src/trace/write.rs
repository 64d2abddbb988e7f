//! Adds to the trace, and reads single entries back.

use std::cmp::Reverse;

use jiff::Timestamp;
use laas_evidence::{Basis, Digest, Name};
use laas_gate::live::{Action, Code, Status};
use laas_policy::{Obligation, VerifierVerdict};
use serde_json::{Map, Value};

use super::entry::stratum_of;
use super::{Decided, Entry, Escalation, Event, Payload, Shadowed, receipt_id, ticket_of};
use crate::api::json_text;
use crate::proposal::Prepared;
use crate::service::DecisionLine;
use crate::{Error, Transaction};

/// A longer value is tokenized even if the catalogue says to keep it.
const MAX_KEPT_BYTES: usize = 1024;

impl Transaction<'_> {
    /// Adds an entry to an actor's chain or the gate's, and gives its id.
    pub(crate) fn append(&mut self, actor: Option<Name>, event: Event) -> Result<String, Error> {
        let chain = actor.as_ref().map(Name::to_string).unwrap_or_default();
        let previous = match self.tail.heads.get(&chain) {
            Some(hash) => Some(*hash),
            None => self.store.head(&chain)?,
        };
        let sequence = self.tail.sequence + 1;
        let merkle_anchor = self.tail.anchored.map(|(_, digest)| digest);
        let entry = Entry {
            sequence,
            timestamp: self.now,
            actor_id: actor,
            actor_chain_prev_hash: previous,
            merkle_anchor,
            event,
        };
        let text = json_text(&entry)?;
        let hash = Digest::of(&text);
        self.store.add_entry(&entry, &text, hash)?;
        (self.tail.sequence, self.tail.hash) = (sequence, Some(hash));
        self.tail.heads.insert(chain, hash);
        Ok(receipt_id(sequence, hash))
    }

    /// One token for all the arguments, one for each that can raise the tier, and the values that
    /// the catalogue says to keep. Even an argument's name is the actor's text, so no other is kept.
    pub(crate) fn minimized(&self, call: &Prepared, action: &Action) -> Value {
        let arguments = &call.request.arguments;
        let token =
            |value: &Value| Value::from(self.tokenizer.token(&[value.to_string().as_bytes()]));
        let mut kept = Map::from_iter([(String::new(), token(arguments))]);
        let Some(tool) = self.policy.rules().tools.get(&action.tool) else { return kept.into() };
        let named = tool.raise.iter().map(|raise| &raise.argument).chain(&tool.keep);
        for (pointer, value) in
            named.filter_map(|pointer| Some((pointer, arguments.pointer(pointer)?)))
        {
            let small = value.as_str().map_or(!value.is_array() && !value.is_object(), |text| {
                text.len() <= MAX_KEPT_BYTES
            });
            kept.insert(
                pointer.clone(),
                if small && tool.keep.contains(pointer) { value.clone() } else { token(value) },
            );
        }
        kept.into()
    }

    pub(crate) fn trace_decision(&mut self, payload: &Payload) -> Result<String, Error> {
        let (text, receipt) = (json_text(payload)?, &payload.receipt);
        let stratum = stratum_of(receipt.status, receipt.context.ct);
        let index = match self.tail.strata.get(&stratum) {
            Some(count) => *count,
            None => self.store.decisions_in(stratum)?,
        };
        self.tail.strata.insert(stratum, index + 1);
        let decided = self.decided(payload, Digest::of(&text), index)?;
        let kept_until = decided.payload_kept_until;
        self.append_with(payload, &text, kept_until, Event::Decision(Box::new(decided)))
    }

    pub(crate) fn trace_shadow(&mut self, payload: &Payload) -> Result<String, Error> {
        let text = json_text(payload)?;
        let Decided {
            tool, effective_ct, codes, manifest, registry_size, payload_kept_until, ..
        } = self.decided(payload, Digest::of(&text), 0)?;
        let shadowed = Shadowed {
            tool,
            effective_ct,
            would: payload.receipt.outcome,
            codes,
            manifest,
            registry_size,
            payload: Digest::of(&text),
            payload_kept_until,
        };
        self.append_with(payload, &text, payload_kept_until, Event::Shadow(shadowed))
    }

    /// Adds an entry to its actor's chain, with its payload, whose text this is.
    fn append_with(
        &mut self,
        payload: &Payload,
        text: &str,
        kept_until: Timestamp,
        event: Event,
    ) -> Result<String, Error> {
        // A name that the rules do not have is the caller's text, and this is kept for ever.
        let actor = match &payload.action.actor {
            known if self.policy.rules().actors.contains_key(known) => Some(known.clone()),
            unknown => self.tokenizer.token(&[unknown.as_str().as_bytes()]).parse().ok(),
        };
        let id = self.append(actor, event)?;
        self.store.add_payload(self.tail.sequence, kept_until, text)?;
        self.decided.push(DecisionLine::new(id.clone(), payload, self.policy, self.now));
        Ok(id)
    }

    fn decided(
        &self,
        payload: &Payload,
        digest: Digest,
        stratum_index: u64,
    ) -> Result<Decided, Error> {
        let (Payload { action, receipt, .. }, bundle, rules) =
            (payload, self.policy.bundle(), self.policy.rules());
        let (tier, verifier) = (receipt.context.ct, receipt.verifier.as_ref());
        let applied = self.obligations_applied(payload);
        let blocks = |obligation: &&Obligation| {
            receipt
                .findings
                .iter()
                .any(|f| f.code == Code::Obligation(**obligation) && f.calls_for.is_some())
        };
        let strictest = || applied.iter().min_by_key(|one| Reverse(bundle.enforced_from(**one)));
        let governing = applied.iter().find(blocks).or_else(strictest);
        let ids = applied.iter().map(|obligation| obligation.id());
        let holds = |obligation: Obligation| verifier.is_some() && !receipt.has(obligation.id());
        // Another lineage alone is not one of the standard's bases.
        let basis = (verifier.map(|picked| picked.independence_basis))
            .filter(|basis| *basis != Basis::DistinctLineage && holds(Obligation::Independence));
        let input = self.tokenizer.token(&[&action.digest.bytes()]);
        let mut codes: Vec<_> =
            receipt.findings.iter().map(|found| found.code.to_string()).collect();
        codes.dedup();
        let escalation = match ticket_of(receipt) {
            Some(ticket) => Some(("review", ticket)),
            None => (receipt.status == Status::Blocked)
                .then(|| ("blocked", (self.tail.sequence + 1).to_string())),
        };
        let abstained = receipt.has(Code::OutOfScope.name()).then_some(VerifierVerdict::Abstain);
        Ok(Decided {
            obligation_id: governing.unwrap_or(&Obligation::Tier).id().to_owned(),
            obligation_version: bundle.version().to_owned(),
            action_ref: payload.reference.clone().unwrap_or_else(|| input.clone()),
            effect_surface_hash: Digest::of(serde_json::to_vec(&(
                action.external_effect,
                &action.surface,
            ))?),
            gate_derived_ct: receipt.expected_ct,
            effective_ct: tier,
            self_reported_ct: action.circumstances.self_reported_ct,
            trigger_matched: governing.is_some(),
            verifier_id: verifier.map(|picked| picked.id.clone()),
            verifier_type: verifier.map(|picked| picked.kind),
            verifier_independent: basis.is_some(),
            independence_basis: basis,
            verifier_qualified: holds(Obligation::Qualification),
            verifier_qualification_ref: verifier.map(|picked| picked.dossier),
            verifier_error_correlation: verifier.and_then(|picked| picked.error_correlation),
            verifier_input_hash: input,
            verdict: verifier.map_or(abstained, |picked| picked.verdict),
            residual_error_bound: receipt.residual_error_bound,
            residual_tolerance: bundle.tolerance(tier).map(|rate| rate.get()),
            evidence_refs: verifier.map(|picked| picked.dossier).into_iter().collect(),
            escalation: escalation
                .map(|(queue, ticket_id)| Escalation { queue: queue.to_owned(), ticket_id }),
            escalation_approved: receipt.approval.is_some(),
            action_blocked: receipt.status == Status::Blocked,
            policy_bundle_version: bundle.id().to_owned(),
            bundle_signed: true,
            gate_out_of_process: self.protected,
            aggregate_window_ct: receipt.window_ct,
            input_trusted: receipt.input_trusted,

            tool: match rules.tools.contains_key(&action.tool) {
                true => action.tool.to_string(),
                false => self.tokenizer.token(&[action.tool.as_str().as_bytes()]),
            },
            status: receipt.status,
            next: receipt.next,
            codes,
            dispatched: payload.dispatched,
            approval: receipt.approval.as_ref().map(|approved| approved.id),
            grants: receipt.spends.clone(),
            verifier_version: verifier.map(|picked| picked.version.to_string()),
            vendor: rules.tools.get(&action.tool).and_then(|tool| tool.vendor.clone()),
            manifest: receipt.context.manifest,
            obligations: ids.clone().map(Into::into).collect(),
            violations: ids.filter(|id| receipt.has(id)).map(Into::into).collect(),
            obligations_applied: applied.iter().fold(0, |bits, one| bits | one.bit()),
            stratum_index,
            registry_size: self.policy.size(),
            payload: digest,
            payload_kept_until: rules.retention_at(tier).after(self.now),
        })
    }

    /// Those that are enforced at the tier, and that the action gave something to examine.
    fn obligations_applied(&self, Payload { action, receipt, .. }: &Payload) -> Vec<Obligation> {
        let tool = self.policy.rules().tools.get(&action.tool);
        let applied = self.policy.bundle().by_precedence().filter(|obligation| {
            let examined = match obligation {
                Obligation::SelfReport => action.circumstances.self_reported_ct.is_some(),
                Obligation::Aggregation => tool.is_some_and(|tool| tool.effect_class.is_some()),
                Obligation::Independence | Obligation::Qualification => receipt.verifier.is_some(),
                Obligation::UntrustedInput => !receipt.input_trusted,
                Obligation::Vendor => tool.is_some_and(|tool| tool.vendor.is_some()),
                _ => true,
            };
            let floor = self.policy.bundle().enforced_from(*obligation);
            // The gate holds a tool to its verifier below the standard's floor as well.
            let relied_on = receipt.verifier.is_some()
                && matches!(obligation, Obligation::Verification | Obligation::Qualification);
            receipt.has(obligation.id())
                || (relied_on && floor.is_some())
                || (examined && floor.is_some_and(|floor| receipt.context.ct >= floor))
        });
        applied.collect()
    }

    /// The entry with this id, and its place.
    pub(crate) fn entry(&self, id: &str) -> Result<(u64, Entry), Error> {
        let place = id.split_once('-').and_then(|(place, _)| place.parse().ok()).unwrap_or(0);
        let text = self.store.entry_text(place)?;
        let text = text.filter(|text| receipt_id(place, Digest::of(text)) == id);
        Ok((place, serde_json::from_str(&text.ok_or(Error::NotFound("receipt"))?)?))
    }

    pub(crate) fn payload(&self, id: &str) -> Result<(u64, Payload), Error> {
        let (sequence, Entry { event: Event::Decision(_), .. }) = self.entry(id)? else {
            return Err(Error::NotFound("receipt"));
        };
        Ok((sequence, self.store.payload(sequence)?.ok_or(Error::NotFound("receipt"))?))
    }
}
