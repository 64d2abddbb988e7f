//! Writes the samples under `datasets/` again: `cargo run -p laas-samples --example rebuild`.

use std::path::Path;

fn main() -> parquet::errors::Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../datasets");
    std::fs::write(folder.join(laas_samples::LEDGER_SUITE), laas_samples::ledger_suite())?;
    std::fs::write(folder.join(laas_samples::LEDGER_ENTRIES), laas_samples::ledger_entries())?;
    std::fs::write(folder.join(laas_samples::SPREADSHEET), laas_samples::spreadsheet())?;
    std::fs::write(folder.join(laas_samples::TRAFFIC), laas_samples::traffic())?;
    laas_samples::demo_sets().iter().try_for_each(|(name, set)| set.write(&folder.join(name)))
}
