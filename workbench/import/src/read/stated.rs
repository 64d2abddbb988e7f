//! What a file says of its rows, besides holding them.

/// The name of a list or a sheet of failed calls, and the id of each where that is known.
pub(crate) type LostCalls = (String, Vec<Option<String>>);

/// By it, rows that a set lacks are noticed.
#[derive(Default)]
pub(crate) struct Stated {
    /// How many rows there are in all.
    pub rows: Option<u64>,
    /// How many pages of them.
    pub pages: Option<u64>,
    /// Which of them this is.
    pub page: Option<u64>,
    /// The key that leads to a next page.
    pub goes_on: Option<String>,
    /// Whether it says outright that there is none.
    pub is_last: bool,
    /// The status of a run that did not finish.
    pub status: Option<String>,
    pub lost: Vec<LostCalls>,
}
