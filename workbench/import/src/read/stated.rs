//! What a file says of its rows, besides holding them.

/// Where a harness's log keeps what its user's own code noted.
pub(crate) const NOTED: &str = "metadata";

/// The name of a list or a sheet of failed calls, and the id of each where that is known.
pub(crate) type LostCalls = (String, Vec<Option<String>>);

#[derive(Default)]
pub(crate) struct Stated {
    /// A workbook's sheets that were not read.
    pub other_sheets: Vec<String>,
    /// Whether it is a harness's log, whose reader empties the cells that it cannot believe.
    pub is_log: bool,
    /// Whether `laas run` wrote it.
    pub is_run: bool,
    /// The columns of periods and durations, which pandas stores as bare counts: March 2027 is 686.
    pub pandas_period_columns: Vec<String>,
    /// How many rows there are in all.
    pub rows: Option<u64>,
    /// How many pages of them.
    pub pages: Option<u64>,
    /// Which of them this is.
    pub page: Option<u64>,
    /// How many rows come before its own.
    pub offset: Option<u64>,
    /// The key that leads to an earlier page.
    pub goes_back: Option<String>,
    /// The key that leads to a next page.
    pub goes_on: Option<String>,
    /// Whether it says outright that there is none.
    pub is_last: bool,
    /// The status of a run that did not finish.
    pub status: Option<String>,
    /// Each key that names the verifier or its version, with its value.
    pub judge: Vec<(String, String)>,
    /// The settings of each of a log's scores. Those that a mapping reads are of its judge.
    pub graders: Vec<(String, String)>,
    /// Each key that is named like a column which groups rows, with its value.
    pub columns: Vec<(String, String)>,
    /// The key that counts the most failed calls, with that count.
    pub failures: Option<(u64, String)>,
    pub lost: Vec<LostCalls>,
}
