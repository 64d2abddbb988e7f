//! What a report says, apart from any format.
//!
//! Every string here is prose: plain text in which `backticks` mark a name or a command. No string
//! is ever markup, so a report cannot forget to escape one. Wrap users' names in [`code`].

use std::fmt::Display;

use laas_engine::Verdict;
use laas_engine::text::count;
use laas_evidence::EvidenceId;
use laas_policy::Tier;

use crate::plot::Svg;
use crate::printable;

/// No real name is longer, and one that is must not swell the report.
const LONGEST_NAME: usize = 300;
/// Of each list of cases, a page shows this many. The CSV has the rest.
pub const IDS_SHOWN: usize = 20;

/// One result, ready to be written in any format.
#[derive(Clone, Debug)]
pub struct Report {
    /// Such as "Backtest report".
    pub(crate) kind: &'static str,
    /// What it is about, in a few words.
    pub(crate) subject: String,
    pub(crate) verdict: Verdict,
    /// The word for the verdict. A case has its own, so that a waiver is called one.
    pub(crate) outcome: String,
    /// The decision, in one sentence.
    pub(crate) decision: String,
    pub(crate) reasons: Vec<String>,
    pub(crate) note: Option<String>,
    /// The evidence that each printed page names.
    pub(crate) evidence: Option<EvidenceId>,
    /// The rest of the first screen, which is also all that the Markdown has.
    pub(crate) summary: Vec<Block>,
    pub(crate) sections: Vec<Section>,
    /// The parts of the verdict, as JUnit test cases.
    pub(crate) checks: Vec<Check>,
    /// Every list of cases, for the CSV.
    pub(crate) cases: Vec<CaseList>,
}

impl Report {
    pub(crate) fn new(
        kind: &'static str,
        subject: String,
        verdict: Verdict,
        decision: String,
    ) -> Self {
        Self {
            kind,
            subject,
            verdict,
            outcome: verdict.to_string(),
            decision,
            reasons: Vec::new(),
            note: None,
            evidence: None,
            summary: Vec::new(),
            sections: Vec::new(),
            checks: Vec::new(),
            cases: Vec::new(),
        }
    }

    /// Adds a section, unless it has nothing to say.
    pub(crate) fn section(&mut self, title: &str, blocks: impl IntoIterator<Item = Block>) {
        let blocks: Vec<_> = blocks.into_iter().collect();
        if !blocks.is_empty() {
            self.sections.push(Section { title: title.to_owned(), blocks });
        }
    }

    /// The verdict that every format shows, and that the exit code follows.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The verdict and the decision, for a terminal.
    pub fn headline(&self) -> String {
        let mut page = crate::page::Page::default();
        page.heading(&self.outcome, plain(&self.decision));
        page.finish()
    }

    /// Puts a line of the user's own under the title.
    #[must_use]
    pub fn with_note(self, note: Option<String>) -> Self {
        Self { note, ..self }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub title: String,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug)]
pub(crate) struct Check {
    pub name: String,
    pub verdict: Verdict,
    pub reasons: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Block {
    Heading(String),
    Paragraph(String),
    /// A remark in smaller type.
    Aside(String),
    Items(Vec<String>),
    /// A reviewer's questions, side by side, each with its answers.
    Answers(Vec<(&'static str, Vec<String>)>),
    /// A few results, side by side.
    Tiles(Vec<(String, Cell)>),
    /// Labels and their values.
    Facts(Vec<(String, Cell)>),
    /// Labels and a person's paragraphs, where they gave any.
    Statements(Vec<(&'static str, Vec<String>)>),
    Table(Table),
    /// Two narrow tables, side by side where there is room.
    Pair(Box<[Table; 2]>),
    Figure(Box<Figure>),
    /// Lines to be copied as they are.
    Verbatim(Vec<String>),
    Cases(CaseList),
    /// Blank lines for these roles to sign.
    SignOff(&'static [&'static str]),
}

impl Block {
    pub fn paragraph(text: impl Into<String>) -> Self {
        Self::Paragraph(text.into())
    }

    pub fn aside(text: impl Into<String>) -> Self {
        Self::Aside(text.into())
    }

    pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Cell)>) -> Self {
        Self::Facts(facts.into_iter().map(|(label, value)| (label.to_owned(), value)).collect())
    }
}

/// A picture, with the same facts as a table beside it.
#[derive(Clone, Debug)]
pub(crate) struct Figure {
    pub title: Option<String>,
    /// How to read it.
    pub caption: String,
    pub picture: Svg,
    pub table: Table,
}

impl From<Figure> for Block {
    fn from(figure: Figure) -> Self {
        Self::Figure(Box::new(figure))
    }
}

/// Good or bad, which a page shows by a word and a sign as well as by colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl From<Table> for Block {
    fn from(table: Table) -> Self {
        Self::Table(table)
    }
}

/// The first cases of one kind. A report holds their ids and nothing of their content.
#[derive(Clone, Debug)]
pub(crate) struct CaseList {
    /// Such as "Newly escaped".
    pub kind: &'static str,
    pub verifier: Option<String>,
    pub tier: Tier,
    /// How many there are, listed or not.
    pub total: u64,
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Case {
    pub id: String,
    pub actor: Option<String>,
    pub epoch: Option<String>,
}

impl CaseList {
    /// The ids that a page has room for, with what tells rows of one id apart.
    pub fn shown(&self) -> impl Iterator<Item = (String, String)> {
        let first_actor = self.cases.first().map(|case| &case.actor);
        let pooled = self.cases.iter().any(|case| Some(&case.actor) != first_actor);
        self.cases.iter().take(IDS_SHOWN).map(move |case| {
            let actor = case.actor.clone().filter(|_| pooled);
            let epoch = case.epoch.as_ref().map(|epoch| format!("epoch {epoch}"));
            let which: Vec<_> = actor.into_iter().chain(epoch).collect();
            (name(&case.id), name(&which.join(", ")))
        })
    }

    pub fn title(&self) -> String {
        match self.cases.len().min(IDS_SHOWN) as u64 {
            0 => format!("{}: {}, not listed", self.kind, count(self.total)),
            shown if shown < self.total => {
                format!("{}: the first {shown} of {}", self.kind, count(self.total))
            }
            _ => format!("{}: {}", self.kind, count(self.total)),
        }
    }
}

fn name(text: &str) -> String {
    match text.char_indices().nth(LONGEST_NAME).and_then(|(end, _)| text.get(..end)) {
        Some(start) => printable(start) + "…",
        None => printable(text),
    }
}

/// A user's name for something, as it goes into prose. A backtick of its own would end it early,
/// so that becomes the accent that looks the same.
pub(crate) fn code(text: impl Display) -> String {
    format!("`{}`", text.to_string().replace('`', "\u{2cb}"))
}

/// A stretch of prose, with control characters spelt out.
pub(crate) enum Piece {
    Words(String),
    Code(String),
}

pub(crate) fn pieces(prose: &str) -> Vec<Piece> {
    if prose.matches('`').count() % 2 == 1 {
        return vec![Piece::Words(printable(prose))];
    }
    let parts = prose.split('`').enumerate().filter(|(_, part)| !part.is_empty());
    let piece = |(at, part): (usize, &str)| match at % 2 {
        0 => Piece::Words(printable(part)),
        _ => Piece::Code(name(part)),
    };
    parts.map(piece).collect()
}

/// Prose without its marks.
pub(crate) fn plain(prose: &str) -> String {
    pieces(prose).into_iter().map(|(Piece::Words(text) | Piece::Code(text))| text).collect()
}
