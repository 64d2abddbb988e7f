//! `vectors.json` was computed apart from this code, with SciPy and 40-digit arithmetic.

use laas_stats::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{ALPHA, assert_close, clusters, rate};

fn field<T: DeserializeOwned>(input: &Value, name: &str) -> T {
    serde_json::from_value(input[name].clone()).unwrap()
}

fn compute(function: &str, input: &Value) -> Value {
    let count = |name| field::<u64>(input, name);
    let share = |name| field::<Rate>(input, name);
    let alpha = field::<Option<Alpha>>(input, "alpha").unwrap_or(ALPHA);
    let table = || JointTable::from(field::<[u64; 4]>(input, "table"));
    let sample = || clusters(field::<Vec<[u64; 3]>>(input, "clusters"), count("max_size"));
    match function {
        "cp_upper" => json!(cp_upper(count("k"), count("n"), alpha)),
        "cp_lower" => json!(cp_lower(count("k"), count("n"), alpha)),
        "wilson_upper" => json!(wilson_upper(count("k"), count("n"), alpha)),
        "anytime_upper" => json!(anytime_upper(count("k"), count("n"), alpha)),
        "sample_floor" => json!(sample_floor(share("t"), alpha)),
        "phi_point" => json!(table().phi()),
        "phi_max" => json!(table().phi_max()),
        "phi_upper" => json!(table().phi_upper(alpha)),
        "cluster_upper" => json!(sample().upper(alpha)),
        "cluster_pvalue" => json!(sample().p_value(field(input, "u"))),
        "phi_cluster_upper" => {
            let rows: Vec<(u64, f64, f64, f64, f64)> = field(input, "tables");
            let tables: Vec<_> = rows.iter().map(|&(m, a, b, c, d)| ([a, b, c, d], m)).collect();
            json!(phi_cluster_upper(&tables, count("max_size"), alpha))
        }
        "stratified_upper" => {
            let rows: Vec<(u64, u64, f64)> = field(input, "strata");
            let strata =
                rows.iter().map(|&(events, size, weight)| Stratum { events, size, weight });
            json!(stratified_upper(&strata.collect::<Vec<_>>(), alpha))
        }
        "attempt_alpha" => {
            // The vector is the retry formula alone; a first attempt gets twice that.
            let level = attempt_alpha(count("attempt"), count("candidates"), alpha).get();
            json!(if count("attempt") == 1 { level / 2.0 } else { level })
        }
        "cusum" => {
            let escapes: Vec<u64> = field(input, "escape_positions");
            let mut cusum = Cusum::new(share("t"), count("horizon"), alpha).unwrap();
            let alarm = (1..=count("n")).find(|case| cusum.observe(escapes.contains(case)));
            json!({"limit": cusum.limit(), "statistic": cusum.statistic(), "alarm_at": alarm})
        }
        "tango_interval" => {
            let counts = Discordance { worse: count("b"), better: count("c"), pairs: count("n") };
            json!(tango_interval(counts, alpha))
        }
        "mcnemar" => {
            let test = mcnemar(count("b"), count("c"));
            json!({"p_worse": test.p_worse, "p_two_sided": test.p_two_sided})
        }
        "max_escapes" => json!(max_escapes(count("n"), share("t"), alpha).map_or(-1, |k| k as i64)),
        "pass_probability" => json!(pass_probability(count("n"), share("t"), share("rate"), alpha)),
        "plan_n" => plan_n(share("t"), share("rate"), share("power"), alpha)
            .map_or(Value::Null, |size| json!({"first": size.first, "stable": size.stable})),
        "phi_power" => {
            let (actor_rate, verifier_rate) = (share("actor_rate"), share("verifier_rate"));
            let scenario = PhiScenario { actor_rate, verifier_rate, phi: field(input, "phi") };
            json!(phi_power(count("n"), scenario, field(input, "limit"), alpha))
        }
        "ltt_threshold" => {
            let scores: Vec<f64> = field(input, "wrong_scores");
            let mut grid: Vec<f64> = field(input, "grid");
            grid.sort_by(|a, b| b.total_cmp(a));
            json!(laxest_certified(&grid, |threshold| {
                let escapes = scores.iter().filter(|score| *score >= threshold).count();
                cp_upper(escapes as u64, count("n"), alpha) <= share("t").get()
            }))
        }
        other => panic!("no test computes `{other}`"),
    }
}

fn agrees(actual: &Value, expected: &Value, absolute: f64) -> bool {
    match (actual, expected) {
        (Value::Number(a), Value::Number(e)) if a.is_f64() => {
            let (a, e) = (a.as_f64().unwrap(), e.as_f64().unwrap());
            (a - e).abs() <= 1e-9 * e.abs() + absolute
        }
        (Value::Array(a), Value::Array(e)) => {
            a.len() == e.len() && a.iter().zip(e).all(|(a, e)| agrees(a, e, absolute))
        }
        (Value::Object(a), Value::Object(e)) => e.iter().all(|(k, e)| agrees(&a[k], e, absolute)),
        _ => actual == expected,
    }
}

#[test]
fn every_vector_matches() {
    let vectors: Value = serde_json::from_str(include_str!("vectors.json")).unwrap();
    // These two are decisions, which the engine's tests check against the same file.
    let elsewhere = ["about", "escape_verdict", "verifier_informative"];
    let mut checked = 0;
    for (key, entries) in vectors.as_object().unwrap() {
        for entry in
            entries.as_array().filter(|_| !elsewhere.contains(&&**key)).into_iter().flatten()
        {
            let function = entry["function"].as_str().unwrap_or(key);
            let actual = compute(function, &entry["in"]);
            let absolute = if function == "phi_power" { 1e-8 } else { 0.0 };
            assert!(agrees(&actual, &entry["out"], absolute), "{function}: {actual} for {entry}");
            checked += 1;
        }
    }
    assert_eq!(checked, 269);
}

#[test]
fn a_million_clusters_give_the_reference_bound() {
    let rows = [[970_000, 0, 10], [24_000, 1, 10], [5_000, 3, 10], [1_000, 10, 10]];
    assert_close(clusters(rows, 10).upper(ALPHA), 0.004_968_536_661, 1e-9);
}

#[test]
fn phi_planning_gives_the_reference_table() {
    let rates = [0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5];
    let independent = [3400, 1800, 1000, 1000, 1000, 1000, 1000];
    let correlated = [19400, 10000, 5300, 2500, 1500, 1100, 1000];
    for (phi, expected) in [(0.0, independent), (0.1, correlated)] {
        let cases = rates.map(|both| {
            let scenario = PhiScenario { actor_rate: rate(both), verifier_rate: rate(both), phi };
            plan_phi_n(scenario, 0.2, rate(0.8), 1000, ALPHA).unwrap()
        });
        assert_eq!(cases, expected);
    }
}
