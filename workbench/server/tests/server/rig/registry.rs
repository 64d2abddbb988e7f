//! What tests publish to the rig's registry.

use std::collections::BTreeMap;

use laas_evidence::{
    Basis, Document, EvidenceKind, Independence, Role, SecretKey, TrustedKey, Verifier,
};
use laas_gate::live::Rules;
use laas_policy::{Tier, VerifierKind};
use laas_registry::{Attempt, Ending, Event, Grant, Publisher};
use serde_json::json;

use super::{Rig, name, payments_agent, period};

impl Rig {
    pub(super) fn publish_all(&self, events: impl IntoIterator<Item = (Event, Vec<Document>)>) {
        let mut publisher =
            Publisher::open(&self.origin.registry, &self.origin.trusted, None).unwrap();
        for (event, evidence) in events {
            publisher.append(event, &evidence, None, &self.keys["validator"], self.now()).unwrap();
        }
    }

    pub fn publish(&self, event: Event, evidence: Vec<Document>) {
        self.publish_all([(event, evidence)]);
    }

    pub(super) fn new_key(
        &mut self,
        holder: &str,
        roles: &[Role],
        independence: Option<Independence>,
    ) -> Event {
        let key = SecretKey::generate().unwrap();
        let plain =
            TrustedKey::new(key.public(), roles.iter().copied().collect(), holder.to_owned());
        let groups = (!holder.ends_with("-lead")).then(|| name("on-call")).into_iter().collect();
        self.keys.insert(holder.to_owned(), key);
        Event::KeyAdded(TrustedKey { groups, independence, ..plain })
    }

    pub fn add_key(&mut self, holder: &str, roles: &[Role], independence: Option<Independence>) {
        let event = self.new_key(holder, roles, independence);
        self.publish(event, Vec::new());
    }

    pub fn revoke_key(&self, holder: &str, compromised: bool) {
        self.publish(
            Event::KeyRevoked { key: self.keys[holder].public(), compromised },
            Vec::new(),
        );
    }

    pub fn pin(&mut self, edit: impl FnOnce(&mut Rules)) {
        edit(&mut self.rules);
        let document = Document::new(EvidenceKind::Rules, &self.rules);
        self.publish(Event::RulesPinned { rules: document.id(), file: None }, vec![document]);
    }

    /// Records what `laas qualify` would for no escapes in 1,000, or with no ceiling, a refusal.
    pub fn qualify(&self, verifier: Verifier, class: &str, ceiling: Option<u8>) {
        self.qualify_where(verifier, class, ceiling, json!({}));
    }

    pub fn qualify_where(
        &self,
        verifier: Verifier,
        class: &str,
        ceiling: Option<u8>,
        scope: serde_json::Value,
    ) {
        let dossier =
            Document::new(EvidenceKind::Dossier, &json!([verifier.pin(), class, ceiling]));
        let exact = verifier.whole.kind == VerifierKind::Deterministic;
        let bound = 1.0 - 0.05_f64.powf(1.0 / 1000.0);
        let grant = ceiling.map(|ceiling| Grant {
            ct_ceiling: ceiling.try_into().unwrap(),
            independence_basis: if exact {
                Basis::Deterministic
            } else {
                Basis::DistinctLineageLowCorrelation
            },
            residual_error_bounds: [(Tier::CT2, bound), (Tier::CT3, bound)]
                .into_iter()
                .filter(|_| !exact)
                .collect(),
            error_correlation: (!exact).then_some(0.1),
            expires_at: period("90d").after(self.now()),
        });
        let attempt = Attempt {
            scope: super::from(scope),
            decides: None,
            actor: payments_agent(),
            claim_class: name(class),
            target_ct: Tier::CT3,
            criteria: self.policy().bundle().criteria(),
            dossier: dossier.id(),
            evidence: Vec::new(),
            barred_from_ct: None,
            escape_rates_above: BTreeMap::new(),
            parts: Vec::new(),
            slips: Vec::new(),
            unscoped_fails_from_ct: None,
            tuned_on: None,
            unlike: Default::default(),
            settings: BTreeMap::new(),
            looks: Vec::new(),
            sections: BTreeMap::new(),
            plan: None,
            verifier,
            grant,
        };
        self.publish(Event::Attempted(Box::new(attempt)), vec![dossier]);
    }

    pub fn revoke_verifier(&self, id: &str) {
        let ending = Ending {
            verifier: name(id),
            version: "1.0.0".parse().unwrap(),
            actor: None,
            claim_class: None,
            expires_at: None,
        };
        self.publish(Event::Ended(ending), Vec::new());
    }
}
