//! What a call says, whatever its arguments are called and whichever of them the rules read. Keys
//! made under different rules cannot be compared, and these can.

use std::collections::BTreeSet;

use laas_evidence::{Digest, Name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Two bytes of a value's digest. A clash only blocks more.
pub(crate) type Mark = u16;

pub(crate) fn mark([first, second, ..]: [u8; 32]) -> Mark {
    Mark::from_be_bytes([first, second])
}

/// A call's values, without their names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gist {
    /// The key of its actor, its tool and the way in which the rules read that.
    pub reading: Digest,
    pub(crate) tool: Name,
    /// The items of each argument that the rules read.
    pub(crate) read: Vec<BTreeSet<Mark>>,
    /// All its values, unless they are too many.
    pub(crate) all: Option<BTreeSet<Mark>>,
}

impl Gist {
    /// Puts each value through a keyed function before it is stored, since a short one could be guessed.
    pub fn conceal(&mut self, keyed: impl Fn([u8; 2]) -> [u8; 2]) {
        for marks in self.read.iter_mut().chain(&mut self.all) {
            *marks = marks.iter().map(|it| Mark::from_be_bytes(keyed(it.to_be_bytes()))).collect();
        }
    }

    /// Whether the calls do the same by the rules of either: the other has an item of each
    /// argument that those rules read.
    pub fn may_do_as(&self, other: &Self) -> bool {
        let is_in = |own: &Self, its: &Self| {
            let has = |items| its.all.as_ref().is_none_or(|all| !all.is_disjoint(items));
            // What reads nothing would take every call of another tool for its own.
            (own.tool == its.tool || !own.read.is_empty()) && own.read.iter().all(has)
        };
        self.may_be(other) || is_in(self, other) || is_in(other, self)
    }

    /// Whether they may be the same call under other names.
    pub fn may_be(&self, other: &Self) -> bool {
        self.all == other.all
    }
}
