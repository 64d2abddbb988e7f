//! What passes the memory budget goes to disk, and changes nothing.

use laas_counts::{Cell, EscapeChange, Selection};
use laas_evalset::{Dataset, Query, Table, pair};
use laas_evidence::Digest;
use laas_samples::Set;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::LABELS;
use crate::invariance::{by_stratum, random_set};

/// A few blocks for each partition, so that every set here is spilled many times.
const TINY: usize = 20_000;

fn dataset(set: &Set, budget: usize) -> Dataset {
    let batch = set.batch().unwrap();
    let columns = batch.schema().fields().iter().map(|field| field.name().clone()).collect();
    let halves = [0, 1].map(|half| {
        let (start, end) = (half * batch.num_rows() / 2, (half + 1) * batch.num_rows() / 2);
        batch.slice(start, end - start)
    });
    let table = Table::new("set".into(), Digest::of(""), columns, halves.into());
    Dataset::new(vec![Box::new(table)], None).unwrap().with_memory_budget(budget)
}

fn numbered(ids: impl Iterator<Item = u32>, labels: impl Fn(u32) -> &'static str) -> Set {
    let mut set = Set::new(LABELS);
    ids.for_each(|id| set.push(&format!("{id},{}", labels(id))));
    set
}

#[test]
fn counts_are_the_same() {
    let stack = Selection { all_of: vec!["a".into(), "b".into()], ..Selection::default() };
    for extra in [&["cluster"][..], &["actor_id"], &["cluster", "epoch"]] {
        let set = random_set(&mut ChaCha8Rng::seed_from_u64(6), 7000, extra);
        for query in [by_stratum(), Query { selection: stack.clone(), ..Query::default() }] {
            let count = |budget| dataset(&set, budget).count(&query).unwrap();
            assert!(count(TINY) == count(usize::MAX));
        }
    }
}

#[test]
fn one_repeat_is_found_and_so_is_one_id_on_most_rows() {
    let refusal = |ids: &mut dyn Iterator<Item = u32>| {
        let set = numbered(ids, |_| "correct,pass");
        dataset(&set, TINY).count(&Query::default()).unwrap_err().to_string()
    };
    assert_eq!(
        refusal(&mut (0..120_000).chain([77])),
        "action_id `77` is repeated: `set` row 78 and `set` row 120001"
    );
    assert_eq!(
        refusal(&mut (0..250_000).map(|row| row.min(9))),
        "action_id `9` is repeated: `set` row 10 and `set` row 11"
    );
    assert!(refusal(&mut (0..30_000).chain(0..30_000)).contains("is repeated"));
}

#[test]
fn a_cluster_that_holds_most_rows_is_counted_whole() {
    let mut set = Set::new(&format!("{LABELS} cluster"));
    for row in 0..150_000 {
        let truth = if row % 100 == 0 { "wrong" } else { "correct" };
        set.push(&format!("{row},{truth},pass,{}", row.min(1000) / 100));
    }
    let sample = dataset(&set, TINY).count(&Query::default()).unwrap().groups.remove(0).sample;
    let kinds =
        sample.clusters.iter().map(|(t, copies)| (t.count(Cell::escaped), t.rows(), *copies));
    assert_eq!(kinds.collect::<Vec<_>>(), [(1, 100, 10), (1490, 149_000, 1)]);
}

#[test]
fn sets_of_different_sizes_are_paired_exactly() {
    let small =
        numbered(45_000..55_000, |id| if id % 10 == 0 { "wrong,pass" } else { "wrong,fail" });
    let large = numbered(0..50_000, |id| if id % 25 == 0 { "wrong,pass" } else { "wrong,fail" });
    // Of the 5,000 shared ids, 500 escape in one set, 200 in the other, and 100 of those in both.
    for (before, after, expected, first_caught) in [
        (&small, &large, [100, 400, 5_000, 45_000], "45010"),
        (&large, &small, [400, 100, 45_000, 5_000], "45025"),
    ] {
        let sets = [before, after].map(|set| dataset(set, TINY));
        let [before, after] = sets.each_ref().map(|set| set.cases(&Query::default()).unwrap());
        let pairing = pair(&before, &after, false, 1).unwrap().remove(0);
        let changed = |change| {
            let kinds = pairing.counts.clusters.iter();
            kinds.map(|(pairs, copies)| pairs.count(|kind| kind.escape == change) * copies).sum()
        };
        let unpaired = [&pairing.counts.only_before, &pairing.counts.only_after].map(|t| t.rows());
        assert_eq!(
            [changed(EscapeChange::Worse), changed(EscapeChange::Better), unpaired[0], unpaired[1]],
            expected
        );
        assert_eq!(pairing.cases.newly_caught, [first_caught]);
    }
}
