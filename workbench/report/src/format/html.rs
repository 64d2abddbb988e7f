//! One file, with no script and nothing to fetch. The templates escape every string.

use askama::Template;
use askama::filters::HtmlSafe;

use crate::document::{Block, Cell, Column, Report, Table};
use crate::prose::{Piece, capitalized, pieces, plain, printable};

/// On a phone, a table with more columns than this becomes a list of cards. So does one that has
/// this many of words, which need more room than numbers.
const NARROW_COLUMNS: usize = 4;
/// A picture wider than this has its table under it, not beside it.
const HALF_PAGE: u32 = 480;

#[derive(Template)]
#[template(path = "report.html", whitespace = "minimize")]
struct Document<'a> {
    report: &'a Report,
    framed: bool,
}

#[derive(Template)]
#[template(path = "block.html", whitespace = "suppress")]
struct BlockView<'a> {
    block: &'a Block,
}

#[derive(Template)]
#[template(path = "table.html", whitespace = "suppress")]
struct TableView<'a> {
    table: &'a Table,
}

#[derive(Template)]
#[template(path = "cell.html", whitespace = "suppress")]
struct CellView<'a> {
    cell: &'a Cell,
}

#[derive(Template)]
#[template(path = "prose.html", whitespace = "suppress")]
struct Prose {
    pieces: Vec<Piece>,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<iframe title="{{ title }}" sandbox style="width: 100%; height: 44rem; border: 1px solid #d5dae1; resize: vertical" srcdoc="{{ page }}"></iframe>"#
)]
struct Frame {
    title: String,
    page: String,
}

impl HtmlSafe for BlockView<'_> {}
impl HtmlSafe for TableView<'_> {}
impl HtmlSafe for CellView<'_> {}
impl HtmlSafe for Prose {}

fn prose(text: &str) -> Prose {
    Prose { pieces: pieces(text) }
}

impl Block {
    fn html(&self) -> BlockView<'_> {
        BlockView { block: self }
    }
}

impl Table {
    fn html(&self) -> TableView<'_> {
        TableView { table: self }
    }

    fn class(&self) -> &'static str {
        let words = self.columns.iter().filter(|column| !column.numeric).count();
        match self.key {
            Some(_) => "cards plotted",
            None if self.columns.len() > NARROW_COLUMNS || words == NARROW_COLUMNS => "cards",
            None => "plain",
        }
    }
}

impl Column {
    fn class(&self) -> &'static str {
        match self.axis {
            Some(_) => "strip",
            None if self.numeric => "number",
            None => "words",
        }
    }
}

impl Cell {
    fn html(&self) -> CellView<'_> {
        CellView { cell: self }
    }
}

impl Report {
    /// The whole report as a page.
    pub fn html(&self) -> String {
        format!("{}\n", Document { report: self, framed: false })
    }

    /// The same page in a frame, so that it can sit in another, such as a notebook, without either
    /// restyling the other.
    pub fn html_frame(&self) -> String {
        let page = Document { report: self, framed: true }.to_string();
        Frame { title: plain(&self.title()), page }.to_string()
    }
}
