//! What a report says, apart from any format. Its strings are [prose](crate::prose).

mod block;
mod cases;
mod table;

pub(crate) use block::{Block, Content, Facts, Figure, Ruling, blocks};
pub use cases::IDS_SHOWN;
pub(crate) use cases::{Case, CaseList};
use laas_engine::Verdict;
use laas_evidence::EvidenceId;
pub(crate) use table::{Cell, Column, Svg, Table, Tone, row};

/// One result, ready to be written in any format.
#[derive(Clone, Debug)]
pub struct Report {
    /// Such as "Backtest report".
    pub(crate) kind: &'static str,
    /// What it is about, in a few words.
    pub(crate) subject: String,
    pub(crate) verdict: Verdict,
    pub(crate) note: Option<String>,
    /// The evidence that each printed page names.
    pub(crate) evidence: Option<EvidenceId>,
    /// The top of the page, which is also all that the Markdown has.
    pub(crate) first_screen: Vec<Block>,
    pub(crate) sections: Vec<Section>,
    /// The parts of the verdict, as JUnit test cases.
    pub(crate) checks: Vec<Ruling>,
    /// Every list of cases, for the CSV.
    pub(crate) cases: Vec<CaseList>,
    pub(crate) ids_in_text: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub title: String,
    pub blocks: Vec<Block>,
}

impl Report {
    pub(crate) fn new(kind: &'static str, subject: String, verdict: Verdict) -> Self {
        Self {
            kind,
            subject,
            verdict,
            note: None,
            evidence: None,
            first_screen: Vec::new(),
            sections: Vec::new(),
            checks: Vec::new(),
            cases: Vec::new(),
            ids_in_text: IDS_SHOWN,
        }
    }

    /// A report that every format shows whole. Each of its rulings is a check.
    pub(crate) fn short(kind: &'static str, verdict: Verdict, content: impl Content) -> Self {
        let (mut report, blocks) = (Self::new(kind, String::new(), verdict), blocks![content]);
        report.checks = blocks.iter().filter_map(Block::ruling).cloned().collect();
        report.lead(Block::Summary(blocks));
        report
    }

    /// A short report that judges nothing, such as a list.
    pub(crate) fn notice(kind: &'static str, content: impl Content) -> Self {
        Self::short(kind, Verdict::Pass, content)
    }

    /// A verdict and one sentence, with any reasons for it.
    pub fn statement(verdict: Verdict, sentence: &str, reasons: Option<&str>) -> Self {
        Self::short("Result", verdict, Ruling::new(verdict, sentence).because(reasons))
    }

    /// Adds to the first screen.
    pub(crate) fn lead(&mut self, content: impl Content) {
        content.add_to(&mut self.first_screen);
    }

    /// Adds a section, unless it has nothing to say.
    pub(crate) fn section(&mut self, title: &str, content: impl Content) {
        let blocks = blocks![content];
        if !blocks.is_empty() {
            self.sections.push(Section { title: title.to_owned(), blocks });
        }
    }

    /// The ruling that the page opens with.
    pub(crate) fn decision(&self) -> Option<&Ruling> {
        self.first_screen.first()?.ruling()
    }

    /// Its kind, and its subject if it has one.
    pub(crate) fn title(&self) -> String {
        match self.subject.as_str() {
            "" => self.kind.to_owned(),
            subject => format!("{}: {subject}", self.kind),
        }
    }

    /// The verdict that every format shows, and that the exit code follows.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The decision alone, without its reasons.
    #[must_use]
    pub fn headline(&self) -> Self {
        let bare = |ruling: &Ruling| Ruling { reasons: Vec::new(), ..ruling.clone() };
        Self::short(self.kind, self.verdict, self.decision().map(bare))
    }

    /// Puts a line of the user's own under the title.
    #[must_use]
    pub fn with_note(self, note: Option<String>) -> Self {
        Self { note, ..self }
    }

    /// Sets how many ids of each kind the text lists.
    #[must_use]
    pub fn with_ids_in_text(self, ids_in_text: usize) -> Self {
        Self { ids_in_text, ..self }
    }
}
