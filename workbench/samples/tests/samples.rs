//! The committed samples are what the generator makes.
#![cfg(test)]

#[test]
fn the_committed_samples_are_current() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../datasets");
    let suite = std::fs::read_to_string(folder.join(laas_samples::LEDGER_SUITE)).unwrap();
    assert!(suite == laas_samples::ledger_suite(), "run the `rebuild` example");
    let entries = std::fs::read_to_string(folder.join(laas_samples::LEDGER_ENTRIES)).unwrap();
    assert!(entries == laas_samples::ledger_entries(), "run the `rebuild` example");
    let sheet = std::fs::read_to_string(folder.join(laas_samples::SPREADSHEET)).unwrap();
    assert!(sheet == laas_samples::spreadsheet(), "run the `rebuild` example");
    let traffic = std::fs::read_to_string(folder.join(laas_samples::TRAFFIC)).unwrap();
    assert!(traffic == laas_samples::traffic(), "run the `rebuild` example");
    for (name, set) in laas_samples::demo_sets() {
        let committed = std::fs::read(folder.join(&name)).unwrap();
        assert!(committed == set.parquet().unwrap(), "run the `rebuild` example for {name}");
    }
}
