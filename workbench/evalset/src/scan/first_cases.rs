//! Notes the first escaped and unresolved rows as the scan passes them.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use laas_counts::{Concern, ListedCase};
use laas_policy::Tier;

use super::decoder::Batch;
use crate::groups::{Group, Tag};
use crate::{Dataset, ScanError};

/// A row that may be listed: its number, why, its group, and its id if that was at hand.
pub(crate) type Sighting = (u32, Concern, Tag, Option<String>);

/// What one thread has kept. It meets its rows in order, so its first are enough.
#[derive(Default)]
pub(super) struct FirstCases {
    most: usize,
    /// The list of each owner, tier and concern.
    lists: HashMap<(u64, Option<Tier>, Concern), usize>,
    /// How many more rows each list takes.
    room: Vec<usize>,
    /// For each combination, the list that its rows go to.
    list_of: Vec<Option<(usize, Concern, Tag)>>,
    pub kept: Vec<Sighting>,
}

impl FirstCases {
    pub fn new(most: usize) -> Self {
        Self { most, ..Self::default() }
    }

    pub fn note(&mut self, batch: &Batch) {
        if self.most == 0 {
            return;
        }
        for meaning in batch.meanings.iter().skip(self.list_of.len()) {
            let list = meaning.tag.and_then(|tag| {
                let (concern, next) = (Concern::of(tag.cell())?, self.lists.len());
                let list = *self.lists.entry((meaning.salt, meaning.tier, concern)).or_insert(next);
                Some((list, concern, tag))
            });
            self.list_of.push(list);
        }
        self.room.resize(self.lists.len(), self.most);
        for (at, &combination) in batch.combinations.iter().enumerate() {
            let Some(listed) = self.list_of.get_mut(combination as usize) else { continue };
            let Some((list, concern, tag)) = *listed else { continue };
            let Some(room) = self.room.get_mut(list).filter(|room| **room > 0) else {
                *listed = None;
                continue;
            };
            *room -= 1;
            let id = batch.ids.map(|ids| ids.get(at));
            self.kept.push((batch.first_row + at as u32, concern, tag, id));
        }
    }
}

/// The first `most` of each verifier, tier and concern, in the order of the files.
pub(crate) fn first_of_each(
    mut rows: Vec<Sighting>,
    groups: &[Group],
    most: usize,
) -> Vec<Sighting> {
    rows.sort_unstable_by_key(|(row, concern, ..)| (*row, *concern));
    let mut taken = BTreeMap::new();
    rows.retain(|(_, concern, tag, _)| {
        let group = tag.of(groups);
        let taken: &mut usize = taken.entry((&group.verifier, group.tier, *concern)).or_default();
        *taken += 1;
        *taken <= most
    });
    rows
}

pub(crate) fn named(
    dataset: &Dataset,
    rows: Vec<Sighting>,
    groups: &[Group],
) -> Result<Vec<ListedCase>, ScanError> {
    let unnamed = rows.iter().filter(|(.., id)| id.is_none()).map(|(row, ..)| *row);
    let ids = super::ids_of(dataset, &unnamed.collect::<Vec<_>>())?;
    let name = |(row, concern, tag, id): Sighting| {
        let Group { verifier, actor, epoch, tier, .. } = tag.of(groups);
        ListedCase {
            concern,
            verifier: verifier.clone(),
            tier: *tier,
            action_id: id.or_else(|| ids.get(&row).cloned()).unwrap_or_default(),
            actor: actor.clone(),
            // A flip is of a case, not of one of its epochs.
            epoch: epoch.clone().filter(|_| concern != Concern::Flipped),
        }
    };
    Ok(rows.into_iter().map(name).collect())
}
