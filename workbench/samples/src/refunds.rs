//! Three judges of refunds, none good enough alone, and the person behind them.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::Set;

/// Each channel, with its share of wrong refunds.
const CHANNELS: [(&str, f64); 3] = [("store", 0.08), ("web", 0.2), ("phone", 0.4)];
/// Each judge, with how far apart it scores correct and wrong refunds, in hundredths.
const JUDGES: [(&str, i32); 3] = [("history", 17), ("receipt", 22), ("wording", 12)];

/// The sets, by their paths under `datasets/`.
pub(crate) fn sets() -> [(String, Set); 2] {
    let rng = &mut ChaCha8Rng::seed_from_u64(20);
    let mut judges = Set::new("verifier_id channel ground_truth verifier_verdict score");
    for (number, (channel, wrong_share)) in (1..=2400).zip(CHANNELS.iter().cycle()) {
        let is_wrong = rng.random_bool(*wrong_share);
        for (judge, gap) in JUDGES {
            let noise: i32 = (0..3).map(|_| rng.random_range(-13..=13)).sum();
            let score = 60 + noise - if is_wrong { gap } else { 0 };
            let truth = if is_wrong { "wrong" } else { "correct" };
            let verdict = if score >= 50 { "pass" } else { "fail" };
            judges.push(&format!(
                "refund-{number},{judge},{channel},{truth},{verdict},{}",
                f64::from(score) / 100.0
            ));
        }
    }
    let desk =
        Set::new("ground_truth verifier_verdict").with(340, "wrong,fail").with(1, "wrong,pass");
    let desk = desk.with(9, "correct,fail").with(1150, "correct,pass");
    [("refunds/judges.parquet".to_owned(), judges), ("refunds/desk.parquet".to_owned(), desk)]
}
