//! The sequential audit against its reference vectors, and in seeded simulation.

use laas_stats::{
    Aim, AuditScenario, Bins, betting_lower, betting_upper, exceeds, least_caught, shortfall,
};
use serde_json::Value;

use crate::{ALPHA, assert_close};

fn vectors(name: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("audit_vectors.json")).unwrap()[name].take()
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

#[test]
fn bins_match_the_reference() {
    let case = vectors("make_bins");
    let risks = numbers(&case["risk"]);
    let passed = risks.iter().enumerate().filter(|(at, _)| case["passed"][at] == true);
    let bins = Bins::new(passed.map(|(_, risk)| *risk).collect(), risks.len() as u64).unwrap();
    assert_eq!((bins.edges, bins.shares), (numbers(&case["edges"]), numbers(&case["shares"])));
}

#[test]
fn every_batch_and_ending_matches_the_reference() {
    for case in vectors("audit").as_array().unwrap() {
        let bins = Bins { edges: Vec::new(), shares: numbers(&case["shares"]) };
        let (tolerance, labels_left) =
            (case["tolerance"].as_f64().unwrap(), case["budget"].as_u64().unwrap());
        let (mut aim, mut batches) = (Aim { tolerance, alpha: ALPHA, labels_left }, Vec::new());
        let verdict = |batches: &[_], aim| match () {
            () if shortfall(batches, tolerance, ALPHA) <= 0.0 => "pass",
            () if exceeds(batches, tolerance, ALPHA) => "shown_failure",
            () if bins.is_out_of_reach(batches, aim) => "not_demonstrated",
            () => "continue",
        };
        for expected in case["batches"].as_array().unwrap() {
            assert_eq!(verdict(&batches, aim), "continue");
            let mut batch = bins.next(&batches, aim);
            assert_eq!(batch.rows, expected["rows"], "{}", case["name"]);
            assert_close(batch.stake, expected["stake"].as_f64().unwrap(), 1e-6);
            for (at, bin) in batch.bins.iter_mut().enumerate() {
                assert_close(bin.chance, expected["keep"][at].as_f64().unwrap(), 1e-6);
                bin.labelled = expected["labelled"][at].as_u64().unwrap();
                bin.escapes = expected["escapes"][at].as_u64().unwrap();
                bin.possible = bin.escapes;
                aim.labels_left = aim.labels_left.saturating_sub(bin.labelled);
            }
            batches.push(batch);
            let wealth = 20_f64.ln() - shortfall(&batches, tolerance, ALPHA);
            assert_close(wealth, expected["log_wealth"].as_f64().unwrap(), 1e-6);
        }
        assert_eq!(verdict(&batches, aim), case["verdict"]);
        assert_close(betting_upper(&batches, ALPHA), case["upper_bound"].as_f64().unwrap(), 1e-6);
        assert_eq!(betting_lower(&batches, ALPHA) > tolerance, case["verdict"] == "shown_failure");
    }
}

#[test]
fn the_seeded_tolerance_matches_the_reference() {
    for case in vectors("seeded_tolerance").as_array().unwrap() {
        let [caught, seeded] = ["caught", "seeds"].map(|name| case[name].as_u64().unwrap());
        let (share, left) = least_caught(caught, seeded, ALPHA);
        assert_close(0.02 * share, case["value"].as_f64().unwrap(), 1e-6);
        assert_close(left.get(), 0.04, 1e-12);
    }
}

const AT_TOLERANCE: AuditScenario = AuditScenario {
    tolerance: 0.02,
    alpha: ALPHA,
    rate: 0.02,
    passed: 1.0,
    auc: None,
    caught: 1.0,
    seeded: 0,
};

fn runs() -> u32 {
    std::env::var("LAAS_SIMULATION_RUNS").map_or(2000, |runs| runs.parse().unwrap())
}

/// The level, and three standard errors of a simulation.
fn allowed() -> f64 {
    0.05 + 3.0 * (0.05 * 0.95 / f64::from(runs())).sqrt()
}

#[test]
fn false_passes_stay_at_the_level_whatever_the_score() {
    // At 0.001 nearly every escape is in the bin that looks safest.
    for (auc, passed) in [(None, 1.0), (Some(0.001), 1.0), (Some(0.5), 0.6), (Some(0.95), 0.9)] {
        let cost = AuditScenario { auc, passed, ..AT_TOLERANCE }.simulate(runs(), 1);
        println!("AUC {auc:?}: {cost:?}");
        assert!((0.02..allowed()).contains(&cost.passes), "{auc:?}: {cost:?}");
        assert!(cost.failures < allowed(), "{auc:?}: {cost:?}");
    }
}

#[test]
fn seeded_faults_make_up_for_a_labeller_who_misses_some() {
    let careless = AuditScenario { caught: 0.8, ..AT_TOLERANCE };
    let [ignored, seeded] =
        [0, 300].map(|seeded| AuditScenario { seeded, ..careless }.simulate(runs() / 4, 2).passes);
    println!("ignored {ignored}, seeded {seeded}");
    assert!(ignored > 0.5 && seeded < 0.05, "{ignored} {seeded}");
}

#[test]
fn a_good_score_saves_labels() {
    let labels = |rate, auc, runs| {
        let cost = AuditScenario { rate, auc, ..AT_TOLERANCE }.simulate(runs, 3);
        println!("rate {rate}, AUC {auc:?}: {cost:?}");
        assert!(cost.passes > 0.99);
        cost.labels
    };
    // Labels vary widely, and the mean with no score is within 3% of its limit.
    assert!(labels(0.01, None, 5 * runs()) <= 1100.0);
    assert!(labels(0.01, Some(0.95), runs()) <= 650.0);
    assert!(labels(0.01, Some(0.8), runs()) > 800.0);
    assert!(labels(0.0, None, 10) <= 230.0 && labels(0.0, Some(0.95), 100) <= 230.0);
}
