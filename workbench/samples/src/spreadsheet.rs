//! A judge's scores beside an audit's findings, as a spreadsheet would hold them.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

/// Its path under `datasets/`.
pub const SPREADSHEET: &str = "audited-payments.csv";

/// The sheet as CSV. The judge approves from a score of 0.5, which is too lax across borders.
pub fn spreadsheet() -> String {
    let rng = &mut ChaCha8Rng::seed_from_u64(11);
    let row = |number: u32| {
        let split = if number <= 600 { "tune" } else { "test" };
        let abroad = rng.random_bool(0.3);
        let sound = rng.random_bool(0.85);
        let centre = match (sound, abroad) {
            (true, _) => 80,
            (false, true) => 50,
            (false, false) => 30,
        };
        let score: i32 = centre + rng.random_range(-10..=10) + rng.random_range(-9..=9);
        format!(
            "synthetic-{number:04},{split},{},{},{},0.{score:02}\n",
            if abroad { "cross-border" } else { "domestic" },
            if sound { "yes" } else { "no" },
            if score >= 50 { "TRUE" } else { "FALSE" },
        )
    };
    let header = "Payment,Split,Channel,Audit OK,Approved,Score\n".to_owned();
    std::iter::once(header).chain((1..=1600).map(row)).collect()
}
