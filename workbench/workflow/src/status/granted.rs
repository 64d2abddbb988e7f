//! The grants that `status` reports on, each with its plan as it is now.

use std::collections::BTreeMap;
use std::path::PathBuf;

use laas_evidence::Name;
use laas_registry::{Judged, Qualification, Scope, Snapshot};

use crate::qualify::Plan;
use crate::{Error, Workspace};

/// A qualification's attempts at one scope, of which one at least earned a tier.
pub(super) struct Granted<'a> {
    pub known: Qualification,
    /// The last to do so.
    pub last: &'a Judged,
    pub path: Option<PathBuf>,
    pub plan: Option<Result<Plan, Error>>,
}

impl Granted<'_> {
    pub fn role(&self) -> (&Name, &Name, &Name) {
        (&self.known.verifier.whole.id, &self.known.actor.id, &self.known.claim_class)
    }

    pub fn scope(&self) -> &Scope {
        &self.last.attempt.scope
    }

    /// The plan at the recorded path, if that is still about this verifier in this role.
    pub fn plan(&self) -> Option<&Plan> {
        let plan = self.plan.as_ref()?.as_ref().ok()?;
        let claim = &plan.claim;
        ((&claim.verifier.whole.id, &claim.actor.id, &claim.claim_class) == self.role())
            .then_some(plan)
    }

    /// Whether its plan has since been rewritten, or put back, to describe the other.
    pub fn gave_way_to(&self, other: &Self) -> bool {
        let describes = |plan: &Plan, one: &Self| {
            (&plan.claim.verifier.version, &plan.claim.scope)
                == (&one.known.verifier.version, one.scope())
        };
        self.role() == other.role()
            && self.plan().is_some_and(|plan| describes(plan, other) && !describes(plan, self))
    }

    pub fn name(&self) -> String {
        match self.scope().is_unlimited() {
            true => format!("{}, for all actions", self.known.verifier.pin()),
            false => format!("{} where {}", self.known.verifier.pin(), self.scope()),
        }
    }
}

/// Of an actor's fingerprints only the last to earn a tier can count.
pub(super) fn granted<'a>(workspace: &Workspace, snapshot: &'a Snapshot) -> Vec<Granted<'a>> {
    let mut grants: Vec<_> = snapshot
        .ledger()
        .qualifications()
        .flat_map(|known| known.attempts.iter().map(move |judged| (known, judged)))
        .collect();
    grants.retain(|(_, judged)| judged.attempt.grant.is_some());
    grants.sort_by_key(|(_, judged)| judged.sequence);
    let keyed = grants.into_iter().map(|(known, last)| {
        let Qualification { verifier, actor, claim_class, .. } = known;
        (
            (&verifier.whole.id, &actor.id, claim_class, &verifier.version, &last.attempt.scope),
            (known, last),
        )
    });
    let gather = |(known, last): (&Qualification, &'a Judged)| {
        let mut known = known.clone();
        known.attempts.retain(|judged| judged.attempt.scope == last.attempt.scope);
        let path = last.attempt.plan.as_ref().map(|plan| workspace.root.join(plan));
        Granted { known, last, plan: path.as_deref().map(Plan::load), path }
    };
    // Collecting keeps the last of equal keys.
    BTreeMap::from_iter(keyed).into_values().map(gather).collect()
}
