//! Why a file could not be read as an eval set.

use std::fmt::Display;
use std::path::Path;

use laas_evalset::{Place, ScanError, quoted_list};

/// Why a file could not be read as an eval set.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields are")]
pub enum ImportError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Scan(#[from] ScanError),

    #[error("`{file}` {fault}")]
    #[diagnostic(help("{}", fault.help()))]
    File { file: String, fault: Fault },

    #[error("{origin} is not valid: {cause}")]
    #[diagnostic(help("`laas import FILE` proposes a mapping; docs/importing.md lists its keys"))]
    Mapping { origin: String, cause: String },

    #[error("{} is labelled twice: {first} and {second}", quoted_list([key]))]
    #[diagnostic(help(
        "keep one label for each case, or join on more columns with `--labels-on`. If each row holds one score of a case, use `--pivot NAME=VALUE` in place of `--labels`"
    ))]
    RepeatedLabel { key: String, first: Place, second: Place },

    #[error("the label of {} is joined to a second id on {place}", quoted_list([key]))]
    #[diagnostic(help(
        "repeats of one labelled case would count as new cases; number them with `--column epoch=RUN` \
         in place of a longer id, or map `cluster`"
    ))]
    SharedLabel { key: String, place: Place },

    #[error("{} {how}: {} and {}", quoted_list(ids), places.0, places.1)]
    #[diagnostic(help("a program may have changed them in one file; read and save them as text"))]
    ResavedIds { ids: [String; 2], how: &'static str, places: Box<(Place, Place)> },

    #[error(
        "no result{} matches {} on {first} (unused labels: {count})",
        verifier.as_ref().map(|id| format!(" of {}", quoted_list([id]))).unwrap_or_default(),
        quoted_list([key])
    )]
    #[diagnostic(help(
        "a case with no result could hide an escape; check that both files spell their ids alike, \
         name the columns to join on with `--labels-on`, \
         or add `--allow-unused-labels` if those cases were never meant to run"
    ))]
    UnusedLabels { verifier: Option<String>, count: usize, key: String, first: Place },

    #[error("both `{file}` and its labels file have a column `{column}`")]
    #[diagnostic(help(
        "add `--column ground_truth=labels.{column}` to use the labels file's, or \
         `--column ground_truth=results.{column}` to use the other"
    ))]
    ColumnInBoth { file: String, column: String },

    #[error("cannot write `{file}`: {cause}")]
    Write { file: String, cause: String },
}

impl ImportError {
    pub(crate) fn unwritable(path: &Path, cause: impl Display) -> Self {
        Self::Write { file: path.display().to_string(), cause: cause.to_string() }
    }

    pub(crate) fn unreadable(path: &Path, cause: std::io::Error) -> Self {
        ScanError::Io { file: path.display().to_string(), cause }.into()
    }
}

/// What is wrong with a file's contents. Each message follows the file's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields are")]
pub enum Fault {
    #[error("is empty")]
    Empty,

    #[error("is not {encoding} text, from line {line}")]
    Encoding { encoding: &'static str, line: usize },

    #[error("has a NUL character on line {line}")]
    Nul { line: usize },

    #[error("is not readable as {format}: {cause}")]
    Malformed { format: &'static str, cause: String },

    #[error("is {0}, which cannot be read")]
    Unsupported(&'static str),

    #[error("row {row} does not have the header's {expected} cells: it has {found}")]
    Ragged { row: u64, found: usize, expected: usize },

    #[error("row {row} opens a quotation that is not closed at the end of its cell")]
    Quote { row: u64 },

    #[error("row {row} opens a quotation that runs over lines that are each a whole row")]
    QuotedRows { row: u64 },

    #[error("row {row} repeats the header")]
    RepeatedHeader { row: u64 },

    #[error("row {row} looks like data but is above the header on row {header}")]
    AboveHeader { row: u64, header: u64 },

    #[error("row {row} looks like a total, not a case: it starts {}", quoted_list([text]))]
    Footer { row: u64, text: String },

    #[error("row {row} gives {} more than once", quoted_list([key]))]
    RepeatedKey { row: u64, key: String },

    #[error("has no list of rows under `{key}`; its keys are {}", quoted_list(found))]
    NoRows { key: String, found: Vec<String> },

    #[error("has no sheet `{sheet}`; its sheets are {}", quoted_list(found))]
    NoSheet { sheet: String, found: Vec<String> },

    #[error("has several sheets that could hold the rows: {}", quoted_list(.0))]
    SeveralSheets(Vec<String>),

    #[error("has several lists that could hold the rows: {}", quoted_list(.0))]
    SeveralLists(Vec<String>),

    #[error("holds only some of the rows: {0}")]
    PartOfMore(String),

    #[error("is one of a numbered run of files that lacks number {0}")]
    MissingPart(u64),

    #[error("has {value} as its `{key}`, and another file has {other}")]
    AnotherJudge { key: String, value: String, other: String },

    #[error("tells of {count} failed calls under `{list}` that no row shows")]
    LostCalls { list: String, count: usize },

    #[error("row {row} has a second table's cells beside the first, under no header")]
    TableBeside { row: u64 },

    #[error(
        "has the label `{0}` in its header, so a second table's cells may lie beside the first"
    )]
    LabelInHeader(String),

    #[error("was imported with scores of which the lower are better")]
    LowerIsBetter,

    #[error("holds several files, and labels are read from one")]
    SeveralLabelFiles,

    #[error("is joined, but none of its columns is used")]
    NothingJoined,

    #[error("is a log, in which a row has no label because its grader failed and not by chance")]
    LabelledPartOfLog,

    #[error("is a log with no samples")]
    NoSamples,

    #[error("is a log with no scores")]
    NoScores,

    #[error("is the log of an incomplete run: {0}")]
    Incomplete(String),

    #[error("is over the limit of {limit} {what}")]
    Limit { what: &'static str, limit: u64 },
}

impl Fault {
    pub(crate) fn malformed(format: &'static str, cause: impl Display) -> Self {
        // A parser's message can quote a whole value.
        let cause = cause.to_string().replace(['\n', '\r'], " ").chars().take(300).collect();
        Self::Malformed { format, cause }
    }

    pub(crate) fn in_file(self, file: impl Display) -> ImportError {
        ImportError::File { file: file.to_string(), fault: self }
    }

    pub(crate) fn json(cause: impl Display) -> Self {
        Self::malformed("JSON", cause)
    }

    /// Refuses `size` if it is over `limit`.
    pub(crate) fn check(size: usize, limit: usize, what: &'static str) -> Result<(), Self> {
        if size > limit { Err(Self::Limit { what, limit: limit as u64 }) } else { Ok(()) }
    }

    pub(crate) fn help(&self) -> &'static str {
        match self {
            Self::Nul { .. } => {
                "if it is UTF-16, add `--encoding utf-16le`; if it is not a table, move it out of the set"
            }
            Self::Malformed { format: "JSON", cause } if cause.starts_with("EOF") => {
                "the file may be cut short; write or copy it again"
            }
            Self::Malformed { format: "JSON", .. } => {
                "correct it there; each row is an object, and JSON allows no comments or trailing commas"
            }
            Self::Empty | Self::Malformed { .. } => "write or copy it again",
            Self::Encoding { .. } => {
                "save it as UTF-8, or name its encoding, as in `--encoding windows-1252`"
            }
            Self::Unsupported(_) => "unpack it, or save it as CSV, JSON, xlsx or Parquet",
            Self::Ragged { .. } => {
                "give every row all its cells, quote cells that \
                 hold the separator, and remove notes below the table"
            }
            Self::Quote { .. } | Self::QuotedRows { .. } => {
                "put the whole cell in quotes and double each quote inside it"
            }
            Self::AboveHeader { .. } => "move the header above all the data",
            Self::Footer { .. } => "remove the row",
            Self::RepeatedHeader { .. } => "remove the row, or give the parts as separate files",
            Self::RepeatedKey { .. } => "keep one of the values",
            Self::NoRows { .. } => {
                "name the key that holds the rows with `--rows-key KEY`, or `--rows-key OUTER.INNER`"
            }
            Self::NoSheet { .. } | Self::SeveralSheets(_) => "choose one with `--sheet NAME`",
            Self::SeveralLists(_) => "join them, or choose one with `--rows-key KEY`",
            Self::PartOfMore(_) => "the missing rows could hide escapes; give every page's file",
            Self::MissingPart(_) => {
                "its rows could hide escapes; add it or, if there never was one, put an empty file `_SUCCESS` in the folder"
            }
            Self::AnotherJudge { .. } => {
                "one's rows could hide the other's escapes; judge the files apart or, if they are of one check, add `--column verifier_version=`"
            }
            Self::LostCalls { .. } => {
                "each could hide an escape; give it a row with the verdict `error` or, if these are no failed calls, add `--column error=`"
            }
            Self::TableBeside { .. } | Self::LabelInHeader(_) => {
                "move those rows below the others, or give the columns names"
            }
            Self::LowerIsBetter => {
                "add `--lower-is-better`; if its verifiers' scores run in both directions, use the files that it was made from"
            }
            Self::NothingJoined => {
                "name one, as in `--column ground_truth=labels.NAME`, or `--column NAME=NAME` to slice by it"
            }
            Self::SeveralLabelFiles => "write them as one file",
            Self::LabelledPartOfLog => "leave the filter out, and grade those cases again",
            Self::NoSamples => "run the eval to its end, with samples logged",
            Self::NoScores => "score the run, then import it again",
            Self::Incomplete(_) => "the missing cases could hide escapes; finish or repeat the run",
            Self::Limit { .. } => "leave out what the eval does not need, or split the file",
        }
    }
}
