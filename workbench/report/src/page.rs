//! Plain text for a terminal: wrapped, aligned, and free of anything a terminal would act on.

use std::fmt::Display;

use comfy_table::{CellAlignment, ContentArrangement, Table, presets};
use laas_engine::text::{count, counted, percent, percent_up};
use laas_engine::{Estimate, Notes, Verdict};
use laas_registry::Scope;
use laas_workflow::reporting::Origin;
use textwrap::{Options, WordSplitter};

/// Prose and tables are kept to this many columns.
pub const WIDTH: usize = 100;
/// With more results than this, a table takes the place of a block for each.
pub(crate) const FEW: usize = 3;
const LABEL_WIDTH: usize = 24;
pub(crate) const NONE: &str = "-";

/// Users' text with control characters, direction overrides and what XML forbids spelt out.
pub fn printable(text: &str) -> String {
    let acts = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut shown = String::with_capacity(text.len());
    text.chars()
        .for_each(|c| if acts(c) { shown.extend(c.escape_default()) } else { shown.push(c) });
    shown
}

#[derive(Default)]
pub(crate) struct Page(String);

impl Page {
    /// Ids are never broken, so that they can be copied.
    fn wrap(&mut self, first: &str, rest: &str, text: &str) {
        let options = Options::new(WIDTH).initial_indent(first).subsequent_indent(rest);
        let options = options.break_words(false).word_splitter(WordSplitter::NoHyphenation);
        self.0.push_str(&textwrap::fill(&printable(text), options));
        self.0.push('\n');
    }

    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    pub fn line(&mut self, text: impl Display) {
        self.wrap("", "", &text.to_string());
    }

    pub fn heading(&mut self, outcome: impl Display, subject: impl Display) {
        self.gap();
        self.wrap("", "  ", &format!("{}  {subject}", outcome.to_string().to_uppercase()));
    }

    /// Heads a table of results with the rows that were selected, if only some were.
    pub fn selection(&mut self, origin: Option<&Origin>) {
        if let Some(selected) = origin.map(selected).filter(|selected| !selected.is_empty()) {
            self.line(format!("Only rows{selected}:"));
        }
    }

    pub fn paragraph(&mut self, text: impl Display) {
        self.wrap("  ", "  ", &text.to_string());
    }

    pub fn item(&mut self, text: impl Display) {
        self.wrap("  - ", "    ", &text.to_string());
    }

    /// A line that must stay whole.
    pub fn verbatim(&mut self, text: impl Display) {
        self.0.push_str(&format!("  {}\n", printable(&text.to_string())));
    }

    pub fn field(&mut self, label: &str, value: impl Display) {
        self.wrap(
            &format!("  {label:LABEL_WIDTH$}"),
            &" ".repeat(LABEL_WIDTH + 2),
            &value.to_string(),
        );
    }

    pub fn rate(&mut self, label: &str, estimate: &Estimate, of: &str) {
        let Estimate { events, cases, rate, upper, unresolved, unweighted_upper } = *estimate;
        let (observed, upper) = (rate.map_or(NONE.to_owned(), percent), percent_up(upper));
        let counts = format!("{} of {} {of}", count(events), count(cases));
        let (weighted, plain) = if unweighted_upper.is_some() {
            (" at production weights", "unweighted, ")
        } else {
            ("", "")
        };
        self.field(label, match unresolved {
            0 => format!("{observed}{weighted}, at most {upper} ({plain}{counts})"),
            rows => format!(
                "{observed}{weighted} observed ({plain}{counts}); at most {upper} in the worst case for {}",
                counted(rows, "unresolved row")
            ),
        });
    }

    pub fn notes(&mut self, notes: &Notes) {
        notes.reasons().iter().for_each(|reason| self.paragraph(reason));
        notes.warned().for_each(|(_, note)| self.wrap("  Warning: ", "    ", note));
    }

    /// A header that starts with `>` heads a column of numbers.
    pub fn table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
        table.set_width(WIDTH as u16).set_header(header.map(|name| name.trim_start_matches('>')));
        table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
        for (column, name) in table.column_iter_mut().zip(header) {
            column.set_padding((2, 0));
            if name.starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        self.gap();
        self.0.push_str(&table.trim_fmt());
        self.0.push_str("\n\n");
    }

    /// Ends a page of several results with how they came out.
    pub fn summarize(&mut self, overall: Verdict, verdicts: impl Iterator<Item = Verdict> + Clone) {
        let tally = |wanted| verdicts.clone().filter(|&verdict| verdict == wanted).count();
        if verdicts.clone().count() > 1 {
            let [pass, fail, open] =
                [Verdict::Pass, Verdict::Fail, Verdict::Indeterminate].map(tally);
            self.gap();
            self.line(format!(
                "Overall: {overall} ({pass} pass, {fail} fail, {open} indeterminate)"
            ));
        }
    }

    pub fn finish(self) -> String {
        format!("{}\n", self.0.trim_end())
    }
}

pub(crate) fn named(verifier: &Option<String>) -> &str {
    verifier.as_deref().unwrap_or("the verifier")
}

/// What follows a result's name when only some rows were selected.
pub(crate) fn selected(origin: &Origin) -> String {
    let mut scope = Scope::default();
    let limiting = origin.selection.filters.iter().filter(|(name, _)| *name != Scope::SPLIT);
    limiting.for_each(|(name, value)| _ = scope.limit(name, [value.as_str()]));
    within(&scope)
}

/// The same for a qualification.
pub(crate) fn within(scope: &Scope) -> String {
    if scope.is_unlimited() { String::new() } else { format!(" where {scope}") }
}

pub(crate) fn or_none(value: Option<impl Display>) -> String {
    value.map_or(NONE.to_owned(), |value| value.to_string())
}

pub(crate) fn correlation(phi: Option<f64>) -> String {
    or_none(phi.map(|phi| format!("{phi:.3}")))
}
