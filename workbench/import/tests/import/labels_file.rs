//! Labels in a file of their own.

use laas_evalset::{Dataset, Query};
use laas_import::{ImportError, Mapping};

use crate::support::{Folder, assert_refused, labels};

const RESULTS: &str = "action_id,verifier_verdict\na,pass\nb,pass\nc,fail\n";

fn join(results: &str, labels: &str, more: &str) -> Result<Dataset, ImportError> {
    let folder = Folder::new();
    folder.write("labels.csv", labels);
    folder.read("results.csv", results, &format!("labels.file = 'labels.csv'\n{more}"))
}

#[test]
fn a_result_with_no_label_stays_as_unlabelled() {
    let joined = join(RESULTS, "action_id,ground_truth\n c ,wrong\na,correct\n", "").unwrap();
    assert_eq!(labels(&joined), ["a correct pass", "b - pass", "c wrong fail"]);
    let none = join(RESULTS, "action_id,ground_truth\n", "").unwrap();
    assert_eq!(labels(&none), ["a - pass", "b - pass", "c - fail"]);
}

#[test]
fn a_label_with_no_result_is_refused_unless_allowed() {
    let file = "action_id,ground_truth\na,correct\nz,wrong\n";
    assert_refused(join(RESULTS, file, ""), &["`z`", "row 3", "--allow-unused-labels"]);
    assert_eq!(join(RESULTS, file, "labels.allow_unused = true").unwrap().rows(), 3);
}

#[test]
fn every_label_needs_a_key_of_its_own() {
    let twice = "action_id,ground_truth\na,correct\na,wrong\n";
    assert_refused(join(RESULTS, twice, ""), &["labelled twice", "row 2", "row 3"]);
    assert_refused(join(RESULTS, "action_id,ground_truth\n,wrong\n", ""), &["row 2", "missing"]);
}

#[test]
fn keys_can_be_composite_and_named_differently() {
    let results = "action_id,actor_id,verifier_verdict\n1,x,pass\n1,y,pass\n";
    let keys = "labels.on = ['action_id', 'actor_id']\nlabels.keys = ['case', 'model']";
    let joined = join(results, "case,model,ground_truth\n1,y,wrong\n1,x,correct\n", keys).unwrap();
    assert_eq!(labels(&joined), ["1 correct pass", "1 wrong pass"]);
}

#[test]
fn truth_in_both_files_has_to_be_chosen() {
    let results = "action_id,ground_truth,verifier_verdict\na,correct,pass\n";
    let file = "action_id,ground_truth\na,wrong\n";
    assert_refused(join(results, file, ""), &["--column ground_truth=labels.ground_truth"]);
    for (side, row) in [("labels", "a wrong pass"), ("results", "a correct pass")] {
        let chosen = format!("columns.ground_truth = '{side}.ground_truth'");
        assert_eq!(labels(&join(results, file, &chosen).unwrap()), [row]);
    }
}

#[test]
fn the_digest_covers_the_labels() {
    let digest = |truth| {
        let joined = join(RESULTS, &format!("action_id,ground_truth\na,{truth}\n"), "").unwrap();
        joined.count(&Query::default()).unwrap().origin.dataset_sha256
    };
    assert_eq!(digest("wrong"), digest("wrong"));
    assert_ne!(digest("wrong"), digest("correct"));
}

#[test]
fn one_labels_file_serves_several_files_of_results() {
    let folder = Folder::new();
    folder.write(
        "labels.jsonl",
        r#"{"action_id":2,"ground_truth":"wrong"}{"action_id":1.0,"ground_truth":"correct"}"#,
    );
    let files = [1, 2].map(|id| {
        folder.write(&format!("{id}.csv"), format!("action_id,verifier_verdict\n{id},pass"))
    });
    let mapping = Mapping::from_toml("labels.file = 'labels.jsonl'", folder.path()).unwrap();
    assert_eq!(
        labels(&laas_import::open(&files, &mapping).unwrap()),
        ["1 correct pass", "2 wrong pass"]
    );
}
