//! Real escapes that have joined a negative suite stay in it.

use std::collections::{BTreeMap, BTreeSet};

use laas_counts::Counts;
use laas_engine::negative::{ESCAPE, NegativeSuite, ORIGIN, Origins, REAL_ESCAPE};
use laas_engine::qualify::{Claim, Code, Finding};
use laas_engine::text::counted;
use laas_evidence::{Digest, EvidenceKind, Section};
use laas_registry::Snapshot;

use crate::analysis::Input;
use crate::{Error, Workspace, rows, verification};

/// The digests of an escape's id and of its input. The second is all zeros where none was shown.
type Entry = [[u8; 32]; 2];

/// Those in one suite's file.
#[derive(Default)]
pub(super) struct RealEscapes {
    /// Each one's values in the columns of the suite's selection.
    by_id: BTreeMap<String, Vec<(String, String)>>,
    /// By the digest of its id, that of each one's input.
    inputs: BTreeMap<[u8; 32], [u8; 32]>,
    /// How many are among the rows that are judged.
    judged: u64,
}

impl RealEscapes {
    pub fn of(suite: &Input, counts: &Counts) -> Result<Self, Error> {
        if suite.selection.filters.contains_key(ORIGIN) {
            let fault =
                format!("the suite is selected by `{ORIGIN}`, which can leave real escapes out");
            return Err(Error::request(fault, "give all of its cases"));
        }
        let mut slices = counts.groups.iter().take(1).flat_map(|group| &group.slices);
        if Origins::of(counts).is_none() {
            let fault = format!("the suite has real escapes, but no `{ORIGIN}` to follow them by");
            return match slices.any(|it| it.value.as_deref() == Some(REAL_ESCAPE)) {
                true => Err(Error::request(fault, "keep that column of the suite in its results")),
                false => Ok(Self::default()),
            };
        }
        let escapes =
            slices.filter(|it| it.column == ORIGIN && it.value.as_deref() == Some(ESCAPE));
        let judged = escapes.map(|slice| slice.sample.cases.total).sum();
        let (dataset, mut by_id, mut inputs) = (suite.open()?, BTreeMap::new(), BTreeMap::new());
        rows::values(&dataset, ORIGIN, |id, origin| {
            if origin == ESCAPE {
                inputs.insert(Digest::of(&id).bytes(), [0; 32]);
                by_id.insert(id, Vec::<(String, String)>::new());
            }
        })?;
        rows::inputs(&dataset, |id, input| {
            if by_id.contains_key(&id) && !input.is_empty() {
                inputs.insert(Digest::of(id).bytes(), Digest::of(input).bytes());
            }
        })?;
        for column in suite.selection.filters.keys() {
            rows::values(&dataset, column, |id, value| {
                let unseen = by_id.get_mut(&id).filter(|own| own.iter().all(|it| it.0 != *column));
                unseen.into_iter().for_each(|own| own.push((column.clone(), value.clone())));
            })?;
        }
        Ok(Self { by_id, inputs, judged })
    }

    /// Keeps their list outside the registry, if there are any.
    pub fn keep(&self, workspace: &Workspace) -> Result<Option<Digest>, Error> {
        let list = Vec::from_iter(self.inputs.iter().flat_map(|(id, input)| [*id, *input]));
        (!list.is_empty()).then(|| workspace.keep_list(list.as_flattened())).transpose()
    }

    fn has(&self, [id, then]: &Entry) -> bool {
        self.inputs.get(id).is_some_and(|now| now == then || [now, then].contains(&&[0; 32]))
    }

    /// Objects if one within the scope is not judged, or an earlier suite of this claim class had one
    /// that is gone. Where that suite's list has been deleted, only their numbers can be compared.
    pub fn dropped(
        &self,
        workspace: &Workspace,
        snapshot: &Snapshot,
        claim: &Claim,
    ) -> Result<Option<Finding>, Error> {
        let in_scope = self.by_id.values().filter(|values| !claim.scope.excludes(values));
        let left_out = (in_scope.count() as u64).saturating_sub(self.judged);
        if left_out > 0 {
            let message = format!(
                "The suite's selection leaves out {}. Only a scope may, so put each in the part \
                 that is selected.",
                counted(left_out, "real escape")
            );
            return Ok(Some(Finding::new(Code::EscapesDropped, message)));
        }
        let mut all =
            Vec::from_iter(snapshot.ledger().qualifications().flat_map(|it| &it.attempts));
        all.sort_by_key(|judged| judged.sequence);
        // An edit that was refused is on the record too, so only an escape's first input counts.
        let (mut shown, mut caution) = (BTreeSet::new(), None);
        for judged in all {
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
            if then > 0 && list.is_empty() {
                let message = "The list of an earlier suite's real escapes is missing from `cases/`, so only their number was compared.";
                caution = Some(Finding::new(Code::Caution, message));
            }
            let is_first = |[id, input]: &&Entry| *input == [0; 32] || shown.insert(*id);
            let unlisted = list.as_chunks().0.as_chunks().0.iter().filter(is_first);
            let unlisted = unlisted.filter(|it| !self.has(it));
            let gone = then.saturating_sub(self.by_id.len() as u64).max(unlisted.count() as u64);
            if gone > 0 {
                let message = format!(
                    "The suite of event {} had {} that this one lacks or has edited. Put each back \
                     as it was, with a new label if the old was wrong.",
                    judged.sequence,
                    counted(gone, "real escape")
                );
                return Ok(Some(Finding::new(Code::EscapesDropped, message)));
            }
        }
        Ok(caution)
    }
}
