//! Real escapes that have joined a negative suite stay in it.

use std::collections::BTreeSet;

use laas_counts::Counts;
use laas_engine::negative::{ESCAPE, NegativeSuite, ORIGIN, Origins, REAL_ESCAPE};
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
        let (origins, mut ids) = (Origins::of(counts), BTreeSet::new());
        let mut slices = counts.groups.iter().flat_map(|group| &group.slices);
        if origins.is_none() && slices.any(|it| it.value.as_deref() == Some(REAL_ESCAPE)) {
            let fault = format!("the suite has real escapes, but no `{ORIGIN}` to follow them by");
            return Err(Error::request(fault, "keep that column of the suite in its results"));
        }
        if origins.is_some() {
            rows::values(&suite.open()?, ORIGIN, |id, origin| {
                ids.extend((origin == ESCAPE).then(|| Digest::of(id).bytes()));
            })?;
        }
        let judged = origins.map_or(0, |origins| origins.kept_escapes);
        Ok(Self { judged, ids })
    }

    /// Keeps their list outside the registry, if there are any.
    pub fn keep(&self, workspace: &Workspace) -> Result<Option<Digest>, Error> {
        let list: Vec<_> = self.ids.iter().flatten().copied().collect();
        (!list.is_empty()).then(|| workspace.keep_list(&list)).transpose()
    }

    /// Objects if an earlier suite of this claim class had one that is gone. Where that
    /// suite's list has been deleted, only their numbers can be compared.
    pub fn dropped(
        &self,
        workspace: &Workspace,
        snapshot: &Snapshot,
        claim: &Claim,
    ) -> Result<Option<Finding>, Error> {
        for judged in snapshot.ledger().qualifications().flat_map(|known| &known.attempts) {
            let earlier = &judged.attempt;
            // What escaped is a fact about these actions, whoever judges or makes them.
            let applies =
                earlier.claim_class == claim.claim_class && claim.scope.meets(&earlier.scope);
            let id = earlier.evidence.iter().find(|id| id.kind == EvidenceKind::NegativeSuite);
            let Some(id) = id.filter(|_| applies) else { continue };
            let then = verification::typed::<NegativeSuite>(snapshot, *id)?.origins;
            let then = then.map_or(0, |origins| origins.kept_escapes);
            let list = earlier.sections.get(&Section::NegativeSuite).and_then(|it| it.real_escapes);
            let list = list.and_then(|list| workspace.kept_list(list)).unwrap_or_default();
            let unlisted = list.as_chunks::<32>().0.iter().filter(|id| !self.ids.contains(*id));
            // A narrower scope judges fewer of them, but its file must still have them all.
            let now = if claim.scope.contains(&earlier.scope) {
                self.judged
            } else {
                self.ids.len() as u64
            };
            let gone = then.saturating_sub(now).max(unlisted.count() as u64);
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
