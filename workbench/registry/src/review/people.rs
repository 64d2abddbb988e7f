//! Who is behind a key, as far as the log shows.

use laas_counts::canonical::folded;
use laas_evidence::{PublicKey, Role};

use crate::Ledger;

/// Whether two names differ only in case, spacing or punctuation.
pub(super) fn same_name(one: &str, other: &str) -> bool {
    let letters = |name| folded(name).replace(|c: char| !c.is_alphanumeric(), "");
    letters(one) == letters(other)
}

impl Ledger {
    /// The name that a key was added under.
    pub fn holder(&self, key: PublicKey) -> &str {
        self.keys.get(&key).map_or("", |state| &state.key.name)
    }

    /// Whether a key may sign in a role now.
    pub fn has_role(&self, key: PublicKey, role: Role) -> bool {
        self.keys.get(&key).is_some_and(|state| !state.revoked && state.key.roles.contains(&role))
    }

    pub(super) fn is_compromised(&self, key: PublicKey) -> bool {
        self.keys.get(&key).is_some_and(|state| state.compromised)
    }

    /// The validator who added a key.
    pub(super) fn sponsor(&self, key: PublicKey) -> Option<PublicKey> {
        self.keys.get(&key).map(|state| state.added_by)
    }

    /// A key, and those that it succeeds: a successor was added by a key that it then revoked.
    fn line_of(&self, key: PublicKey) -> impl Iterator<Item = PublicKey> {
        std::iter::successors(Some(key), |&successor| {
            let earlier = self.keys.get(&self.sponsor(successor)?)?;
            earlier.revoked_by.contains(&successor).then_some(earlier.key.key)
        })
    }

    /// Whether two keys, or any that they succeed, have one holder's name.
    pub(super) fn is_one_person(&self, one: PublicKey, other: PublicKey) -> bool {
        self.line_of(one).any(|ours| {
            self.line_of(other).any(|theirs| same_name(self.holder(ours), self.holder(theirs)))
        })
    }
}
