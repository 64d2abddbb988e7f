//! A report's summary for a terminal: wrapped, aligned, and free of anything that it would act on.

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, ContentArrangement, presets};
use laas_engine::text::count;
use textwrap::{Options, WordSplitter};

use crate::document::{Block, CaseList, Cell, Report, Ruling, Table, Tone};
use crate::prose::{literal, plain, printable};

/// Prose and tables are kept to this many columns.
pub const WIDTH: usize = 100;
const LABEL_WIDTH: usize = 24;

impl Report {
    /// The blocks that are marked as its summary, as plain text.
    pub fn text(&self) -> String {
        self.terminal(false)
    }

    /// The same, with each outcome in its verdict's colour if `colour` is set.
    pub fn terminal(&self, colour: bool) -> String {
        let mut text = Text { written: String::new(), colour, ids: self.ids_in_text };
        let sections = self.sections.iter().flat_map(|section| &section.blocks);
        let marked = |block: &&Block| matches!(block, Block::Summary(_));
        self.first_screen.iter().chain(sections).filter(marked).for_each(|block| text.block(block));
        format!("{}\n", text.written.trim_end().replace('\u{a0}', " "))
    }
}

struct Text {
    written: String,
    colour: bool,
    /// How many ids of each list to show.
    ids: usize,
}

impl Text {
    fn block(&mut self, block: &Block) {
        match block {
            Block::Summary(blocks) => self.summary(blocks),
            Block::Decision(ruling) | Block::Result(ruling) => self.ruling(ruling),
            Block::Heading(text) | Block::Line(text) => self.wrap("", 0, text),
            Block::Paragraph(text) => self.wrap("  ", 2, text),
            Block::Items(items) => items.iter().for_each(|item| self.wrap("  - ", 4, &cell(item))),
            Block::Facts(facts) | Block::Tiles(facts) => {
                facts.0.iter().for_each(|(label, value)| self.fact(label, &cell(value)));
            }
            Block::Table(table) => self.table(table),
            Block::Figure(figure) => self.table(&figure.table),
            Block::Verbatim(lines) => lines.iter().for_each(|line| self.verbatim(line)),
            Block::Evidence(id) => self.verbatim(&id.to_string()),
            Block::Cases(list) => self.cases(list),
            Block::Aside(_) | Block::Answers(_) | Block::Statements(_) | Block::SignOff(_) => {}
        }
    }

    fn summary(&mut self, blocks: &[Block]) {
        let is_line = |block: &Block| matches!(block, Block::Heading(_) | Block::Line(_));
        // A blank line comes before each run of lines at the margin.
        for run in blocks.chunk_by(|earlier, later| is_line(earlier) || !is_line(later)) {
            self.gap();
            run.iter().for_each(|block| self.block(block));
        }
    }

    fn ruling(&mut self, ruling: &Ruling) {
        let style = match ruling.tone() {
            _ if !self.colour => Style::new(),
            Tone::Good => AnsiColor::Green.on_default().bold(),
            Tone::Bad => AnsiColor::Red.on_default().bold(),
            Tone::Open => AnsiColor::Yellow.on_default().bold(),
            Tone::Neutral => Style::new().bold(),
        };
        let word = printable(&ruling.word.to_uppercase());
        self.gap();
        self.wrap(&format!("{style}{word}{style:#}  "), 2, &opening_bare(&ruling.subject));
        ruling.reasons.iter().for_each(|reason| self.wrap("  ", 2, reason));
        if !ruling.reasons.is_empty() {
            self.gap();
        }
    }

    fn fact(&mut self, label: &str, value: &str) {
        let label = format!("{} ", plain(label));
        self.wrap(&format!("  {label:LABEL_WIDTH$}"), LABEL_WIDTH + 2, &opening_bare(value));
    }

    fn cases(&mut self, list: &CaseList) {
        let mut ids: Vec<_> = list.cases.iter().take(self.ids).map(|c| literal(&c.id)).collect();
        let more = list.total.saturating_sub(ids.len() as u64);
        ids.extend((more > 0).then(|| format!("and {} more", count(more))));
        self.fact(list.kind, &ids.join(", "));
    }

    fn table(&mut self, table: &Table) {
        let mut grid = comfy_table::Table::new();
        grid.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
        let columns = table.columns.iter().filter(|column| column.axis.is_none());
        grid.set_width(WIDTH as u16).set_header(columns.clone().map(|c| header(&c.name)));
        for row in &table.rows {
            grid.add_row(row.iter().filter(|c| c.picture.is_none()).map(|c| plain(&cell(c))));
        }
        for (drawn, column) in grid.column_iter_mut().zip(columns) {
            drawn.set_padding((2, 0));
            if column.numeric {
                drawn.set_cell_alignment(CellAlignment::Right);
            }
        }
        self.gap();
        self.written.extend([&grid.trim_fmt(), "\n"]);
        table.note.iter().for_each(|note| self.wrap("  ", 2, note));
        self.gap();
    }

    /// Ids are never broken, so that they can be copied.
    fn wrap(&mut self, start: &str, indent: usize, text: &str) {
        let indent = " ".repeat(indent);
        let options = Options::new(WIDTH).initial_indent(start).subsequent_indent(&indent);
        let options = options.break_words(false).word_splitter(WordSplitter::NoHyphenation);
        self.written.extend([&textwrap::fill(&printable(text), options), "\n"]);
    }

    fn verbatim(&mut self, line: &str) {
        self.written.extend([format!("  {}", printable(line)).trim_end(), "\n"]);
    }

    fn gap(&mut self) {
        if !self.written.is_empty() && !self.written.ends_with("\n\n") {
            self.written.push('\n');
        }
    }
}

fn cell(Cell { text, detail, tone, .. }: &Cell) -> String {
    match detail {
        None => text.clone(),
        Some(detail) if tone.is_some() => format!("{text}: {detail}"),
        Some(detail) => format!("{text} ({detail})"),
    }
}

/// A name that opens a heading or a value stands out without its backticks.
fn opening_bare(prose: &str) -> String {
    if prose.starts_with('`') { prose.replacen('`', "", 2) } else { prose.to_owned() }
}

/// Our own headers are in lower case, and a user's column keeps its name.
fn header(name: &str) -> String {
    if name.contains('`') { plain(name) } else { printable(name).to_lowercase() }
}
