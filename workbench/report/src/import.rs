//! What files hold, and what importing them wrote.

use std::path::Path;

use laas_engine::text::count;
use laas_workflow::import::{Account, ColumnSummary, InputFile, Preview};

use crate::page::Page;

/// Of a column with more values than this, a few examples say as much as counts.
const COUNTED_VALUES: usize = 8;
const EXAMPLES: usize = 2;

/// The columns of some files, and a mapping to start from.
pub fn preview(preview: &Preview) -> String {
    let mut page = Page::default();
    list_files(&mut page, &preview.files, &preview.passed_over);
    let row = |column: &ColumnSummary| {
        let distinct = column.distinct.map_or("many".to_owned(), |n| count(n as u64));
        [column.name.clone(), count(column.empty), distinct, values(column)]
    };
    page.table(["column", ">empty", ">distinct", "values"], preview.columns.iter().map(row));
    match &preview.proposal {
        None => page.line("These columns make an eval set. Add `--out FILE.parquet` to save it."),
        Some(proposal) => {
            page.line("Save this as mapping.toml, complete it, and add `--mapping mapping.toml`:");
            page.gap();
            for line in proposal.lines() {
                if line.is_empty() { page.gap() } else { page.verbatim(line) }
            }
        }
    }
    page.finish()
}

fn values(column: &ColumnSummary) -> String {
    let values = column.values.iter();
    let shown: Vec<_> = if column.distinct.is_some_and(|distinct| distinct <= COUNTED_VALUES) {
        values.map(|(value, rows)| format!("{value} ({})", count(*rows))).collect()
    } else {
        values.take(EXAMPLES).map(|(value, _)| value.clone()).chain(["…".to_owned()]).collect()
    };
    shown.join(", ")
}

/// Where every row went.
pub fn imported(account: &Account, out: &Path) -> String {
    let mut page = Page::default();
    list_files(&mut page, &account.files, &account.passed_over);
    page.line(format!("Wrote {} rows to {}", count(account.rows), out.display()));
    page.field("columns", account.columns.join(", "));
    for (kind, rows, meaning) in [
        ("kept", account.kept, "with a label and the verifier's output"),
        ("unmatched", account.unmatched, "not in the labels file, written unlabelled"),
        ("unlabelled", account.unlabelled, "with no ground truth"),
        ("unreadable", account.unreadable, "with no output from the verifier"),
    ] {
        page.field(kind, if rows == 0 { count(0) } else { format!("{} {meaning}", count(rows)) });
    }
    if account.unused_labels > 0 {
        page.field(
            "unused labels",
            format!("{} with no result, left out", count(account.unused_labels)),
        );
    }
    if account.kept < account.rows {
        page.gap();
        page.line("A backtest counts each incomplete row as an escape if it could have been one.");
    }
    page.finish()
}

fn list_files(page: &mut Page, files: &[InputFile], passed_over: &[String]) {
    for InputFile { file, format, rows } in files {
        page.line(format!("Read {} rows from {file} ({format})", count(*rows)));
    }
    for name in passed_over {
        page.line(format!("Passed over {name}"));
    }
}
