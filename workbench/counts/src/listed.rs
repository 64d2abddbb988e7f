//! A few of the cases behind the counts, for people to look up. No verdict depends on them.

use laas_policy::Tier;

use crate::Cell;

/// Why a case is worth looking up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Concern {
    /// It was wrong, and passed.
    Escaped,
    /// A missing label or verdict could hide an escape.
    Unresolved,
    /// Its verdict changed between epochs.
    Flipped,
}

impl Concern {
    /// What one row shows by itself.
    pub fn of(cell: Cell) -> Option<Self> {
        cell.could_escape().then_some(if cell.escaped() { Self::Escaped } else { Self::Unresolved })
    }
}

/// One of the first cases of its concern, verifier and tier.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the other fields are an eval set's columns")]
pub struct ListedCase {
    /// Why it is listed.
    pub concern: Concern,
    pub verifier: Option<String>,
    pub tier: Option<Tier>,
    pub action_id: String,
    pub actor: Option<String>,
    pub epoch: Option<String>,
}
