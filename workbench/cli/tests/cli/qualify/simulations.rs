//! False passes along the whole path: an analyst chooses, samples and retries, and the real command
//! judges. Every simulated verifier is exactly at its limit.
//!
//! `LAAS_SIMULATION_RUNS` lengthens them.

use laas_samples::Set;
use laas_stats::{Alpha, JointTable, binomial_cdf, cp_upper};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::claims::{at_ct2, stack_of};
use super::old_verdicts::with_ids;
use crate::harness::*;

const TOLERANCE: f64 = 0.02;
const TRIES: usize = 8;

/// Each run says whether it passed, and whether it would have without the safeguard.
fn simulate(name: &str, level: f64, run: impl Fn(&mut ChaCha8Rng) -> [bool; 2]) {
    let runs = std::env::var("LAAS_SIMULATION_RUNS").map_or(20, |runs| runs.parse().unwrap());
    let outcomes: Vec<_> =
        (0..runs).map(|seed| run(&mut ChaCha8Rng::seed_from_u64(seed))).collect();
    let [passes, unguarded] = [0, 1].map(|at| outcomes.iter().filter(|run| run[at]).count() as u64);
    println!("{name}: {passes} of {runs} pass; {unguarded} without the safeguard");
    let exceeds = |passes: u64| passes > 0 && binomial_cdf(passes - 1, runs, level) > 0.97;
    assert!(!exceeds(passes), "{name}: {passes} of {runs}");
    assert!(exceeds(unguarded), "{name} must be able to fail");
}

fn passes(sandbox: &Sandbox, command: &str) -> bool {
    let run = sandbox.run(command);
    assert!(run.code < 3, "{}", run.err);
    run.code == 0
}

fn within(escapes: usize, cases: usize, candidates: u64) -> bool {
    cp_upper(escapes as u64, cases as u64, Alpha::STANDARD.split(candidates)) <= TOLERANCE
}

fn labels(wrong: bool, passed: bool) -> String {
    format!(
        "{},{}",
        ["correct", "wrong"][usize::from(wrong)],
        ["fail", "pass"][usize::from(passed)]
    )
}

#[test]
fn the_best_stack_of_three_among_twenty() {
    simulate("best stack", 0.05, |rng| {
        let (cases, wrong_share) = (800, 0.5);
        let miss = (TOLERANCE / wrong_share).cbrt();
        let wrong = (0..cases).filter(|_| rng.random_bool(wrong_share)).count();
        let missed: Vec<Vec<_>> =
            (0..20).map(|_| (0..wrong).map(|_| rng.random_bool(miss)).collect()).collect();
        let stacks = (0..20).flat_map(|a| (0..a).flat_map(move |b| (0..b).map(move |c| [a, b, c])));
        let escapes = |[a, b, c]: [usize; 3]| {
            (0..wrong).filter(|&at| missed[a][at] && missed[b][at] && missed[c][at]).count()
        };
        let best = stacks.min_by_key(|stack| escapes(*stack)).unwrap();
        let rows = missed.iter().enumerate().flat_map(|(judge, missed)| {
            (0..cases).map(move |at| {
                format!("{at},j{judge},{}\n", labels(at < wrong, at >= wrong || missed[at]))
            })
        });
        let sandbox = at_ct2();
        stack_of(&sandbox, &best);
        sandbox.write(
            "set.csv",
            "action_id,verifier_id,ground_truth,verifier_verdict\n".to_owned()
                + &rows.collect::<String>(),
        );
        sandbox.edit("plan.toml", "backtest.parquet", "set.csv");
        [passes(&sandbox, "qualify plan.toml"), within(escapes(best), cases, 20)]
    });
}

/// Every blocked action and one pass in twenty, from a judge that misses half of the wrong 4%.
fn audited(rng: &mut ChaCha8Rng) -> Set {
    (0..30_000).fold(Set::new(LABELS), |set, _| {
        let wrong = rng.random_bool(2.0 * TOLERANCE);
        let passed = rng.random_bool(if wrong { 0.5 } else { 0.99 });
        let labelled = !passed || rng.random_bool(0.05);
        if labelled { set.with(1, &labels(wrong, passed)) } else { set }
    })
}

#[test]
fn all_blocks_and_an_audit_of_passes() {
    simulate("rows chosen by verdict", 0.05, |rng| {
        let sandbox = at_ct2();
        sandbox.put("backtest", &audited(rng)).edit("plan.toml", "sampling = \"random\"", "");
        [
            passes(&sandbox, "qualify plan.toml"),
            passes(&sandbox, "backtest backtest.parquet --ct 2"),
        ]
    });
}

#[test]
fn the_same_audit_monitored() {
    simulate("monitored by verdict", 0.05, |rng| {
        let (sandbox, monitor) = (Sandbox::new(), "monitor set.parquet --ct 2");
        sandbox.put("set", &audited(rng));
        [passes(&sandbox, monitor), passes(&sandbox, &format!("{monitor} --sampling random"))]
    });
}

#[test]
fn each_input_under_ten_ids() {
    simulate("copies", 0.05, |rng| {
        let set = (0..150).fold(Set::new("input ground_truth verifier_verdict"), |set, input| {
            let wrong = rng.random_bool(0.4);
            set.with(
                10,
                &format!("{input},{}", labels(wrong, !wrong || rng.random_bool(TOLERANCE / 0.4))),
            )
        });
        let escapes = set.rows.iter().filter(|row| row[2..] == ["wrong", "pass"]).count();
        [passes(at_ct2().put("backtest", &set), "qualify plan.toml"), within(escapes, 1500, 1)]
    });
}

#[test]
fn phi_tried_again_and_again() {
    simulate("retries of phi", 0.075, |rng| {
        // Both err on a tenth of the cases, and phi is 0.2.
        let mut table = || {
            let mut cells = [0; 4];
            for draw in (0..1000).map(|_| rng.random::<f64>()) {
                cells[[0.028, 0.1, 0.172].iter().filter(|edge| draw >= **edge).count()] += 1;
            }
            cells
        };
        let tables: Vec<_> = (0..2 * TRIES).map(|_| table()).collect();
        let admitted = |cells: &[usize; 4]| {
            JointTable::from(cells.map(|n| n as u64)).phi_upper(Alpha::STANDARD).unwrap() <= 0.2
        };
        // No try after the last that the standard's level admits could pass at a tighter one.
        let worth_trying = tables.iter().rposition(admitted).map_or(0, |last| last + 1);
        let sandbox = Sandbox::ready();
        let mut tries = tables.iter().take(worth_trying).enumerate();
        let passed = tries.any(|(at, cells)| {
            passes(
                sandbox.put("hard", &with_ids(joint_set(*cells), &format!("{at}-"))),
                "qualify plan.toml",
            )
        });
        [passed, worth_trying > 0]
    });
}

#[test]
fn a_suite_tried_again_with_each_new_version() {
    simulate("retries of the suite", 0.075, |rng| {
        // Ten cases catch this rate of misses 95% of the time.
        let miss = 1.0 - 0.05_f64.powf(0.1);
        let sandbox = Sandbox::ready();
        sandbox.edit("plan.toml", "\"model\"", "'human'").edit(
            "plan.toml",
            "[\"payee\", \"amount\"]",
            "['payee']",
        );
        let plan = sandbox.read("plan.toml");
        let caught: Vec<_> =
            (0..TRIES).map(|_| (0..).take_while(|_| !rng.random_bool(miss)).count()).collect();
        let worth_trying = caught.iter().rposition(|&run| run >= 10).map_or(0, |last| last + 1);
        // The analyst offers just as many cases as each try needs.
        let mut tries =
            caught.iter().zip([10, 16, 19, 20, 22, 23, 24, 25]).take(worth_trying).enumerate();
        let passed = tries.any(|(at, (&caught, needed))| {
            let suite = Set::new("stratum ground_truth verifier_verdict").with(30, ",correct,pass");
            let suite = suite
                .with(caught.min(needed), "payee,wrong,fail")
                .with(needed.saturating_sub(caught), "payee,wrong,pass");
            sandbox
                .write("prompt.txt", at.to_string())
                .write("plan.toml", plan.replace("1.0.0", &format!("1.{at}.0")));
            sandbox.put("negative", &with_ids(suite, &format!("{at}-")));
            passes(
                sandbox.put("backtest", &with_ids(backtest_set(1500, 0), &format!("{at}-"))),
                "qualify plan.toml",
            )
        });
        [passed, worth_trying > 0]
    });
}
