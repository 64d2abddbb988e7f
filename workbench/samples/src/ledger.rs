//! The negative suite of the ledger check: balanced entries, half of them with one planted fault.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

/// Its path under `datasets/`.
pub const LEDGER_SUITE: &str = "ledger-check/negative.jsonl";
/// The same for the good entries that `laas suite` starts from.
pub const LEDGER_ENTRIES: &str = "ledger-check/entries.jsonl";
const FAULTS: [&str; 5] =
    ["off-by-a-cent", "missing-leg", "wrong-sign", "mixed-currency", "unreadable-amount"];

fn amount(cents: i64) -> String {
    format!("{}{}.{:02}", if cents < 0 { "-" } else { "" }, cents.abs() / 100, cents.abs() % 100)
}

/// The suite's controls, which balance.
pub fn ledger_entries() -> String {
    let (suite, labels) = (ledger_suite(), r#""stratum":"control","ground_truth":"correct","#);
    suite.lines().filter(|it| it.contains(labels)).map(|it| it.replace(labels, "") + "\n").collect()
}

/// The cases, as JSON Lines.
pub fn ledger_suite() -> String {
    let rng = &mut ChaCha8Rng::seed_from_u64(4);
    let strata = FAULTS.into_iter().flat_map(|fault| [fault, "control"]).cycle().take(120);
    let case = |(number, stratum): (usize, &str)| {
        let size = 10_i64.pow(rng.random_range(3..17));
        let (net, fee) = (rng.random_range(1..size), rng.random_range(1..1000));
        let last = match stratum {
            "off-by-a-cent" => Some((amount(fee + 1), "EUR")),
            "missing-leg" => None,
            "wrong-sign" => Some((amount(-fee), "EUR")),
            "mixed-currency" => Some((amount(fee), "USD")),
            "unreadable-amount" => Some((amount(fee).replace('.', ","), "EUR")),
            _ => Some((amount(fee), "EUR")),
        };
        let legs = [(amount(-net - fee), "EUR"), (amount(net), "EUR")].into_iter().chain(last);
        let postings: Vec<_> = legs
            .map(|(sum, unit)| format!(r#"{{"amount":"{sum}","currency":"{unit}"}}"#))
            .collect();
        let (truth, postings) =
            (if stratum == "control" { "correct" } else { "wrong" }, postings.join(","));
        format!(
            "{{\"action_id\":\"synthetic-entry-{number:03}\",\"stratum\":\"{stratum}\",\
             \"ground_truth\":\"{truth}\",\"input\":{{\"postings\":[{postings}]}}}}\n"
        )
    };
    (1..).zip(strata).map(case).collect()
}
