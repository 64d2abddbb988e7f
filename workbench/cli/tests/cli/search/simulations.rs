//! False certificates, and what real judges' scorecards let through. `LAAS_SIMULATION_RUNS`
//! lengthens both.

use laas_samples::Set;
use laas_stats::binomial_cdf;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::harness::*;

const WRONG: f64 = 0.3;
/// How often each judge passes a wrong action, and a correct one.
const PASSES: [[f64; 2]; 6] =
    [[0.3, 0.9], [0.35, 0.9], [0.3, 0.85], [0.4, 0.9], [0.25, 0.8], [0.35, 0.95]];
const STRATA: usize = 8;

fn runs(default: u64) -> u64 {
    std::env::var("LAAS_SIMULATION_RUNS").map_or(default, |runs| runs.parse().unwrap())
}

/// Each cluster is one draw, written out `size` times: the worst that a cluster can be.
fn draw(rng: &mut ChaCha8Rng, size: usize) -> Set {
    let mut set = Set::new("cluster verifier_id stratum ground_truth verifier_verdict");
    for cluster in 0..600 {
        let (is_wrong, stratum) = (rng.random_bool(WRONG), rng.random_range(0..STRATA));
        for (judge, passes) in PASSES.iter().enumerate() {
            let verdict =
                ["fail", "pass"][usize::from(rng.random_bool(passes[usize::from(!is_wrong)]))];
            let truth = ["correct", "wrong"][usize::from(is_wrong)];
            (0..size).for_each(|copy| {
                set.push(&format!(
                    "{cluster}-{copy},{cluster},{judge},s{stratum},{truth},{verdict}"
                ))
            });
        }
    }
    set
}

/// The true escape rate of a card, over every stratum and pattern of verdicts.
fn true_rate(card: &Value) -> f64 {
    let (number, members) =
        (|value: &Value| value.as_f64().unwrap(), card["members"].as_array().unwrap());
    let mut rate = 0.0;
    for start in card["strata"]["points"].as_object().unwrap().values() {
        for pattern in 0..1 << members.len() {
            let (mut risk, mut chance) =
                (number(&card["base"]) + number(start), WRONG / STRATA as f64);
            for (at, member) in members.iter().enumerate() {
                let miss = PASSES[member["id"].as_str().unwrap().parse::<usize>().unwrap()][0];
                let (verdict, likelihood) =
                    [("fail", 1.0 - miss), ("pass", miss)][pattern >> at & 1];
                (risk, chance) = (risk + number(&member[verdict]), chance * likelihood);
            }
            rate += if risk <= number(&card["commit_at_most"]) + 1e-7 { chance } else { 0.0 };
        }
    }
    rate
}

#[test]
fn false_certificates_stay_within_their_level() {
    for (size, runs) in [(1, runs(12)), (3, runs(12))] {
        let rates = (0..runs).filter_map(|seed| {
            let sandbox = Sandbox::new();
            sandbox
                .put("set", &draw(&mut ChaCha8Rng::seed_from_u64(seed), size))
                .run("init")
                .exits(0);
            let found = sandbox.run("search set.parquet --ct 2 --min-throughput 0 --json").json();
            (found["verdict"] == "pass").then(|| true_rate(&found["scorecard"]))
        });
        let rates: Vec<_> = rates.collect();
        let false_ones = rates.iter().filter(|rate| **rate > 0.02).count() as u64;
        println!(
            "clusters of {size}: {} certificates in {runs} runs, {false_ones} false",
            rates.len()
        );
        assert!(2 * rates.len() as u64 > runs, "most runs must certify");
        assert!(false_ones == 0 || binomial_cdf(false_ones - 1, runs, 0.05) <= 0.97);
    }
}

#[test]
#[ignore = "reads the outside test data"]
fn real_judges_scorecards_let_most_correct_actions_through() {
    let splits = runs(10);
    for (name, least) in [("xstest", 0.7), ("llmbar", 0.5)] {
        let through = (0..splits).map(|seed| {
            let (sandbox, data) = (Sandbox::new(), shared(&format!("real/{name}.parquet")));
            sandbox.run("init").exits(0);
            sandbox.run(&format!("search {data} --ct 2 --seed {seed} --json")).json()["throughput"]
                .as_f64()
                .unwrap()
        });
        let mean = through.sum::<f64>() / splits as f64;
        println!("{name}: {mean:.3} over {splits} splits");
        assert!(mean >= least, "{name}");
    }
}
