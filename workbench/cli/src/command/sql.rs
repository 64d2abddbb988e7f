//! `laas sql`

use clap::{Args, ValueEnum};

use laas_evalset::{CountRequest, SqlEngine};
use laas_workflow::Error;
use serde_json::json;

use crate::flags::{Global, assignment};
use crate::output::Exit;

#[derive(Args)]
#[command(after_help = "Example: laas sql evals.results --engine spark --snapshot 42 \
    --columns action_id,ct,ground_truth,verifier_verdict")]
pub struct Sql {
    /// The table or view, such as catalog.schema.name
    table: String,
    /// The engine that will run the query
    #[arg(long, value_enum)]
    engine: Engine,
    /// The table's version or snapshot id, which the query reads and the evidence records
    #[arg(long, value_name = "ID")]
    snapshot: String,
    /// The table keeps no versions: read it as it is, and record the id as your word
    #[arg(long)]
    no_time_travel: bool,
    /// The columns of an eval set that the table has, as it spells them
    #[arg(
        long,
        value_name = "A,B",
        value_delimiter = ',',
        default_value = "action_id,ground_truth,verifier_verdict"
    )]
    columns: Vec<String>,
    /// The table's other columns. Naming one says that it shows no failed call, no repeat of a case
    /// and no second verifier
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    ignore: Vec<String>,
    /// A column to slice or weight by later, besides `stratum` (repeatable)
    #[arg(long, value_name = "COLUMN")]
    by: Vec<String>,
    /// Only this actor's rows [default: all, pooled]
    #[arg(long, value_name = "ID")]
    actor: Option<String>,
    /// Only rows with this value in this column (repeatable)
    #[arg(long = "where", value_name = "COLUMN=VALUE", value_parser = assignment)]
    filters: Vec<(String, String)>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Engine {
    Spark,
    Duckdb,
}

impl Sql {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let selection = laas_workflow::selection(None, self.actor.as_deref(), &[], &self.filters)?;
        let request = CountRequest {
            engine: match self.engine {
                Engine::Spark => SqlEngine::Spark,
                Engine::Duckdb => SqlEngine::Duckdb,
            },
            table: self.table,
            snapshot: self.snapshot,
            time_travel: !self.no_time_travel,
            columns: self.columns,
            ignored: self.ignore,
            slice_by: self.by,
            actor: selection.actor,
            filters: selection.filters,
        };
        let query = request.sql()?;
        global.show(&json!({"query": query}), |_| query.clone())?;
        Ok(Exit::Pass)
    }
}
