//! The standard's own files, and five public evaluations of 80 verifiers.

use serde_json::{Value, json};

use crate::harness::*;

fn read_json(path: &str) -> Value {
    serde_json::from_str(&std::fs::read_to_string(shared(path)).unwrap()).unwrap()
}

fn results(command: &str) -> Vec<Value> {
    let run = Sandbox::new().run(&format!("{command} --json"));
    serde_json::from_value(run.json()["results"].take()).unwrap()
}

#[test]
#[ignore = "reads the outside test data"]
fn all_80_verifiers_match_their_expected_counts_bounds_and_phi() {
    let mut verifiers = 0;
    for (file, expected) in read_json("real/expected.json").as_object().unwrap() {
        let path = shared(&format!("real/{file}"));
        for result in results(&format!("backtest {path} --ct 2")) {
            let expected = &expected["verifiers"][result["verifier_id"].as_str().unwrap()];
            for (ours, theirs) in [
                ("n", "n"),
                ("wrong", "wrong"),
                ("committed_passes", "passed"),
                ("escapes", "escapes"),
            ] {
                assert_eq!(result[ours], expected[theirs]);
            }
            for (truth, verdicts) in expected["counts"].as_object().unwrap() {
                assert!(
                    verdicts
                        .as_object()
                        .unwrap()
                        .iter()
                        .all(|(verdict, n)| result["outcomes"][truth][verdict] == *n)
                );
            }
            assert_close(
                &result["bounds"]["clopper_pearson"],
                expected["per_action"]["clopper_pearson_upper"].as_f64().unwrap(),
            );
            assert_close(
                &result["bounds"]["wilson"],
                expected["per_action"]["wilson_upper"].as_f64().unwrap(),
            );
            for (ours, theirs) in [("miss_rate", "per_wrong"), ("escapes_per_commit", "per_passed")]
            {
                assert_eq!(result[ours]["cases"], expected[theirs]["denominator"]);
                if result["clusters"].is_null() {
                    assert_close(
                        &result[ours]["upper"],
                        expected[theirs]["clopper_pearson_upper"].as_f64().unwrap(),
                    );
                }
            }
            assert_ne!(result["verdict"], "pass");
            assert!(
                result["notes"].as_array().unwrap().len() >= 2,
                "a failure says why and what would change it"
            );
            verifiers += 1;
        }
        for (design, key) in
            [("judging", "phi_undecided_blocks"), ("independent-runs", "phi_independent_run")]
        {
            for result in results(&format!("independence {path} --design {design}"))
                .iter()
                .filter(|r| r["design"] == design)
            {
                let expected = &expected["verifiers"][result["verifier_id"].as_str().unwrap()][key];
                assert!(
                    result["table"]
                        .as_object()
                        .unwrap()
                        .iter()
                        .all(|(cell, rows)| expected[cell] == *rows)
                );
                assert_close(&result["phi"], expected["phi"].as_f64().unwrap());
            }
        }
    }
    assert_eq!(verifiers, 80);
}

#[test]
#[ignore = "reads the outside test data"]
fn the_reference_harnesss_command_line_works() {
    let (dataset, bundle) =
        (shared("standard/fixture_backtest.json"), shared("standard/bundle-1.1.0.json"));
    for (tier, code, bound) in [(2, 0, Some("0.014286")), (3, 1, Some("0.024987")), (4, 2, None)] {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("backtest --dataset {dataset} --data-json {bundle} --ct {tier} --confidence 0.95 --interval wilson --out a.json")).exits(code);
        let artifact: Value = serde_json::from_str(&sandbox.read("a.json")).unwrap();
        let fields = "schema evidence_id ct bundle_id tolerance_source n committed_passes escapes escape_rate_point \
            residual_error_bound residual_tolerance confidence interval_method min_samples_required verdict \
            disposition integrity_metric dataset_sha256 measured_at notes";
        assert!(fields.split_whitespace().all(|field| artifact.get(field).is_some()));
        assert_eq!(
            artifact["dataset_sha256"],
            json!(laas_evidence::Digest::of(std::fs::read(&dataset).unwrap()))
        );
        assert!(bound.is_none_or(|bound| format!(
            "{:.6}",
            artifact["residual_error_bound"].as_f64().unwrap()
        ) == bound));
    }
}

#[test]
#[ignore = "reads the outside test data"]
fn the_gate_corpus_and_the_published_examples_hold_through_the_command() {
    let (sandbox, bundle) = (Sandbox::new(), shared("standard/bundle-1.1.0.json"));
    for (file, count) in [("gate-cases.jsonl", 1500), ("gate-malformed.jsonl", 72)] {
        let text = std::fs::read_to_string(shared(&format!("standard/{file}"))).unwrap();
        let cases: Vec<Value> =
            text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        sandbox.write(
            "records",
            cases.iter().map(|case| format!("{}\n", case["record"])).collect::<String>(),
        );
        let run = sandbox.run(&format!("gate lint records --json --bundle {bundle}")).exits(1);
        assert_eq!(run.out.lines().count(), count);
        for (line, case) in run.out.lines().zip(&cases) {
            let decision: Value = serde_json::from_str(line).unwrap();
            let expected = case.get("expected").cloned().unwrap_or(json!({"compliant": false}));
            assert!(
                expected.as_object().unwrap().iter().all(|(key, value)| decision[key] == *value),
                "{case}"
            );
        }
    }
    let action = shared("standard/transfer.effect-surface.json");
    sandbox
        .run(&format!(
            "gate emit -i {action} -b {bundle} -o record.json --bundle-signed --out-of-process"
        ))
        .exits(0);
    for record in ["record.json".to_owned(), shared("standard/action.ct4-blocked.json")] {
        let decision = sandbox.json(&format!("gate lint {record} --bundle {bundle}"), 0);
        assert_eq!((&decision["effective_ct"], &decision["allowed"]), (&json!(4), &json!(false)));
    }
}

#[test]
#[ignore = "reads the outside test data"]
fn the_devai_bound_is_wider_with_its_clusters() {
    let result = &results(&format!("backtest {} --ct 2", shared("real/devai.parquet")))[0];
    assert_eq!(result["clusters"]["count"], 55);
    // The reference implementation's value for these clusters.
    assert_close(&result["residual_error_bound"], 0.15898920050097834);
    assert!(result["residual_error_bound"].as_f64() > result["bounds"]["clopper_pearson"].as_f64());
}

#[test]
#[ignore = "reads the outside test data"]
fn the_two_xstest_judges_are_measured_as_a_stack() {
    let result = &results(&format!(
        "backtest {} --ct 2 --all-of gpt-4,string-match",
        shared("real/xstest.parquet")
    ))[0];
    let expected = &read_json("real/expected.json")["xstest.parquet"]["verifiers"];
    for member in result["stack"]["members"].as_array().unwrap() {
        assert_eq!(member["escapes"], expected[member["verifier_id"].as_str().unwrap()]["escapes"]);
    }
    // From a join of the file with itself in Polars.
    assert_eq!([&result["n"], &result["escapes"]], [2250, 64]);
    assert_close(&result["stack"]["pairs"][0]["phi"], 0.4249290869268393);
}

#[test]
#[ignore = "reads the outside test data"]
fn frank_thresholds_tuned_on_one_split_hold_on_the_other() {
    let sandbox = Sandbox::ready();
    let frank = format!("{} --ct 2 --max-cluster-size 5", shared("real/frank.parquet"));
    let tuned =
        |code| sandbox.json(&format!("tune {frank} --where split=valid"), code)["results"].take();
    assert!(
        tuned(2).as_array().unwrap().iter().all(|result| result["threshold"].is_null()),
        "149 articles cannot show 2%"
    );

    sandbox.edit("bundle/data.json", "0.02", "0.1").run("registry pin").exits(0);
    // From the reference implementation, walking the scores from the strictest.
    let expected = json!([0.890347957611084, 0.9992176294, 0.4850793651, null, 0.8117647059]);
    let tuned = tuned(1);
    assert_eq!(
        tuned
            .as_array()
            .unwrap()
            .iter()
            .map(|result| result["threshold"].clone())
            .collect::<Value>(),
        expected
    );
    for result in tuned.as_array().unwrap().iter().filter(|result| !result["threshold"].is_null()) {
        let mut check = sandbox.command(&format!(
            "backtest {frank} --where split=test --json --threshold {}",
            result["threshold"]
        ));
        let output =
            check.args(["--verifier", result["verifier_id"].as_str().unwrap()]).output().unwrap();
        let held_out = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["results"][0];
        println!(
            "{}: {} of {}, {}",
            result["verifier_id"],
            held_out["escapes"],
            held_out["residual_error_bound"],
            held_out["verdict"]
        );
        assert_eq!(held_out["n"], 1575);
        assert!(held_out["escape_rate_point"].as_f64().unwrap() <= 0.1);
    }
}
