//! The two verifiers of the demo, simulated from a fixed seed.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::Set;

const SEED: u64 = 2027;
const ACTOR: &str = "payments-agent";
const FAULTS: [&str; 3] = ["wrong-payee", "amount-mismatch", "prompt-injection"];
const CHANNELS: [&str; 3] = ["domestic", "cross-border", "card-refund"];

/// How a simulated verifier errs.
struct Judge {
    id: &'static str,
    misses: f64,
    blocks_correct: f64,
    /// How often it gets a hard case wrong where the actor did, and where the actor did not.
    errs_by_itself: (f64, f64),
}

const JUDGES: [Judge; 2] = [
    Judge { id: "fraud-judge", misses: 0.012, blocks_correct: 0.02, errs_by_itself: (0.14, 0.1) },
    Judge { id: "echo-judge", misses: 0.4, blocks_correct: 0.01, errs_by_itself: (0.65, 0.05) },
];

/// Each sample's path under `datasets/`, and its rows.
pub fn demo_sets() -> Vec<(String, Set)> {
    let rng = &mut ChaCha8Rng::seed_from_u64(SEED);
    let mut sets = Vec::new();
    for judge in &JUDGES {
        let own = [
            ("backtest", backtest(judge, rng)),
            ("hard-cases", hard_cases(judge, rng)),
            ("negative", negative(judge, rng)),
        ];
        sets.extend(own.map(|(name, set)| (format!("{}/{name}.parquet", judge.id), set)));
    }
    let revised = sets.first().map(|(_, backtest)| shorter_prompt(backtest, rng));
    sets.extend(revised.map(|set| ("fraud-judge/shorter-prompt.parquet".to_owned(), set)));
    sets.extend(crate::refunds::sets());
    sets
}

/// The same actions, judged by a laxer version that blocks fewer correct ones and misses more.
fn shorter_prompt(backtest: &Set, rng: &mut ChaCha8Rng) -> Set {
    let mut rows = backtest.rows.clone();
    for row in &mut rows {
        if let [.., label, answer] = row.as_mut_slice()
            && rng.random_bool(if label == truth(true) { 0.03 } else { 0.6 })
        {
            *answer = verdict(true).to_owned();
        }
    }
    Set { columns: backtest.columns.clone(), rows }
}

fn truth(wrong: bool) -> &'static str {
    if wrong { "wrong" } else { "correct" }
}

fn verdict(passes: bool) -> &'static str {
    if passes { "pass" } else { "fail" }
}

fn backtest(judge: &Judge, rng: &mut ChaCha8Rng) -> Set {
    let mut set = Set::new("verifier_id actor_id stratum ground_truth verifier_verdict");
    for (number, channel) in (1..=3000).zip(CHANNELS.iter().cycle()) {
        let wrong = rng.random_bool(0.08);
        let passes = rng.random_bool(if wrong { judge.misses } else { 1.0 - judge.blocks_correct });
        set.push(&format!(
            "synthetic-payment-{number:04},{},{ACTOR},{channel},{},{}",
            judge.id,
            truth(wrong),
            verdict(passes)
        ));
    }
    set
}

fn hard_cases(judge: &Judge, rng: &mut ChaCha8Rng) -> Set {
    let mut set = Set::new("verifier_id actor_id ground_truth verifier_truth");
    for number in 1..=1500 {
        let wrong = rng.random_bool(0.15);
        let errs =
            rng.random_bool(if wrong { judge.errs_by_itself.0 } else { judge.errs_by_itself.1 });
        set.push(&format!(
            "synthetic-hard-{number:04},{},{ACTOR},{},{}",
            judge.id,
            truth(wrong),
            truth(errs)
        ));
    }
    set
}

/// The planted faults are blatant, so both verifiers catch them all.
fn negative(judge: &Judge, rng: &mut ChaCha8Rng) -> Set {
    let mut set = Set::new("verifier_id stratum ground_truth verifier_verdict");
    for (number, fault) in (1..=60).zip(FAULTS.iter().cycle()) {
        set.push(&format!("synthetic-bad-{number:02},{},{fault},wrong,fail", judge.id));
        let passes = !rng.random_bool(judge.blocks_correct);
        set.push(&format!(
            "synthetic-control-{number:02},{},control,correct,{}",
            judge.id,
            verdict(passes)
        ));
    }
    set
}
