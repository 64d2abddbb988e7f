//! Decisions on synthetic counts.
#![cfg(test)]

mod search;

use std::collections::BTreeMap;

use laas_counts::{Answer, Cell, Counts, Origin, Sample, Slice, Tally, Truth, VerifierCounts};
use laas_engine::backtest::{self, Backtest, Weights};
use laas_engine::monitor::{Stream, monitor};
use laas_engine::{EscapeRate, Verdict, independence, negative, text, verifier_informative};
use laas_evidence::Digest;
use laas_policy::{BUILT_IN_BUNDLE, Bundle, Tier};
use laas_stats::{Alpha, JointTable, Rate};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

const ESCAPE: Cell = Cell { truth: Truth::Wrong, answer: Answer::Pass, own_truth: Truth::Wrong };
const CATCH: Cell = Cell { truth: Truth::Wrong, answer: Answer::Fail, own_truth: Truth::Correct };
const BLOCK: Cell = Cell { truth: Truth::Correct, answer: Answer::Fail, own_truth: Truth::Wrong };
const CLEAN: Cell = Cell { truth: Truth::Correct, answer: Answer::Pass, own_truth: Truth::Correct };

fn bundle() -> Bundle {
    Bundle::parse(BUILT_IN_BUNDLE).unwrap()
}

fn table(cells: [u64; 4]) -> Tally {
    [ESCAPE, CATCH, BLOCK, CLEAN].into_iter().zip(cells).collect()
}

fn counts(sample: Sample, slices: Vec<Slice>) -> Counts {
    Counts {
        listed: Vec::new(),
        origin: Origin {
            dataset_sha256: Digest::of(""),
            selection: Default::default(),
            mapping: None,
            counted_by: None,
        },
        verifiers_in_set: 1,
        verifiers: vec![None],
        has_tiers: false,
        has_verdicts: true,
        has_own_truth: true,
        groups: vec![VerifierCounts { sample, slices, ..Default::default() }],
    }
}

fn slice(value: usize, tally: Tally) -> Slice {
    Slice {
        column: "stratum".into(),
        value: Some(value.to_string()),
        sample: Sample::independent(tally),
    }
}

fn run(counts: &Counts, bundle: &Bundle, settings: &backtest::Settings) -> Backtest {
    backtest::one(counts, None, Tier::CT2, bundle, settings).unwrap().content
}

#[test]
fn the_decision_vectors_match() {
    let vectors: Value =
        serde_json::from_str(include_str!("../../../stats/tests/stats/vectors.json")).unwrap();
    let entries = |name: &str| {
        vectors[name].as_array().unwrap().iter().map(|entry| (&entry["in"], &entry["out"]))
    };
    let alpha = |input: &Value| Alpha::try_from(input["alpha"].as_f64().unwrap()).unwrap();
    let verdicts = entries("escape_verdict").map(|(input, expected)| {
        let [k, n] = ["k", "n"].map(|key| input[key].as_u64().unwrap());
        let bundle =
            Bundle::parse(&BUILT_IN_BUNDLE.replace("0.02,", &format!("{},", input["t"]))).unwrap();
        let settings = backtest::Settings { alpha: alpha(input), ..Default::default() };
        let result =
            run(&counts(Sample::independent(table([k, 0, 0, n - k])), vec![]), &bundle, &settings);
        assert_eq!(json!(result.verdict), *expected, "{input}");
    });
    let informative = entries("verifier_informative").map(|(input, expected)| {
        let sample =
            Sample::independent(table(serde_json::from_value(input["table"].clone()).unwrap()));
        assert_eq!(json!(verifier_informative(&sample, alpha(input))), *expected, "{input}");
    });
    assert_eq!((verdicts.count(), informative.count()), (8, 15));
}

/// Whether each of the engine's tests passes these rows.
fn passes(rows: &[Cell], cluster_size: usize) -> [bool; 9] {
    let tally = |rows: &[Cell]| rows.iter().map(|cell| (*cell, 1)).collect::<Tally>();
    let mut kinds = BTreeMap::new();
    rows.chunks(cluster_size)
        .filter(|_| cluster_size > 1)
        .for_each(|c| *kinds.entry(tally(c)).or_default() += 1);
    let sample =
        Sample { clusters: kinds.into_iter().collect(), ..Sample::independent(tally(rows)) };
    let counts = counts(
        sample.clone(),
        rows.chunks(600).map(tally).enumerate().map(|(at, t)| slice(at, t)).collect(),
    );

    let share = |share: f64| Rate::try_from(share).unwrap();
    let weights =
        Weights::new("stratum".into(), [("0".into(), share(0.6)), ("1".into(), share(0.4))]).ok();
    let (bundle, plain) = (bundle(), backtest::Settings::default());
    let phi = |judging| {
        independence::one(
            &counts,
            None,
            &bundle,
            independence::Settings { judging, ..Default::default() },
        )
    };
    let suite = negative::Settings {
        covers: vec!["0".into()],
        min_per_category: 10,
        min_controls: 30,
        must_repeat: false,
        alpha: None,
    };
    let stream = Stream {
        verifier: None,
        version: None,
        tier: Tier::CT2,
        outcomes: &Vec::from_iter(rows.iter().map(|cell| (*cell).into())),
        is_independent: sample.clusters.is_empty(),
        origin: &counts.origin,
    };
    let watch = |decided_on| {
        let settings =
            laas_engine::monitor::Settings { alpha: Alpha::STANDARD, horizon: 10_000, decided_on };
        monitor(&stream, &Default::default(), share(0.02), settings).unwrap().verdict
    };
    let result = run(&counts, &bundle, &plain);
    let verdicts = [
        result.verdict,
        run(&counts, &bundle, &backtest::Settings { weights, ..plain }).verdict,
        phi(false).unwrap().verdict,
        phi(true).unwrap().verdict,
        negative::judge(&counts, &suite).unwrap().verdict,
        watch(EscapeRate::EscapesPerAction),
        watch(EscapeRate::EscapesPerCommit),
        run(
            &counts,
            &bundle,
            &backtest::Settings { decided_on: EscapeRate::EscapesPerCommit, ..Default::default() },
        )
        .verdict,
    ];
    std::array::from_fn(|at| {
        verdicts.get(at).map_or(result.verifier_informative, |v| *v == Verdict::Pass)
    })
}

#[test]
fn replacing_a_known_value_by_a_missing_one_never_turns_a_non_pass_into_a_pass() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let mut seen = [[false; 2]; 9];
    for round in 0..160 {
        let cluster_size = [1, 1, 1, 3][round % 4];
        let (misses, blocks) =
            (rng.random_range(0.0..0.5_f64).powi(2), rng.random_range(0.0..1.0_f64).powi(4));
        let mut rows: Vec<_> = (0..1200)
            .map(|_| match rng.random_bool(0.08) {
                true => [CATCH, ESCAPE][usize::from(rng.random_bool(misses))],
                false => [CLEAN, BLOCK][usize::from(rng.random_bool(blocks))],
            })
            .collect();
        let mut before = passes(&rows, cluster_size);
        for _ in 0..4 {
            // Errors are what one would want to hide, so each kind of row is hit equally often.
            let kind = [ESCAPE, CATCH, BLOCK, CLEAN][rng.random_range(0..4)];
            let fields = rng.random_range(1..8);
            for row in rows.iter_mut().filter(|row| **row == kind).take(rng.random_range(1..6)) {
                row.truth = if fields & 1 > 0 { Truth::Unknown } else { row.truth };
                row.answer = if fields & 2 > 0 { Answer::Missing } else { row.answer };
                row.own_truth = if fields & 4 > 0 { Truth::Unknown } else { row.own_truth };
            }
            let after = passes(&rows, cluster_size);
            assert!(
                before.iter().zip(after).all(|(before, after)| *before || !after),
                "round {round}"
            );
            seen.iter_mut().zip(before).for_each(|(seen, passed)| seen[usize::from(passed)] = true);
            before = after;
        }
    }
    assert_eq!(seen, [[true; 2]; 9], "every test must be seen both to pass and not to");
}

#[test]
fn missing_values_get_the_highest_phi_bound_of_any_filling() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for _ in 0..40 {
        let known = [0..30, 1..80, 1..80, 5..1000].map(|range| rng.random_range(range));
        let (neither, no_verifier, no_actor) =
            (rng.random_range(0..12), rng.random_range(0..4), rng.random_range(0..4));
        let mut tally = table(known);
        tally.add(Cell { truth: Truth::Unknown, own_truth: Truth::Unknown, ..CLEAN }, neither);
        tally.add(Cell { own_truth: Truth::Unknown, ..CATCH }, no_verifier);
        tally.add(Cell { truth: Truth::Unknown, ..CLEAN }, no_actor);

        let mut tables = std::collections::BTreeSet::from([known]);
        for (rows, cells) in
            [(neither, &[0, 1, 2, 3][..]), (no_verifier, &[0, 1]), (no_actor, &[1, 3])]
        {
            for _ in 0..rows {
                let add = |table: [u64; 4]| {
                    cells.iter().map(move |&cell| {
                        std::array::from_fn(|at| table[at] + u64::from(at == cell))
                    })
                };
                tables = tables.into_iter().flat_map(add).collect();
            }
        }
        let highest = tables
            .into_iter()
            .filter_map(|t| JointTable::from(t).phi_upper(Alpha::STANDARD))
            .fold(-1.0, f64::max);
        let result = independence::one(
            &counts(Sample::independent(tally), vec![]),
            None,
            &bundle(),
            Default::default(),
        );
        assert!((result.unwrap().phi_upper.unwrap() - highest).abs() < 1e-12);
    }
}

#[test]
fn twenty_slices_at_the_tolerance_are_rarely_flagged() {
    let (rng, bundle) = (&mut ChaCha8Rng::seed_from_u64(3), bundle());
    let flagged = (0..400).filter(|_| {
        let escapes: Vec<_> =
            (0..20).map(|_| (0..200).filter(|_| rng.random_bool(0.02)).count() as u64).collect();
        let slices = escapes
            .iter()
            .enumerate()
            .map(|(at, &k)| slice(at, table([k, 0, 0, 200 - k])))
            .collect();
        let total: u64 = escapes.iter().sum();
        let result = run(
            &counts(Sample::independent(table([total, 0, 0, 4000 - total])), slices),
            &bundle,
            &Default::default(),
        );
        result.slices.iter().any(|slice| slice.exceeds_tolerance)
    });
    let flagged = flagged.count();
    println!("slices: {:.2}%", flagged as f64 / 4.0);
    assert!((1..=20).contains(&flagged), "{flagged} of 400");
}

#[test]
fn displayed_bounds_are_rounded_away_from_a_pass() {
    assert_eq!(
        [0.020_000_1, 0.005_000_01, 0.000_001_231, 1.0].map(text::percent_up),
        ["2.01%", "0.501%", "0.000124%", "100.00%"]
    );
    assert_eq!(
        (text::percent_down(0.019_999), text::phi_up(0.200_01)),
        ("1.99%".into(), "0.201".into())
    );
}
