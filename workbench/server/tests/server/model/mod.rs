//! Drives the gate and a model of its invariants with the same random operations.
//!
//! The gate may be stricter than the model, and never laxer. `LAAS_MODEL_OPERATIONS` lengthens the
//! run, and `LAAS_MODEL_SEED` moves it.

mod operations;
mod rules;

use std::collections::BTreeMap;
use std::sync::Mutex;

use operations::World;

const EPISODE: u64 = 500;
/// Each of these must at some time be all that stands between a request and its dispatch. A gate
/// that lacked the rule would then have been caught.
const TESTED: [&str; 27] = [
    "a changed actor",
    "a defeater that held",
    "a displaced run",
    "a failure",
    "a file that was dated again",
    "a full window",
    "a grant for a lower tier",
    "a grant for trusted input",
    "a grant from other rules",
    "a late approval",
    "a model that was worn down",
    "a refusal",
    "a rejected action",
    "a run under other rules",
    "a self-check in place of the verifier",
    "a spent or revoked grant",
    "a spent pass",
    "a state that was put back",
    "an alarm",
    "an expired grant",
    "an undeclared argument",
    "an unknown effect, respelt",
    "an unlisted currency",
    "another artifact",
    "another party at the commit",
    "another principal's grant",
    "legs above the amount",
];

#[derive(Debug, Default)]
pub struct Tally {
    /// Requests that the model would let through, and those of them that the gate did.
    pub allowed: u64,
    pub dispatched: u64,
    /// For each rule, the requests that it alone forbade.
    pub sole_reasons: BTreeMap<&'static str, u64>,
}

#[test]
fn the_gate_is_never_laxer_than_the_model() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let (operations, first) =
        (setting("LAAS_MODEL_OPERATIONS", 4000), setting("LAAS_MODEL_SEED", 0));
    let seeds = Mutex::new(first..first + operations.div_ceil(EPISODE));
    let play = || {
        let mut tally = Tally::default();
        for seed in std::iter::from_fn(|| seeds.lock().unwrap().next()) {
            let mut world = World::new(seed, &mut tally);
            (0..EPISODE).for_each(|_| world.step());
        }
        tally
    };
    let mut tally = Tally::default();
    std::thread::scope(|threads| {
        let cores = 0..std::thread::available_parallelism().unwrap().get();
        for player in Vec::from_iter(cores.map(|_| threads.spawn(play))) {
            let Tally { allowed, dispatched, sole_reasons } = player.join().unwrap();
            tally.allowed += allowed;
            tally.dispatched += dispatched;
            for (rule, count) in sole_reasons {
                *tally.sole_reasons.entry(rule).or_default() += count;
            }
        }
    });
    println!("{operations} operations: {tally:#?}");
    assert!(tally.dispatched * 20 >= operations, "{tally:#?}");
    // The model knows nothing of stale receipts, changed contexts or a full queue.
    assert!(tally.dispatched * 3 >= tally.allowed * 2, "{tally:#?}");
    let untested =
        Vec::from_iter(TESTED.iter().filter(|rule| !tally.sole_reasons.contains_key(*rule)));
    assert!(untested.is_empty(), "{untested:?}");
}
