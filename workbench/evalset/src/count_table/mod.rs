//! Counts that Spark or DuckDB made, for data that stays where it is.
//!
//! The engine only groups and counts. What the values mean is decided here, by the scan's own
//! rules. A table is refused unless it is whole: the query is the one that its request gives, every
//! check is there and found nothing, no column that matters was left out, and its parts add up.

mod counting;
mod dialect;
mod lines;
mod request;
mod sql;
mod sql_values;

use std::collections::BTreeMap;

use laas_counts::OutsideCount;
use laas_evidence::Digest;
use lines::{Check, Kind, Line, MAX_COUNT, Version, unsound};
pub use request::CountRequest;

use crate::{Dataset, ScanError, normalize_name};

/// The result of [`CountRequest::sql`], read and checked.
pub struct CountTable<'a> {
    dataset: &'a Dataset,
    request: CountRequest,
    version: Version,
    /// All the columns of the table that was counted.
    columns: Vec<String>,
    lines: BTreeMap<Kind, Vec<Line>>,
}

impl Dataset {
    pub(crate) fn is_count_table(&self) -> bool {
        self.has_column(lines::COLUMNS[0])
    }

    /// The counts that these files hold, if they hold counts and not rows.
    pub fn count_table(&self) -> Result<Option<CountTable<'_>>, ScanError> {
        self.is_count_table().then(|| CountTable::read(self)).transpose()
    }
}

impl<'a> CountTable<'a> {
    fn read(dataset: &'a Dataset) -> Result<Self, ScanError> {
        if dataset.mapping.is_some() {
            return Err(ScanError::NeedsRows { job: "a mapping" });
        }
        let lines = lines::read(dataset)?;
        let only = |kind: Kind| match lines.get(&kind).map(Vec::as_slice) {
            Some([line]) => Ok(line),
            _ => Err(unsound(dataset, format!("it does not have exactly one `{kind}` line"))),
        };
        let header = |line: &Line| {
            let [version, digest, request] = line.key.as_slice() else { return None };
            let version = serde_json::from_value(version.as_str().into()).ok()?;
            let request: CountRequest = serde_json::from_str(request).ok()?;
            (request.query_digest(version).to_string() == *digest).then_some((version, request))
        };
        let foreign = || unsound(dataset, "its query is not one that this version writes".into());
        let (version, request) = header(only(Kind::Request)?).ok_or_else(foreign)?;
        let columns = only(Kind::Columns)?.key.clone();
        request.check()?;

        for check in Check::all(version, request.engine) {
            let mut found = lines.get(&Kind::Check).into_iter().flatten();
            let is_ours = |line: &&Line| line.key.first() == Some(&check.to_string());
            match (found.find(is_ours), found.find(is_ours)) {
                (Some(line), None) if line.count == 0 => {}
                (Some(line), _) if line.count > 0 => {
                    let example = line.key.get(1).filter(|example| !example.is_empty()).cloned();
                    let (table, fault) = (request.table, check.fault());
                    return Err(ScanError::CheckFailed {
                        table,
                        fault,
                        count: line.count,
                        example,
                    });
                }
                _ => return Err(unsound(dataset, format!("it lacks one `{check}` check"))),
            }
        }
        let counted: u64 = lines.get(&Kind::RowsWith).into_iter().flatten().map(|l| l.count).sum();
        let rows = only(Kind::Rows)?.count;
        if counted != rows || rows > MAX_COUNT {
            let fault = format!("its lines count {counted} rows of a table that has {rows}");
            return Err(unsound(dataset, fault));
        }
        let table = Self { dataset, request, version, columns, lines };
        match table.request.categories().iter().find(|name| !table.has_column(name)) {
            Some(name) => Err(unsound(dataset, format!("its list of columns lacks `{name}`"))),
            None => Ok(table),
        }
    }

    /// Whether the table that was counted has this column.
    pub fn has_column(&self, name: &str) -> bool {
        self.columns.iter().any(|held| normalize_name(held) == name)
    }

    /// Stands in for a file's digest. It is of the lines, however they were ordered or saved.
    pub fn digest(&self) -> Digest {
        Digest::of_json(&self.lines)
    }

    /// What evidence says of the counting.
    pub fn counted_by(&self) -> Result<OutsideCount, ScanError> {
        let CountRequest { engine, table, snapshot, time_travel, .. } = self.request.clone();
        Ok(OutsideCount {
            engine,
            table,
            snapshot,
            time_travel,
            query: self.request.sql_of(self.version)?,
        })
    }

    fn lines(&self, kind: Kind) -> &[Line] {
        self.lines.get(&kind).map(Vec::as_slice).unwrap_or_default()
    }
}
