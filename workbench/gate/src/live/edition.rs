//! Which rules a decision is made by.

/// The rules by which a decision is made. A stored receipt replays by those that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Edition {
    /// Those of state version 1. They are used for nothing but replay.
    First,
    Current,
}
