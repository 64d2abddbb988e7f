//! What an import read and wrote, and what a run asked.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

/// A file that was read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct InputFile {
    /// Its path.
    pub file: String,
    /// The format that it was in.
    pub format: &'static str,
    /// Its rows, without titles, the header and empty rows.
    pub rows: u64,
}

/// What some files hold.
#[derive(Clone, Debug, Serialize)]
pub struct Preview {
    /// The files.
    pub files: Vec<InputFile>,
    /// The markers, notes and other sheets that were not read.
    pub passed_over: Vec<String>,
    /// Their columns, after any mapping.
    pub columns: Vec<ColumnSummary>,
    /// TOML to start a mapping from, or nothing if the set needs no more mapping.
    pub proposal: Option<String>,
}

/// What a column holds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ColumnSummary {
    /// Its name.
    pub name: String,
    /// How many cells have a value.
    pub filled: u64,
    /// How many cells have none.
    pub empty: u64,
    /// How many different values there are, or nothing if there are too many to count.
    pub distinct: Option<usize>,
    /// The commonest values, cut short, and how often each occurs.
    pub values: Vec<(String, u64)>,
}

/// Where every row went. No row is dropped: the four kinds add up to `rows`, and a row that is of
/// several kinds counts as the first of unmatched, unlabelled and unreadable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ImportTotals {
    /// The files that were read.
    pub files: Vec<InputFile>,
    /// The markers, notes and other sheets that were not.
    pub passed_over: Vec<String>,
    /// The rows written: one for each input row and each verifier that has its own columns.
    pub rows: u64,
    /// Rows with a label and the verifier's output.
    pub kept: u64,
    /// Rows that the labels file does not have.
    pub unmatched: u64,
    /// Rows with no ground truth.
    pub unlabelled: u64,
    /// Rows on which the verifier gave nothing.
    pub unreadable: u64,
    /// Rows of the labels file that no result has, where the mapping allows them.
    pub unused_labels: u64,
    /// The columns written.
    pub columns: Vec<String>,
    /// The mapping, as TOML.
    pub mapping: Option<String>,
}

/// What a run did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct RunSummary {
    /// Replies needed: cases times repeats, for each party.
    pub total: u64,
    /// Those that the journal already had.
    pub reused: u64,
    /// The file or variable near a program whose change set the saved replies aside.
    pub changed: Option<String>,
    /// Those asked for now.
    pub asked: u64,
    /// Those that are still errors, or were never reached.
    pub errors: u64,
    /// Those of them that are the verifier's own replies, and are not asked for again.
    pub standing: u64,
    /// The errors by cause.
    pub causes: BTreeMap<String, u64>,
    /// Whether it gave up before asking everything.
    pub stopped_early: bool,
    /// Tokens that the endpoints reported for what was asked now.
    pub prompt_tokens: u64,
    /// The same for their replies.
    pub completion_tokens: u64,
    /// What those tokens cost, in the user's currency.
    pub cost: Option<f64>,
    /// The model that the endpoint named.
    pub model: Option<String>,
    /// The first few replies that gave nothing. In a trial, every reply.
    pub shown: Vec<Exchange>,
    /// The files and environment variables that count as a program.
    pub covered: Vec<String>,
    /// The file that keeps every raw reply.
    pub replies: Option<PathBuf>,
}

/// One case that was put to a party, and what came back.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Exchange {
    /// The case.
    pub action_id: String,
    /// What was sent. Only a trial keeps it.
    pub prompt: Option<String>,
    /// The reply, or the server's error.
    pub reply: Option<String>,
    /// The verdict or answer that was read from it.
    pub read: Option<String>,
    /// The score that was read from it.
    pub score: Option<f64>,
    /// Why nothing was read.
    pub reason: Option<String>,
}
