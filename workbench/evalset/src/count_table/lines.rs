//! A count table as it is stored: lines of a kind, a key that is a JSON list, and a count.

use std::collections::BTreeMap;

use laas_counts::SqlEngine;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::dataset::PlacedPiece;
use crate::scan::Keys;
use crate::{Dataset, ScanError, Usage};

pub(super) const COLUMNS: [&str; 3] = ["laas_line", "laas_key", "laas_count"];
const MAX_LINES: u32 = 5_000_000;
/// No sum of counts can overflow, and the statistics keep their digits.
pub(super) const MAX_COUNT: u64 = 100_000_000_000;

/// The versions of the query. They differ in how values are made comparable.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Version {
    /// Values lose only their outer spaces. Still read, but no longer written.
    #[serde(rename = "laas.count_table.v1")]
    Trimmed,
    #[serde(rename = "laas.count_table.v2")]
    Canonical,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    /// The format, the query's digest and the request.
    Request,
    /// The names of all the table's columns, counted or not.
    Columns,
    /// How many rows the table has.
    Rows,
    /// A [`Check`] and one value at fault.
    Check,
    /// The value of each category, and the sum of the ids' checksums.
    RowsWith,
    /// A verifier, tier, sliced column and its value, and the labels of one kind of cluster.
    Clusters,
    /// The same for one kind of case, over its epochs.
    Cases,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Check {
    MissingId,
    MissingCluster,
    UnknownLabel,
    RepeatedId,
    SplitCluster,
    UncomposedName,
    ClusterField,
}

impl Check {
    /// Those that a query has.
    pub fn all(version: Version, engine: SqlEngine) -> impl Iterator<Item = Self> {
        let cannot_compose = version == Version::Canonical && engine == SqlEngine::Spark;
        [
            Self::MissingId,
            Self::MissingCluster,
            Self::UnknownLabel,
            Self::RepeatedId,
            Self::SplitCluster,
        ]
        .into_iter()
        .chain((version == Version::Canonical).then_some(Self::ClusterField))
        .chain(cannot_compose.then_some(Self::UncomposedName))
    }

    pub fn fault(self) -> &'static str {
        match self {
            Self::MissingId => "rows with no `action_id`",
            Self::MissingCluster => "rows with no `cluster`",
            Self::UnknownLabel => "rows with a value that is not a label",
            Self::RepeatedId => "repeated ids",
            Self::SplitCluster => "ids that are in two clusters",
            Self::ClusterField => "no `cluster`, but a column or field with that word in its name",
            Self::UncomposedName => {
                "ids or clusters with combining marks, which Spark cannot compare"
            }
        }
    }
}

laas_policy::shown_as_stored!(Kind);
laas_policy::shown_as_stored!(Check);

#[derive(Serialize)]
pub(super) struct Line {
    pub key: Vec<String>,
    pub count: u64,
    #[serde(skip)]
    pub row: u32,
}

/// Every line, by kind and then by key.
pub(super) fn read(dataset: &Dataset) -> Result<BTreeMap<Kind, Vec<Line>>, ScanError> {
    if dataset.rows() > MAX_LINES {
        return Err(ScanError::Limit { what: "lines of counts", limit: MAX_LINES.into() });
    }
    let unsound =
        |row, fault: &str| self::unsound(dataset, format!("{} {fault}", dataset.place(row)));
    let read = |lines: &mut Vec<(Kind, Line)>,
                PlacedPiece { source, piece, first_row: mut row }| {
        let source = dataset.source(source);
        let columns = COLUMNS.into_iter().map(|name| Some((source.position(name)?, Usage::Value)));
        let columns: Vec<_> = columns.collect::<Option<_>>().ok_or_else(|| {
            let fault = format!("`{}` does not have the three columns of one", source.name());
            self::unsound(dataset, fault)
        })?;
        for arrays in source.read(piece, &columns)? {
            let arrays = arrays?;
            let keys: Vec<_> = arrays.iter().filter_map(|array| Keys::new(array).ok()).collect();
            for at in 0..arrays.first().map_or(0, |array| array.len()) {
                let is_whole = arrays.iter().all(|array| array.is_valid(at));
                let cells: Vec<_> =
                    keys.iter().filter(|_| is_whole).map(|keys| keys.get(at)).collect();
                lines.push(parse(&cells, row).ok_or_else(|| unsound(row, "cannot be read"))?);
                row += 1;
            }
        }
        Ok(())
    };
    let (threads, _) = dataset.visit(|| Ok(Vec::new()), read, || false)?;
    let mut by_kind: BTreeMap<Kind, Vec<Line>> = BTreeMap::new();
    for (kind, line) in threads.into_iter().flatten() {
        by_kind.entry(kind).or_default().push(line);
    }
    for lines in by_kind.values_mut() {
        lines.sort_unstable_by(|a, b| (&a.key, a.row).cmp(&(&b.key, b.row)));
        if let Some([_, again]) = lines.array_windows().find(|[a, b]| a.key == b.key) {
            return Err(unsound(again.row, "repeats an earlier line"));
        }
    }
    Ok(by_kind)
}

fn parse(cells: &[String], row: u32) -> Option<(Kind, Line)> {
    let [kind, key, count] = cells else { return None };
    let kind = serde_json::from_value(kind.as_str().into()).ok()?;
    let text = |item| match item {
        Value::String(text) => Some(text),
        Value::Object(_) if kind == Kind::Request => Some(item.to_string()),
        _ => None,
    };
    let items: Vec<Value> = serde_json::from_str(key).ok()?;
    let count = count.parse().ok().filter(|count| *count <= MAX_COUNT)?;
    Some((kind, Line { key: items.into_iter().map(text).collect::<Option<_>>()?, count, row }))
}

pub(super) fn unsound(dataset: &Dataset, fault: String) -> ScanError {
    let file = dataset.sources().first().map(|source| source.name().to_owned());
    ScanError::UnsoundCounts { file: file.unwrap_or_default(), fault }
}
