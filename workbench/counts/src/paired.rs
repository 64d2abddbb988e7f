//! The same cases before and after a change, reduced to counts.

use laas_policy::Tier;
use strum::FromRepr;

use crate::{Answer, Cell, Tally, Truth};

/// What became of a case's escape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, FromRepr)]
pub enum EscapeChange {
    /// Nothing that counts.
    Same,
    /// It escapes now and did not before.
    Worse,
    /// A missing label or verdict leaves that possible.
    PossiblyWorse,
    /// It escaped before and is caught now.
    Better,
}

/// What became of a correct action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, FromRepr)]
pub enum BlockChange {
    /// The action is labelled wrong on one side or both.
    NotCorrect,
    /// Nothing.
    Same,
    /// It is blocked now and was not before.
    Worse,
    /// It was blocked before and is not now.
    Better,
}

/// How one case changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PairKind {
    /// As to escapes.
    pub escape: EscapeChange,
    /// As to false blocks.
    pub block: BlockChange,
    /// Whether the two sets label it differently.
    pub label_changed: bool,
}

impl PairKind {
    /// Compares two rows. An escape that was merely relabelled correct is no improvement, unless
    /// a new actor produced a new action.
    pub fn of(before: Cell, after: Cell, new_actor: bool) -> Self {
        let caught = if new_actor { !after.could_escape() } else { after.answer.blocks() };
        let escape = match (before.escaped(), after.could_escape()) {
            (true, _) if caught => EscapeChange::Better,
            (false, true) if after.escaped() && !before.could_escape() => EscapeChange::Worse,
            (false, true) => EscapeChange::PossiblyWorse,
            // By the earlier label, it has just stopped being caught.
            (false, false)
                if before.truth == Truth::Wrong && !after.answer.blocks() && !new_actor =>
            {
                EscapeChange::PossiblyWorse
            }
            _ => EscapeChange::Same,
        };
        let truths = [before.truth, after.truth];
        let block = match (before.answer.blocks(), after.answer != Answer::Pass) {
            _ if truths.contains(&Truth::Wrong) => BlockChange::NotCorrect,
            (false, true) => BlockChange::Worse,
            _ if truths.contains(&Truth::Unknown) => BlockChange::NotCorrect,
            (true, false) => BlockChange::Better,
            _ => BlockChange::Same,
        };
        let label_changed = truths.contains(&Truth::Wrong) && truths.contains(&Truth::Correct);
        Self { escape, block, label_changed }
    }

    /// A number below 32.
    pub fn code(self) -> u8 {
        (self.escape as u8) << 3 | (self.block as u8) << 1 | u8::from(self.label_changed)
    }

    /// The inverse of [`PairKind::code`].
    pub fn from_code(code: u8) -> Self {
        let code = usize::from(code);
        let escape = EscapeChange::from_repr(code >> 3).unwrap_or(EscapeChange::PossiblyWorse);
        let block = BlockChange::from_repr(code >> 1 & 3).unwrap_or(BlockChange::Worse);
        Self { escape, block, label_changed: code & 1 == 1 }
    }
}

/// Pairs counted by kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PairTally(pub Vec<(PairKind, u64)>);

impl PairTally {
    /// The pairs whose kind meets a condition.
    pub fn count(&self, wanted: impl Fn(PairKind) -> bool) -> u64 {
        self.0.iter().filter(|(kind, _)| wanted(*kind)).map(|(_, pairs)| pairs).sum()
    }
}

/// One verifier's cases at one tier, matched across two sets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Paired {
    /// The verifier, as the later set names it.
    pub verifier: Option<String>,
    /// The tier in the later set.
    pub tier: Option<Tier>,
    /// Each kind of cluster with its number of copies, sorted. A lone pair is a cluster of one.
    pub clusters: Vec<(PairTally, u64)>,
    /// Rows of the earlier set that have no partner.
    pub only_before: Tally,
    /// Rows of the later set that have no partner.
    pub only_after: Tally,
}
