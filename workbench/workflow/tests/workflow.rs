//! The jobs, called as the command line and Python call them.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail the test")]

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use laas_engine::Verdict;
use laas_engine::backtest::{Backtest, Settings};
use laas_policy::Tier;
use laas_workflow::analysis::{self, Input};
use laas_workflow::keys::KeyStore;
use laas_workflow::{Error, Workspace, demo, files, qualify, recomputing, selection};
use tempfile::tempdir;

fn workspace(folder: &Path) -> Workspace {
    let keys = KeyStore::at(Some(folder.join("keys")));
    Workspace { root: folder.join("work"), bundle_file: None, trust_file: None, keys }
}

/// Backtests 1,000 rows at CT2. The first 100 are wrong, and the verifier passes `escapes` of them.
fn backtest(escapes: usize, filters: &[(String, String)]) -> Result<Backtest, Error> {
    let folder = tempdir().unwrap();
    let mut text = "action_id,ground_truth,verifier_verdict\n".to_owned();
    for row in 0..1000 {
        let truth = if row < 100 { "wrong" } else { "correct" };
        let verdict = if (escapes..100).contains(&row) { "fail" } else { "pass" };
        text += &format!("a{row},{truth},{verdict}\n");
    }
    let path = folder.path().join("rows.csv");
    fs::write(&path, text).unwrap();

    let selection = selection(None, None, &[], filters)?;
    let input = Input { paths: vec![path], selection, ..Input::default() };
    let (bundle, settings) = (workspace(folder.path()).bundle()?, Settings::default());
    let (mut found, _) =
        analysis::backtest(&input, &bundle, Some(Tier::CT2), &[], &settings, None)?;
    Ok(found.results.remove(0).content)
}

#[test]
fn a_backtest_counts_the_rows_of_a_file() {
    for (escapes, verdict) in [(2, Verdict::Pass), (90, Verdict::Fail)] {
        let result = backtest(escapes, &[]).unwrap();
        assert_eq!((result.n, result.wrong, result.escapes), (1000, 100, escapes as u64));
        assert_eq!(result.verdict, verdict);
    }
}

#[test]
fn rows_cannot_be_selected_by_how_they_came_out() {
    let refusal = backtest(90, &[("Ground Truth".into(), "correct".into())]).unwrap_err();
    assert_eq!(refusal.to_string(), "rows are selected by `ground_truth`");
}

#[test]
fn a_result_is_never_written_over_its_input() {
    let folder = tempdir().unwrap();
    let input = folder.path().join("rows.csv");
    fs::write(&input, "kept").unwrap();
    for named in [input.clone(), folder.path().to_owned()] {
        files::write_output(&folder.path().join("./rows.csv"), b"lost", &[named]).unwrap_err();
    }
    assert_eq!(fs::read_to_string(input).unwrap(), "kept");
}

#[test]
fn a_dossier_is_recomputed_only_from_the_data_that_it_was_made_from() {
    let folder = tempdir().unwrap();
    let workspace = workspace(folder.path());
    workspace.init(&"ada".parse().unwrap(), &[]).unwrap();
    demo::write_samples(&workspace.root).unwrap();
    let sample = workspace.root.join("datasets/fraud-judge");
    let go_on = |_, _| ControlFlow::Continue(());
    let recorded = qualify::qualify(&workspace, &sample.join("plan.toml"), None, false, &go_on);

    let (ids, snapshot) = ([recorded.unwrap().dossier_id], workspace.snapshot().unwrap());
    let recompute = || recomputing::recompute(&snapshot, &ids, &[], &workspace.root).unwrap();
    assert_eq!(recompute().verdict, Verdict::Pass);
    fs::copy(sample.join("negative.parquet"), sample.join("backtest.parquet")).unwrap();
    assert_eq!(recompute().verdict, Verdict::Indeterminate);
}
