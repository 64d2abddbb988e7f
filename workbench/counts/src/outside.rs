//! Counting that another engine did.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An engine that `laas` writes queries for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SqlEngine {
    /// Spark SQL.
    Spark,
    /// DuckDB.
    Duckdb,
}

impl fmt::Display for SqlEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Spark => "Spark",
            Self::Duckdb => "DuckDB",
        })
    }
}

/// What an outside engine counted, and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OutsideCount {
    /// The engine that the query was written for.
    pub engine: SqlEngine,
    /// The table or view.
    pub table: String,
    /// Which state of it was counted.
    pub snapshot: String,
    /// Whether the query itself reads that snapshot. Otherwise the id is the user's word.
    pub time_travel: bool,
    /// The query. Running it again is what recomputes the result.
    pub query: String,
}

impl fmt::Display for OutsideCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { engine, table, snapshot, time_travel, .. } = self;
        let at = if *time_travel { "at" } else { "said to be at" };
        write!(f, "{engine} counted `{table}`, {at} snapshot `{snapshot}`")
    }
}
