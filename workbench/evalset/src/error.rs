//! What can be wrong with an eval set.

use std::fmt;

/// How much of a value, and how many values, a message repeats.
const SHOWN_CHARS: usize = 80;
const SHOWN_VALUES: usize = 20;

/// A row of a file, counted from 1.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("`{file}` row {row}")]
pub struct Place {
    /// The file.
    pub file: String,
    /// The row.
    pub row: u64,
}

/// Users' values in backticks, cut to a length that a message can carry.
pub fn quoted_list(values: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut values = values.into_iter();
    let shown = values.by_ref().take(SHOWN_VALUES).map(|value| quoted(value.as_ref()));
    let shown = shown.collect::<Vec<_>>().join(", ");
    match values.count() {
        0 if shown.is_empty() => "none".to_owned(),
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

fn quoted(value: &str) -> String {
    let shown: String = value.chars().take(SHOWN_CHARS).collect();
    format!("`{shown}{}`", if shown.len() < value.len() { "…" } else { "" })
}

/// Which of two values is the good one is for the user to say: `true` can mean "is fraud".
fn mapping_advice(column: &str, seen: &[String]) -> String {
    let (good, bad) =
        if column == crate::column::VERDICT { ("pass", "fail") } else { ("correct", "wrong") };
    let flags =
        |a: &str, b: &str| format!("`--value {column}:{good}={a} --value {column}:{bad}={b}`");
    let is_word = |value: &String| {
        value.len() <= SHOWN_CHARS
            && value.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
    };
    let advice = match seen {
        [low, high] if seen.iter().all(is_word) => {
            format!("if `{high}` means {good}, add {}; if not, swap the values", flags(high, low))
        }
        _ => format!("correct them, or map them with {}", flags("A,B", "C")),
    };
    format!(
        "the values that are not labels are {}: {advice}. For a value that stands for none, add \
         `--missing VALUE`",
        quoted_list(seen)
    )
}

/// Why an eval set gave no counts.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields are")]
pub enum ScanError {
    #[error("cannot read `{file}`: {cause}")]
    Io { file: String, cause: std::io::Error },

    #[error("`{file}` is not a readable Parquet file: {cause}")]
    #[diagnostic(help("write or copy it again"))]
    Corrupt { file: String, cause: String },

    #[error("`{file}` changed while it was being read")]
    #[diagnostic(help("wait until nothing is writing to it"))]
    Changed { file: String },

    #[error("`{folder}` holds no eval files")]
    EmptyFolder { folder: String },

    #[error("`{folder}` is {kind}, whose files can hold deleted rows")]
    #[diagnostic(help("export its current rows to another folder, as plain Parquet"))]
    ManagedTable { folder: String, kind: &'static str },

    #[error("`{marker}` is left by a write that did not finish")]
    #[diagnostic(help("the missing rows could hide escapes; write the set again"))]
    UnfinishedWrite { marker: String },

    #[error("`{file}` is missing, though the folder's writer lists it")]
    #[diagnostic(help("the missing rows could hide escapes; copy the whole folder again"))]
    ListedFileMissing { file: String },

    #[error("`{file}` is one of {total} files, of which the set has {found}")]
    #[diagnostic(help("the missing rows could hide escapes; add the other files"))]
    MissingShards { file: String, found: usize, total: usize },

    #[error("`{file}` has no column `{column}`; its columns are {}", quoted_list(found))]
    #[diagnostic(help(
        "name its source with `--column NAME=SOURCE`; `laas import FILE` proposes a mapping"
    ))]
    MissingColumn { file: String, column: String, found: Vec<String> },

    #[error("`{file}` has more than one column named `{column}`")]
    #[diagnostic(help("names ignore letter case and spaces; remove or rename one"))]
    AmbiguousColumn { file: String, column: String },

    #[error("the set with `{file}` has a column `{found}` but no column `{column}`")]
    #[diagnostic(help(
        "ignoring it could overstate the evidence: add `--column {column}={found}` to use it, or \
         `--column {column}=` to leave it out. For a count table, rename it in a view"
    ))]
    LookalikeColumn { file: String, found: String, column: &'static str },

    #[error("`{has}` has a column `{column}` and `{lacks}` does not")]
    #[diagnostic(help("files that are counted or compared together need the same columns"))]
    UnevenColumns { column: String, has: String, lacks: String },

    #[error("column `{column}` of `{file}` cannot be used: {cause}")]
    #[diagnostic(help("{fix}"))]
    UnusableColumn { file: String, column: String, cause: String, fix: &'static str },

    #[error("{place}, column `{column}`: {} is not {expected}", quoted(value))]
    #[diagnostic(help("{fix}"))]
    Value { place: Place, column: String, value: String, expected: &'static str, fix: &'static str },

    #[error("{place}, column `{column}`: {} is not {expected}", quoted(value))]
    #[diagnostic(help("{}", mapping_advice(column, seen)))]
    UnknownLabel {
        place: Place,
        column: String,
        value: String,
        expected: &'static str,
        seen: Vec<String>,
    },

    #[error("{place}, column `{column}`: the value is missing")]
    #[diagnostic(help("fill it in: without it the row cannot be counted safely"))]
    MissingValue { place: Place, column: String },

    #[error("action_id {} is repeated: {first} and {second}", quoted(id))]
    #[diagnostic(help(
        "a case counts once for each verifier and actor; remove the copy, or number deliberate \
         repeats in an `epoch` column. If each row holds one score of a case, add `--pivot NAME=VALUE`"
    ))]
    RepeatedId { id: String, first: Place, second: Place },

    #[error("action_id {} has one {what} on {first} and another on {second}", quoted(id))]
    #[diagnostic(help("rows about one case must agree; give different cases different ids"))]
    Disagreement { id: String, what: &'static str, first: Place, second: Place },

    #[error("no row has {} in column `{column}`; it holds {}", quoted(value), quoted_list(found))]
    NoMatch { column: String, value: String, found: Vec<String> },

    #[error(
        "column `{column}` also has {}, which differs from the selected value only in case or spelling",
        quoted(other)
    )]
    #[diagnostic(help("leaving those rows out could hide escapes; spell the value one way"))]
    TwoSpellings { column: String, other: String },

    #[error("the path selects rows by `{column}`, which can give any result")]
    #[diagnostic(help("give the folder that holds all the `{column}=` folders"))]
    InsideOutcomeFolder { column: String },

    #[error("the set has several epochs, but no `action_id` is in two of them")]
    #[diagnostic(help(
        "repeats would count as new cases; take `action_id` from the column that names the case. If \
         the rows are not repeats, add `--column epoch=`"
    ))]
    EpochsShareNoId,

    #[error("`{column}=*` would leave out {place}, a wrong action that was not blocked")]
    #[diagnostic(help(
        "that could hide an escape; fill in the value, or select by another column"
    ))]
    EscapeLeftOut { place: Place, column: String },

    #[error("the filter on `{column}` leaves out {rows} rows, which are {alike}")]
    #[diagnostic(help("{fix}"))]
    SelectedByOutcome { column: String, rows: u64, alike: String, fix: &'static str },

    #[error(
        "{place}: column `{column}` holds `{value:.40}`, and may show that a call failed, yet the row counts as its answer"
    )]
    MayHaveFailed {
        place: Place,
        column: String,
        value: String,
        #[help]
        fix: String,
    },

    #[error("the set pools the versions {} of one verifier, in `{column}`", quoted_list(versions))]
    #[diagnostic(help(
        "one version's good rows could hide another's escapes; choose with `--where {column}=V`, \
         or add `--column verifier_version=` if they are one verifier"
    ))]
    SeveralVersions { column: String, versions: [String; 2] },

    #[error("a stack is 2 to {0} different verifiers")]
    StackSize(usize),

    #[error("{fault}")]
    #[diagnostic(help("see docs/count-tables.md"))]
    CountRequest { fault: String },

    #[error("`{table}` has columns that the query does not read: {columns}")]
    #[diagnostic(help(
        "if one shows failed calls, give those rows the verdict `error` in a view; if one shows repeats, make \
         it the `cluster`. Name those that show neither in `--ignore` of `laas sql`, and an eval set's own in `--columns`"
    ))]
    UnreadColumns { table: String, columns: String },

    #[error("`{file}` is not a whole count table: {fault}")]
    #[diagnostic(help("run the query from `laas sql` as it is, and save all of one run's result"))]
    UnsoundCounts { file: String, fault: String },

    #[error(
        "`{table}` has {fault} ({count}){}",
        example.as_ref().map(|value| format!(", such as {}", quoted(value))).unwrap_or_default()
    )]
    #[diagnostic(help("correct the table or make a view of it, and run the query again"))]
    CheckFailed { table: String, fault: &'static str, count: u64, example: Option<String> },

    #[error("`{table}` has a column `{column}` that this job needs and the query did not count")]
    #[diagnostic(help("list it in `--columns` of `laas sql`; to slice by it, in `--by` too"))]
    NotCounted { table: String, column: String },

    #[error(
        "the count table's clusters are of other rows than those selected; its selection is {}",
        quoted_list(made_with)
    )]
    #[diagnostic(help("give `laas sql` the same `--actor` and `--where` as this job"))]
    OtherSelection { made_with: Vec<String> },

    #[error("{job} needs the rows themselves, and this is a count table")]
    #[diagnostic(help("count tables serve `backtest`, `independence` and `qualify`"))]
    NeedsRows { job: &'static str },

    #[error("cannot keep temporary data in `{folder}`: {cause}")]
    #[diagnostic(help("point TMPDIR at a disk with room, or raise LAAS_MEMORY_MB"))]
    Spill { folder: String, cause: std::io::Error },

    #[error("cannot reserve memory: {0}")]
    #[diagnostic(help("lower LAAS_MEMORY_MB"))]
    Memory(std::io::Error),

    #[error("LAAS_MEMORY_MB is {}, which is not a whole number from {least} up", quoted(value))]
    Budget { value: String, least: usize },

    #[error("the set has more than {limit} {what}")]
    #[diagnostic(help("slice by a column with fewer values, or split the set"))]
    Limit { what: &'static str, limit: u64 },
}

impl ScanError {
    /// A column whose type has no reading as text or as a number.
    pub fn column_type(file: &str, column: &str, cause: impl fmt::Display) -> Self {
        let (file, column) = (file.to_owned(), column.to_owned());
        let cause = cause.to_string().replace("Cast error: ", "");
        Self::UnusableColumn { file, column, cause, fix: "store it as text or whole numbers" }
    }
}
