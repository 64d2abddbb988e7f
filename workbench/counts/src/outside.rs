//! Counting that another engine did.

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An engine that `laas` writes queries for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
pub enum SqlEngine {
    /// Spark SQL.
    Spark,
    /// DuckDB.
    #[display("DuckDB")]
    Duckdb,
}

/// What an outside engine counted, and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(deny_unknown_fields)]
#[display(
    "{engine} counted `{table}`, {} snapshot `{snapshot}`",
    if *time_travel { "at" } else { "said to be at" }
)]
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
