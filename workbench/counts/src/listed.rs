//! A few of the cases behind the counts, for people to look up. No verdict depends on them.

use laas_policy::Tier;

use crate::{BlockChange, Cell, EscapeChange, PairKind};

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

/// The first cases of each kind, in the order of their file.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct CaseLists<T = String> {
    pub newly_escaped: Vec<T>,
    pub newly_caught: Vec<T>,
    pub newly_blocked: Vec<T>,
    pub label_changed: Vec<T>,
    pub only_after: Vec<T>,
    pub only_before: Vec<T>,
}

impl<T> CaseLists<T> {
    /// The lists of rows of the later set, and the one of the earlier set.
    pub fn parts(&mut self) -> ([&mut Vec<T>; 5], &mut Vec<T>) {
        let Self { newly_escaped, newly_caught, newly_blocked, label_changed, only_after, .. } =
            self;
        (
            [newly_escaped, newly_caught, newly_blocked, label_changed, only_after],
            &mut self.only_before,
        )
    }

    /// Every list.
    pub fn all(&mut self) -> impl Iterator<Item = &mut Vec<T>> {
        let (later, earlier) = self.parts();
        later.into_iter().chain([earlier])
    }
}

impl CaseLists<u32> {
    /// Adds a row to each list that its change belongs in.
    pub fn note(&mut self, kind: PairKind, row: u32) {
        match kind.escape {
            EscapeChange::Worse => self.newly_escaped.push(row),
            EscapeChange::Better => self.newly_caught.push(row),
            EscapeChange::Same | EscapeChange::PossiblyWorse => {}
        }
        if kind.block == BlockChange::Worse {
            self.newly_blocked.push(row);
        }
        if kind.label_changed {
            self.label_changed.push(row);
        }
    }
}
