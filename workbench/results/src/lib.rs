//! What the jobs give back: plain values that `--json` prints and `laas-report` puts into words.
//!
//! They are apart from the jobs so that showing a result needs no table reader or database.

mod analysis;
pub mod live;
mod qualification;
mod registry;
mod review;
pub mod suite;

pub use analysis::{Audited, Compared, Context, Leaders, Monitored, OnCases, Results, ranked};
pub use qualification::{Attempt, DryRun, Seen};
pub use registry::{Listing, Recomputed, RulesFault, State, Status, Statuses};
pub use review::Reviewed;

/// A word as it must be typed in a shell.
pub fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "@=,+-_./:".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.to_owned();
    }
    shlex::try_quote(word).map_or_else(|_| "''".to_owned(), |quoted| quoted.into_owned())
}

/// Text for a cell of a CSV file. An apostrophe keeps a spreadsheet from running it as a formula.
pub fn inert(text: &str) -> String {
    let starts_formula =
        text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let is_negative_number = text.starts_with('-') && text.parse().is_ok_and(f64::is_finite);
    if starts_formula && !is_negative_number { format!("'{text}") } else { text.to_owned() }
}
