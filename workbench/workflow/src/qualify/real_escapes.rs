//! Real escapes that have joined a negative suite stay in it.

use std::collections::BTreeSet;

use laas_counts::Counts;
use laas_engine::negative::{ESCAPE, NegativeSuite, ORIGIN, Origins};
use laas_engine::qualify::{Claim, Code, Finding};
use laas_engine::text::counted;
use laas_evidence::{Digest, EvidenceKind, Section};
use laas_registry::Snapshot;

use crate::analysis::Input;
use crate::{Error, Workspace, rows, verification};

/// Those of one suite.
#[derive(Default)]
pub(super) struct RealEscapes {
    /// How many are among the rows that are judged.
    judged: u64,
    /// The digests of their ids.
    ids: BTreeSet<[u8; 32]>,
}

impl RealEscapes {
    pub fn of(suite: &Input, counts: &Counts) -> Result<Self, Error> {
        if suite.selection.filters.contains_key(ORIGIN) {
            let fault =
                format!("the suite is selected by `{ORIGIN}`, which can leave real escapes out");
            return Err(Error::request(fault, "give all of its cases"));
        }
        let judged = Origins::of(counts).map_or(0, |origins| origins.kept_escapes);
        let mut ids = BTreeSet::new();
        if judged > 0 {
            rows::values(&suite.open()?, ORIGIN, |id, origin| {
                ids.extend((origin == ESCAPE).then(|| Digest::of(id).bytes()));
            })?;
        }
        Ok(Self { judged, ids })
    }

    /// Keeps their list outside the registry, if there are any.
    pub fn keep(&self, workspace: &Workspace) -> Result<Option<Digest>, Error> {
        let list: Vec<_> = self.ids.iter().flatten().copied().collect();
        (!list.is_empty()).then(|| workspace.keep_list(&list)).transpose()
    }

    /// Objects if an earlier suite of this verifier in this role had one that is gone. Where that
    /// suite's list has been deleted, only their numbers can be compared.
    pub fn dropped(
        &self,
        workspace: &Workspace,
        snapshot: &Snapshot,
        claim: &Claim,
    ) -> Result<Option<Finding>, Error> {
        for judged in snapshot.ledger().qualifications().flat_map(|known| &known.attempts) {
            let earlier = &judged.attempt;
            let is_ours = earlier.verifier.whole.id == claim.verifier.whole.id
                || earlier.verifier.is_alike(&claim.verifier);
            // A suite does not depend on the actor.
            let in_role =
                earlier.claim_class == claim.claim_class && claim.scope.contains(&earlier.scope);
            let id = earlier.evidence.iter().find(|id| id.kind == EvidenceKind::NegativeSuite);
            let Some(id) = id.filter(|_| is_ours && in_role) else { continue };
            let then = verification::typed::<NegativeSuite>(snapshot, *id)?.origins;
            let then = then.map_or(0, |origins| origins.kept_escapes);
            let list = earlier.sections.get(&Section::NegativeSuite).and_then(|it| it.real_escapes);
            let list = list.and_then(|list| workspace.kept_list(list)).unwrap_or_default();
            let unlisted = list.as_chunks::<32>().0.iter().filter(|id| !self.ids.contains(*id));
            let gone = then.saturating_sub(self.judged).max(unlisted.count() as u64);
            if gone > 0 {
                let message = format!(
                    "The suite of event {} had {} that this one lacks. Put each back, with a new \
                     label if the old was wrong.",
                    judged.sequence,
                    counted(gone, "real escape")
                );
                return Ok(Some(Finding::new(Code::EscapesDropped, message)));
            }
        }
        Ok(None)
    }
}
