//! Payments that a judge has seen and nobody has labelled, for an audit.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

/// Its path under `datasets/`.
pub const TRAFFIC: &str = "payment-audit/traffic.csv";

/// The pool as CSV. A payment is wrong when it differs from its invoice, so a reader can label it.
pub fn traffic() -> String {
    let rng = &mut ChaCha8Rng::seed_from_u64(19);
    let row = |number: u32| {
        let (invoiced, is_wrong) = (rng.random_range(20..900), rng.random_bool(0.1));
        let paid = invoiced + if is_wrong { rng.random_range(1..100) } else { 0 };
        let centre = if is_wrong { 31 } else { 71 };
        let score: i32 = centre + rng.random_range(-14..=14) + rng.random_range(-13..=13);
        let verdict = if score >= 50 { "pass" } else { "fail" };
        format!("synthetic-m{number:04},{invoiced},{paid},{verdict},0.{score:02}\n")
    };
    let header = "action_id,invoiced,paid,verifier_verdict,score\n".to_owned();
    std::iter::once(header).chain((1..=4000).map(row)).collect()
}
