//! How each tool stands, and which no proposal could clear, as the rules and the registry stand.

use jiff::Timestamp;
use laas_evidence::Name;
use laas_policy::{Tier, VerifierKind};
use serde::Serialize;

use super::gate_view::GateView;
use super::rules::{OperatingEnvelope, Tool};
use super::verification::{candidates, precedence};
use super::{Knowledge, Policy};
use crate::verified::QualifiedVerifier;

/// Why an actor cannot use a tool at all.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Obstacle {
    /// The tool.
    pub tool: Name,
    /// The actor. There is none if no actor has the tool.
    pub actor: Option<Name>,
    /// What stands in the way, even of the tool's mildest call.
    pub why: String,
}

/// What an actor's mildest call of a tool meets.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolStanding {
    /// The actor.
    pub actor: Name,
    /// The tool.
    pub tool: Name,
    /// Its tier.
    pub ct: Tier,
    /// Each qualified `id@version`. A call gets the first that covers it.
    pub verifiers: Vec<String>,
}

impl Policy {
    /// Each actor's standing with each of its tools.
    pub fn standings(&self, now: Timestamp) -> Vec<ToolStanding> {
        let knowledge = Knowledge::default();
        let moment = GateView::new(self, &knowledge, now);
        let standing = |(actor, name): (&Name, &Name)| {
            let tool = self.rules.tools.get(name)?;
            let current = candidates(moment, actor, tool).filter_map(|qualification| {
                let held = qualification.best(&self.registry.criteria, now).ok()?;
                let place = precedence(moment, &QualifiedVerifier { qualification, held });
                Some((place, qualification.verifier.pin()))
            });
            let mut current = Vec::from_iter(current);
            current.sort();
            let verifiers = current.into_iter().map(|(_, pin)| pin).collect();
            Some(ToolStanding {
                actor: actor.clone(),
                tool: name.clone(),
                ct: self.base_tier(tool),
                verifiers,
            })
        };
        self.rules.uses().filter_map(standing).collect()
    }

    /// Each tool that an actor could not clear with any verdict or approval.
    pub fn obstacles(&self, now: Timestamp) -> Vec<Obstacle> {
        let mut found = Vec::new();
        for (name, tool) in &self.rules.tools {
            let obstacle = |actor, why| Obstacle { tool: name.clone(), actor, why };
            let mut users = self.rules.actors.iter().filter(|(_, own)| own.tools.contains(name));
            if users.clone().next().is_none() {
                found.push(obstacle(None, "no actor's `tools` list it".to_owned()));
            }
            for (actor, own) in &mut users {
                let why = self.obstacle(actor, own, name, tool, now);
                found.extend(why.map(|why| obstacle(Some(actor.clone()), why)));
            }
        }
        found
    }

    /// Each tool for which an actor has no verifier that could pass its mildest call, whatever else
    /// stands in the way.
    pub fn verifier_gaps(&self, now: Timestamp) -> Vec<Obstacle> {
        let gap = |(actor, name): (&Name, &Name)| {
            let tool = self.rules.tools.get(name)?;
            let tier = self.base_tier(tool);
            let why = format!("it is {tier}, and {}", self.lacks_verifier(actor, tool, tier, now)?);
            Some(Obstacle { tool: name.clone(), actor: Some(actor.clone()), why })
        };
        self.rules.uses().filter_map(gap).collect()
    }

    /// Whether no actor can clear any tool.
    pub fn blocks_everything(&self, now: Timestamp) -> bool {
        self.rules.actors.iter().all(|(actor, own)| {
            let mut tools = self.rules.tools.iter().filter(|(name, _)| own.tools.contains(name));
            tools.all(|(name, tool)| self.obstacle(actor, own, name, tool, now).is_some())
        })
    }

    fn obstacle(
        &self,
        actor: &Name,
        own: &OperatingEnvelope,
        name: &Name,
        tool: &Tool,
        now: Timestamp,
    ) -> Option<String> {
        let (tier, case) = (self.base_tier(tool), self.rules.case_for(actor, name));
        let role = self.rules.review_for(case).role.as_ref();
        let in_scopes = |scopes: &Vec<String>| {
            tool.read_only || tool.scope.as_ref().is_some_and(|scope| scopes.contains(scope))
        };
        let rehearsed = tool.rollback.as_ref().is_some_and(|rollback| {
            let bound = rollback.residual_error_bound.zip(self.bundle.tolerance(tier));
            rollback.is_rehearsed(now) && bound.is_some_and(|(ours, most)| ours <= most.get())
        });
        let faults = [
            (tier > own.max_ct, "that is above the actor's `max_ct`"),
            (!own.scopes.iter().all(in_scopes), "its `scope` is not in the actor's `scopes`"),
            (tier >= Tier::CT3 && tool.rollback.is_none(), "has no `rollback` plan"),
            (tier >= Tier::CT3 && tool.claim_class.is_none(), "has no `claim_class`"),
            (
                tier == Tier::CT2 && tool.claim_class.is_none() && !rehearsed,
                "has neither a `claim_class` nor a current rehearsal within tolerance",
            ),
            (
                tool.vendor.as_ref().is_some_and(|v| v.attribution.is_none() || !v.scope_limited),
                "its `vendor` lacks `attribution` or `scope_limited`",
            ),
            (case.is_some_and(|case| case.expires <= now), "its case has expired"),
            (
                tier >= self.registry.criteria.approval_floor
                    && !self.current_keys().any(|holder| self.reviews(holder, role)),
                "the registry has no approver in the review role",
            ),
        ];
        let fault = faults.into_iter().find_map(|(applies, why)| applies.then_some(why.to_owned()));
        let why = fault.or_else(|| self.lacks_verifier(actor, tool, tier, now))?;
        Some(format!("it is {tier}, and {why}"))
    }

    fn lacks_verifier(
        &self,
        actor: &Name,
        tool: &Tool,
        tier: Tier,
        now: Timestamp,
    ) -> Option<String> {
        let (class, knowledge) = (tool.claim_class.as_ref()?, Knowledge::default());
        let known = candidates(GateView::new(self, &knowledge, now), actor, tool);
        let held = known.flat_map(|known| known.current(&self.registry.criteria, now));
        let mut why = format!("no verifier is now qualified for it, `{actor}` and `{class}`");
        for held in held.filter(|held| held.ct_ceiling >= tier) {
            let is_person = held.judged.attempt.verifier.whole.kind == VerifierKind::Human;
            let unread = held.scope().columns().find(|name| !tool.attributes.contains_key(*name));
            why = match unread {
                Some(column) => format!("its `attributes` lack `{column}`, which the scope names"),
                None if !held.grant.is_exact() && !is_person && self.is_all_exact(class) => {
                    format!("`{class}` has had an exact verifier, so it takes no sampled one")
                }
                None => return None,
            };
        }
        Some(why)
    }
}
