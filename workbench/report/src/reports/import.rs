//! What files hold, and what importing them wrote.

use std::path::Path;

use laas_counts::{ColumnSummary, ImportTotals, InputFile, Preview};

use super::*;

/// Of a column with more values than this, a few examples say as much as counts.
const COUNTED_VALUES: usize = 8;
const EXAMPLES: usize = 2;

impl Report {
    /// The columns of some files, and a mapping to start from.
    pub fn preview(preview: &Preview) -> Self {
        let row = |column: &ColumnSummary| {
            let distinct = column.distinct.map_or("many".to_owned(), |n| count(n as u64));
            row![literal(&column.name), count(column.empty), distinct, literal(values(column))]
        };
        let header = ["Column", ">Empty", ">Distinct", "Values"];
        let next = match preview.proposal {
            None => "These columns make an eval set. Add `--out FILE.parquet` to save it.",
            Some(_) => "Save this as mapping.toml, complete it, and add `--mapping mapping.toml`:",
        };
        let content = blocks![
            files(&preview.files, &preview.passed_over),
            Table::new(header, preview.columns.iter().map(row)),
            Block::line(next),
            Block::verbatim(preview.proposal.iter().flat_map(|proposal| proposal.lines())),
        ];
        Self::notice("Preview", content)
    }

    /// Where every row of an import went.
    pub fn import(account: &ImportTotals, out: &Path) -> Self {
        let rows = |rows, meaning| match rows {
            0 => count(0),
            _ => format!("{} {meaning}", count(rows)),
        };
        let unused = Some(account.unused_labels).filter(|&labels| labels > 0);
        let facts = Facts::new()
            .with("columns", literal(account.columns.join(", ")))
            .with("kept", rows(account.kept, "with a label and the verifier's output"))
            .with(
                "unmatched",
                rows(account.unmatched, "not in the labels file, written unlabelled"),
            )
            .with("unlabelled", rows(account.unlabelled, "with no ground truth"))
            .with("unreadable", rows(account.unreadable, "with no output from the verifier"))
            .with_any("unused labels", unused.map(|n| rows(n, "with no result, left out")));
        let caveat =
            "A backtest counts each incomplete row as an escape if it could have been one.";
        let content = blocks![
            files(&account.files, &account.passed_over),
            Block::line(format!("Wrote {} rows to {}", count(account.rows), out.display())),
            facts,
            (account.kept < account.rows).then(|| Block::line(caveat)),
        ];
        Self::notice("Import", content)
    }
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

fn files(files: &[InputFile], passed_over: &[String]) -> Vec<Block> {
    let read = files.iter().map(|InputFile { file, format, rows }| {
        format!("Read {} rows from {file} ({format})", count(*rows))
    });
    let skipped = passed_over.iter().map(|name| format!("Passed over {name}"));
    read.chain(skipped).map(Block::Line).collect()
}
