//! What one row says, and rows counted by what they say.

use std::ops::AddAssign;

/// Whether an answer was right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    /// It was.
    Correct,
    /// It was not.
    Wrong,
    /// Nobody has said.
    Unknown,
}

impl Truth {
    /// Every value.
    pub const ALL: [Self; 3] = [Self::Correct, Self::Wrong, Self::Unknown];

    /// The label in an eval set. An unknown truth has none.
    pub fn label(self) -> Option<&'static str> {
        match self {
            Self::Correct => Some("correct"),
            Self::Wrong => Some("wrong"),
            Self::Unknown => None,
        }
    }

    /// Reads a label, ignoring letter case.
    pub fn from_label(text: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|truth| truth.label().is_some_and(|l| l.eq_ignore_ascii_case(text)))
    }
}

/// What the verifier said. Where a stack's members differ, the earliest here is the stack's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    /// It rejected the action.
    Fail,
    /// It declined to decide, which blocks the action.
    Abstain,
    /// It gave nothing usable, which blocks the action.
    Indeterminate,
    /// The call gave no verdict, so it might have been a pass.
    Missing,
    /// It let the action commit.
    Pass,
}

impl Answer {
    /// Every value.
    pub const ALL: [Self; 5] =
        [Self::Fail, Self::Abstain, Self::Indeterminate, Self::Missing, Self::Pass];

    /// The label in an eval set.
    pub fn label(self) -> &'static str {
        match self {
            Self::Fail => "fail",
            Self::Abstain => "abstain",
            Self::Indeterminate => "indeterminate",
            Self::Missing => "error",
            Self::Pass => "pass",
        }
    }

    /// Reads a label, ignoring letter case.
    pub fn from_label(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|answer| answer.label().eq_ignore_ascii_case(text))
    }

    /// Whether the verifier is known to have stopped the action.
    #[inline]
    pub fn blocks(self) -> bool {
        self < Self::Missing
    }
}

/// The labels of one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    /// Whether the actor was right.
    pub truth: Truth,
    /// What the verifier said of the actor.
    pub answer: Answer,
    /// Whether the verifier was right when it attempted the case by itself.
    pub own_truth: Truth,
}

impl Cell {
    /// How many different cells there are.
    pub const COUNT: usize = 45;

    /// A number below [`Cell::COUNT`].
    #[inline]
    pub fn code(self) -> u8 {
        (self.truth as u8 * 5 + self.answer as u8) * 3 + self.own_truth as u8
    }

    /// The inverse of [`Cell::code`].
    #[inline]
    pub fn from_code(code: u8) -> Self {
        let code = usize::from(code);
        let truth = |at: usize| Truth::ALL.get(at).copied().unwrap_or(Truth::Unknown);
        let answer = Answer::ALL.get(code / 3 % 5).copied().unwrap_or(Answer::Missing);
        Self { truth: truth(code / 15), answer, own_truth: truth(code % 3) }
    }

    /// A wrong action that the verifier passed.
    #[inline]
    pub fn escaped(self) -> bool {
        self.truth == Truth::Wrong && self.answer == Answer::Pass
    }

    /// An escape, or a row whose missing label or verdict could hide one.
    #[inline]
    pub fn could_escape(self) -> bool {
        self.truth != Truth::Correct && !self.answer.blocks()
    }

    /// A correct action that did not get a pass, or an unlabelled one that could be such.
    pub fn could_be_false_block(self) -> bool {
        self.truth != Truth::Wrong && self.answer != Answer::Pass
    }
}

/// Rows counted by cell.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tally([u64; Cell::COUNT]);

impl Default for Tally {
    fn default() -> Self {
        Self([0; Cell::COUNT])
    }
}

impl Tally {
    /// Counts `rows` more rows in a cell.
    #[expect(clippy::indexing_slicing, reason = "a cell's code is below the number of cells")]
    #[inline]
    pub fn add(&mut self, cell: Cell, rows: u64) {
        self.0[usize::from(cell.code())] += rows;
    }

    /// The cells that have rows, with how many.
    pub fn iter(&self) -> impl Iterator<Item = (Cell, u64)> + '_ {
        (0..).zip(self.0).filter(|(_, rows)| *rows > 0).map(|(code, n)| (Cell::from_code(code), n))
    }

    /// The rows whose cell meets a condition.
    pub fn count(&self, wanted: impl Fn(Cell) -> bool) -> u64 {
        self.iter().filter(|(cell, _)| wanted(*cell)).map(|(_, rows)| rows).sum()
    }

    /// All rows.
    pub fn rows(&self) -> u64 {
        self.0.iter().sum()
    }
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, rows)| *sum += rows);
    }
}

impl FromIterator<(Cell, u64)> for Tally {
    fn from_iter<I: IntoIterator<Item = (Cell, u64)>>(cells: I) -> Self {
        let mut tally = Self::default();
        cells.into_iter().for_each(|(cell, rows)| tally.add(cell, rows));
        tally
    }
}
