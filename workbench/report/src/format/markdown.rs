//! The first screen of a report, as a comment on a pull request.

use itertools::Itertools;

use crate::document::{Block, CaseList, Cell, Report, Ruling, Table, Tone};
use crate::prose::{Piece, capitalized, code, pieces};

/// GitHub refuses a comment of more than 65,536 characters.
const MOST_BYTES: usize = 60_000;
const MOST_ROWS: usize = 20;

impl Report {
    /// The decision and its summary in GitHub's Markdown. A comment often has more readers than
    /// the data has, so case ids are left out unless they are asked for.
    pub fn markdown(&self, with_cases: bool) -> String {
        let mut parts: Vec<_> = self.first_screen.iter().flat_map(parts).collect();
        if let Some(note) = &self.note {
            parts.insert(parts.len().min(1), prose(note));
        }
        parts.extend(
            self.cases.iter().filter(|list| with_cases && !list.cases.is_empty()).map(cases),
        );

        let mut text = String::new();
        for part in parts {
            if text.len() + part.len() > MOST_BYTES {
                return text + "The rest is too long for a comment. The HTML report has it.\n";
            }
            text.extend([&part, "\n\n"]);
        }
        format!("{text}<sub>{} by laas {}</sub>\n", self.kind, env!("CARGO_PKG_VERSION"))
    }
}

/// A block's paragraphs. A comment that is too long ends between two of them.
fn parts(block: &Block) -> Vec<String> {
    let list = |items: &mut dyn Iterator<Item = String>| {
        items.map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")
    };
    vec![match block {
        Block::Summary(blocks) => return blocks.iter().flat_map(parts).collect(),
        Block::Decision(said) | Block::Result(said) => return ruling(said),
        Block::Heading(text) => format!("### {}", prose(text)),
        Block::Line(text) | Block::Paragraph(text) | Block::Aside(text) => prose(text),
        Block::Items(items) => list(&mut items.iter().map(cell)),
        Block::Answers(questions) => list(&mut questions.iter().map(|(question, answers)| {
            format!("**{question}** {}", answers.iter().map(|answer| prose(answer)).join(" "))
        })),
        Block::Facts(facts) | Block::Tiles(facts) => list(
            &mut facts.0.iter().map(|(label, value)| format!("{}: {}", prose(label), cell(value))),
        ),
        Block::Table(shown) => table(shown),
        Block::Figure(figure) => table(&figure.table),
        Block::Verbatim(lines) => list(&mut lines.iter().map(|line| prose(&code(line)))),
        Block::Evidence(id) => code(id),
        Block::Statements(_) | Block::Cases(_) | Block::SignOff(_) => return Vec::new(),
    }]
}

fn ruling(ruling: &Ruling) -> Vec<String> {
    let sign = match ruling.tone() {
        Tone::Good => "✅",
        Tone::Bad => "❌",
        Tone::Open => "⚠️",
        Tone::Neutral => "➖",
    };
    let [word, subject] = [ruling.word.to_uppercase(), capitalized(&ruling.subject)];
    let heading = format!("## {sign} {}: {}", prose(&word), prose(&subject));
    [heading].into_iter().chain(ruling.reasons.iter().map(|reason| prose(reason))).collect()
}

fn table(whole: &Table) -> String {
    let rows = whole.rows.iter().take(MOST_ROWS).cloned().collect();
    let table = Table { rows, ..whole.clone() }.out_of(whole.rows.len());
    let line = |cells: Vec<String>| {
        let kept = cells.iter().zip(&table.columns).filter(|(_, column)| column.axis.is_none());
        // A table is cut into cells before code spans are found.
        format!("| {} |", kept.map(|(cell, _)| cell.replace('|', "\\|")).join(" | "))
    };
    let rule = |numeric| if numeric { "--:" } else { "---" }.to_owned();
    let mut lines = vec![
        line(table.columns.iter().map(|column| prose(&column.name)).collect()),
        line(table.columns.iter().map(|column| rule(column.numeric)).collect()),
    ];
    lines.extend(table.rows.iter().map(|row| line(row.iter().map(cell).collect())));
    lines.extend(table.note.iter().map(|note| format!("\n{}", prose(note))));
    lines.join("\n")
}

fn cell(cell: &Cell) -> String {
    let detail = cell.detail.as_ref().map(|detail| format!(" ({})", prose(detail)));
    prose(&cell.text) + &detail.unwrap_or_default()
}

fn cases(list: &CaseList) -> String {
    let ids: Vec<_> = list.shown().map(|(id, _)| code(id)).collect();
    let whose = list.verifier.as_ref().map(|id| format!("{} at ", code(id))).unwrap_or_default();
    prose(&format!("{whose}{}. {}: {}", list.tier, list.title(), ids.join(", ")))
}

/// Nothing in a code span is live. Outside one, markup is escaped, and a word joiner breaks up
/// what GitHub would turn into a mention, a reference or a link even so.
fn prose(text: &str) -> String {
    let mut written = String::new();
    for piece in pieces(text) {
        match piece {
            Piece::Code(code) => {
                // Two spans that touch would read as one that opens with two backticks.
                written.extend(written.ends_with('`').then_some('\u{2060}'));
                written.extend(["`", &code, "`"]);
            }
            Piece::Words(words) => {
                let words = words.replace("://", ":\u{2060}//").replace("www.", "www\u{2060}.");
                for c in words.chars() {
                    let opens_block =
                        written.is_empty() && ("-=".contains(c) || words.starts_with("+ "));
                    written.extend((opens_block || "\\`*_[]<>&~$#".contains(c)).then_some('\\'));
                    written.push(c);
                    written.extend("@#".contains(c).then_some('\u{2060}'));
                }
            }
        }
    }
    written
}
