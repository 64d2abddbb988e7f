//! Tables and their cells.

use std::fmt::Display;

use laas_engine::Verdict;
use laas_engine::text::count;

/// A picture, as markup in which all text is escaped.
#[derive(Clone, Debug)]
pub(crate) struct Svg {
    pub markup: String,
    pub width: u32,
}

/// Good or bad, which a page shows by a word and a sign as well as by colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Tone {
    Good,
    Bad,
    Open,
    Neutral,
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Good,
            Verdict::Fail => Self::Bad,
            Verdict::Indeterminate => Self::Open,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Cell {
    pub text: String,
    /// A second, smaller line.
    pub detail: Option<String>,
    /// Makes the text a badge.
    pub tone: Option<Tone>,
    pub picture: Option<Svg>,
    /// The page that the text leads to, by its path from this one.
    pub link: Option<String>,
}

impl Cell {
    pub fn badge(tone: impl Into<Tone>, text: impl Display) -> Self {
        Self { tone: Some(tone.into()), ..text.into() }
    }

    pub fn verdict(verdict: Verdict) -> Self {
        Self::badge(verdict, verdict)
    }

    pub fn detailed(text: impl Display, detail: impl Display) -> Self {
        Self::from(text).with_detail(detail)
    }

    pub fn with_detail(self, detail: impl Display) -> Self {
        Self { detail: Some(detail.to_string()).filter(|detail| !detail.is_empty()), ..self }
    }
}

impl<T: Display> From<T> for Cell {
    fn from(text: T) -> Self {
        Self { text: text.to_string(), ..Self::default() }
    }
}

/// A table's row, from anything that can be shown.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { [$($crate::document::Cell::from($cell)),*] };
}
pub(crate) use row;

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: String,
    pub numeric: bool,
    /// The scale of the pictures in this column.
    pub axis: Option<Svg>,
}

/// The first cell of a row names it.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Cell>>,
    /// What the marks in its pictures mean.
    pub key: Option<Svg>,
    pub note: Option<String>,
}

impl Table {
    /// A header that starts with `>` heads a column of numbers.
    pub fn new<const N: usize>(
        header: [&str; N],
        rows: impl IntoIterator<Item = [Cell; N]>,
    ) -> Self {
        let column = |name: &str| Column {
            name: name.trim_start_matches('>').to_owned(),
            numeric: name.starts_with('>'),
            axis: None,
        };
        let rows = rows.into_iter().map(Vec::from).collect();
        Self { columns: header.map(column).into(), rows, key: None, note: None }
    }

    /// Adds to the remark under the table.
    pub fn noting(self, note: impl Display) -> Self {
        let earlier = self.note.map(|note| note + " ").unwrap_or_default();
        Self { note: Some(format!("{earlier}{note}")), ..self }
    }

    /// Says so if the rows are the first of more.
    pub fn out_of(self, total: usize) -> Self {
        match self.rows.len() {
            shown if shown < total => {
                self.noting(format!("These are the first {shown} of {}.", count(total as u64)))
            }
            _ => self,
        }
    }
}
