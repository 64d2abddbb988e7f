//! Which labels each verifier, actor and epoch has a result for.

use std::collections::{BTreeMap, BTreeSet};

/// The labels that were matched, by verifier and then by actor and epoch.
pub(crate) struct Coverage {
    labels: usize,
    matched: BTreeMap<String, BTreeMap<String, BTreeSet<u32>>>,
}

impl Coverage {
    pub fn new(labels: usize) -> Self {
        Self { labels, matched: BTreeMap::new() }
    }

    /// Takes one result: whose it is, with empty text where the set does not say, and its label.
    pub fn note(&mut self, [verifier, repeat]: [&str; 2], label: Option<u32>) {
        match self.matched.get_mut(verifier).and_then(|repeats| repeats.get_mut(repeat)) {
            Some(matched) => matched.extend(label),
            None => {
                let repeats = self.matched.entry(verifier.to_owned()).or_default();
                repeats.insert(repeat.to_owned(), label.into_iter().collect());
            }
        }
    }

    /// Whose results lack the most labels, if the set says, and the positions of those labels.
    ///
    /// Each verifier needs them all. So does each actor or epoch, where they have cases in common.
    /// Where they have none, the cases were shared out among them.
    pub fn worst(self) -> (Option<String>, Vec<usize>) {
        let owners = self.matched.into_iter().flat_map(|(verifier, repeats)| {
            let all: BTreeSet<_> = repeats.values().flatten().copied().collect();
            match repeats.values().map(BTreeSet::len).sum::<usize>() > all.len() {
                true => repeats
                    .into_iter()
                    .map(|(repeat, matched)| (format!("{verifier} {repeat}"), matched))
                    .collect(),
                false => vec![(verifier, all)],
            }
        });
        let (owner, matched) = owners.min_by_key(|(_, matched)| matched.len()).unwrap_or_default();
        let unused = (0..self.labels).filter(|&at| !matched.contains(&(at as u32))).collect();
        (Some(owner.trim().to_owned()).filter(|owner| !owner.is_empty()), unused)
    }
}
