//! The parts that a report is put together from.

use std::fmt::Display;

use laas_engine::Verdict;
use laas_evidence::EvidenceId;

use super::cases::CaseList;
use super::table::{Cell, Svg, Table, Tone};

#[derive(Clone, Debug)]
pub(crate) enum Block {
    /// Blocks that the terminal shows too. A page shows them in place, like any others.
    Summary(Vec<Block>),
    /// The answer of the whole report, which opens its page.
    Decision(Ruling),
    /// The answer on one result, which heads the blocks about it.
    Result(Ruling),
    Heading(String),
    /// A sentence that belongs to no one result.
    Line(String),
    Paragraph(String),
    /// A remark in smaller type, which the terminal leaves out.
    Aside(String),
    Items(Vec<Cell>),
    /// A reviewer's questions, side by side, each with its answers.
    Answers(Vec<(&'static str, Vec<String>)>),
    /// A few results, side by side.
    Tiles(Facts),
    Facts(Facts),
    /// Labels and a person's paragraphs, where they gave any.
    Statements(Vec<(&'static str, Vec<String>)>),
    Table(Table),
    Figure(Box<Figure>),
    /// Lines to be copied as they are.
    Verbatim(Vec<String>),
    Evidence(EvidenceId),
    Cases(CaseList),
    /// Blank lines for these roles to sign.
    SignOff(&'static [&'static str]),
}

impl Block {
    pub fn summary(content: impl Content) -> Self {
        Self::Summary(blocks![content])
    }

    pub fn line(text: impl Display) -> Self {
        Self::Line(text.to_string())
    }

    pub fn paragraph(text: impl Display) -> Self {
        Self::Paragraph(text.to_string())
    }

    pub fn aside(text: impl Display) -> Self {
        Self::Aside(text.to_string())
    }

    pub fn items(items: impl IntoIterator<Item = impl Into<Cell>>) -> Self {
        Self::Items(items.into_iter().map(Into::into).collect())
    }

    pub fn verbatim(lines: impl IntoIterator<Item = impl Display>) -> Self {
        Self::Verbatim(lines.into_iter().map(|line| line.to_string()).collect())
    }

    /// The ruling that it is, or opens with.
    pub fn ruling(&self) -> Option<&Ruling> {
        match self {
            Self::Decision(ruling) | Self::Result(ruling) => Some(ruling),
            Self::Summary(blocks) => blocks.first()?.ruling(),
            _ => None,
        }
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Summary(blocks) => blocks.is_empty(),
            Self::Items(items) => items.is_empty(),
            Self::Facts(facts) => facts.0.is_empty(),
            Self::Verbatim(lines) => lines.is_empty(),
            _ => false,
        }
    }
}

/// An outcome, what it is about, and why: "PASS  `judge` at CT3".
#[derive(Clone, Debug)]
pub(crate) struct Ruling {
    /// It gives the colour, the sign and the JUnit status. What was not judged has none.
    pub verdict: Option<Verdict>,
    /// The verdict's name, or a more exact one such as "waived".
    pub word: String,
    pub subject: String,
    pub reasons: Vec<String>,
}

impl Ruling {
    pub fn new(verdict: Verdict, subject: impl Display) -> Self {
        Self::worded(verdict, verdict, subject)
    }

    pub fn worded(
        verdict: impl Into<Option<Verdict>>,
        word: impl Display,
        subject: impl Display,
    ) -> Self {
        let (word, subject) = (word.to_string(), subject.to_string());
        Self { verdict: verdict.into(), word, subject, reasons: Vec::new() }
    }

    pub fn because(mut self, reasons: impl IntoIterator<Item = impl Display>) -> Self {
        self.reasons.extend(reasons.into_iter().map(|reason| reason.to_string()));
        self
    }

    pub fn tone(&self) -> Tone {
        self.verdict.map_or(Tone::Neutral, Tone::from)
    }
}

/// Labels and their values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts(pub Vec<(String, Cell)>);

impl Facts {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with(self, label: impl Display, value: impl Into<Cell>) -> Self {
        self.with_any(label, [value])
    }

    /// Adds the label once for each value, and so not at all for `None`.
    pub fn with_any(
        self,
        label: impl Display,
        values: impl IntoIterator<Item = impl Into<Cell>>,
    ) -> Self {
        self.and(values.into_iter().map(|value| (&label, value)).collect())
    }

    pub fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }
}

impl<Label: Display, Value: Into<Cell>> FromIterator<(Label, Value)> for Facts {
    fn from_iter<I: IntoIterator<Item = (Label, Value)>>(facts: I) -> Self {
        Self(facts.into_iter().map(|(label, value)| (label.to_string(), value.into())).collect())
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

/// What can go into a report: a block, what one holds, or any number of either.
pub(crate) trait Content {
    fn add_to(self, blocks: &mut Vec<Block>);
}

/// A list of blocks from any [`Content`], without those that are empty.
macro_rules! blocks {
    ($($content:expr),* $(,)?) => {{
        let mut blocks = Vec::new();
        $($crate::document::Content::add_to($content, &mut blocks);)*
        blocks
    }};
}
pub(crate) use blocks;

impl Content for Block {
    fn add_to(self, blocks: &mut Vec<Block>) {
        blocks.extend(Some(self).filter(|block| !block.is_empty()));
    }
}

impl<I: IntoIterator<Item: Content>> Content for I {
    fn add_to(self, blocks: &mut Vec<Block>) {
        self.into_iter().for_each(|content| content.add_to(blocks));
    }
}

/// Each of these goes in as the block that holds it.
macro_rules! held_by {
    ($($content:ty => $block:path),*) => {$(
        impl Content for $content {
            fn add_to(self, blocks: &mut Vec<Block>) {
                $block(self.into()).add_to(blocks);
            }
        }
    )*};
}

held_by!(
    Ruling => Block::Result,
    Facts => Block::Facts,
    Table => Block::Table,
    Figure => Block::Figure,
    CaseList => Block::Cases
);
