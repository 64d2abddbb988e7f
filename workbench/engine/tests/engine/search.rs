//! The search, against reference values.

use std::collections::BTreeMap;

use laas_counts::{
    Answer, Cell, Counts, Origin, Outputs, Panel, Sample, Scorecard, Tally, Truth, VerifierCounts,
};
use laas_engine::qualify::Level;
use laas_engine::search::{self, Method, Proposal, Search, Settings};
use laas_engine::{EngineError, EscapeRate, Verdict};
use laas_policy::{BUILT_IN_BUNDLE, Bundle, Tier};
use laas_stats::{Alpha, Rate};
use serde_json::Value;

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|value| value.as_f64().unwrap_or(f64::NAN)).collect()
}

fn panel(cases: &Value) -> Panel {
    let column = |name: &str, judge: usize| {
        Vec::from_iter(cases[name].as_array().unwrap().iter().map(|row| numbers(row)[judge]))
    };
    let outputs = |judge| Outputs {
        id: format!("{judge}"),
        answers: column("verdicts", judge)
            .iter()
            .map(|v| [Answer::Fail, Answer::Abstain, Answer::Pass][(v + 1.0) as usize])
            .collect(),
        scores: column("scores", judge),
    };
    Panel {
        truths: numbers(&cases["wrong"]).iter().map(|wrong| Truth::ALL[*wrong as usize]).collect(),
        strata: numbers(&cases["stratum"]).iter().map(|at| Some(*at as u32)).collect(),
        stratum_names: ["0", "1", "2"].map(String::from).into(),
        verifiers: (0..4).map(outputs).collect(),
    }
}

fn risks(card: &Scorecard, panel: &Panel) -> Vec<f64> {
    let points = |case, at: usize| {
        card.members[at]
            .points(panel.verifiers[card.members[at].id.parse::<usize>().unwrap()].at(case))
    };
    (0..panel.truths.len())
        .map(|case| card.risk(card.start(panel.stratum(case)).unwrap(), |at| points(case, at))[0])
        .collect()
}

fn certify(
    card: &Scorecard,
    method: Method,
    vector: &Value,
    (tolerance, decided_on): (&str, EscapeRate),
    candidates: u64,
) -> Search {
    let (learned, test) = (panel(&vector["learn"]), panel(&vector["test"]));
    let origin = Origin {
        dataset_sha256: laas_evidence::Digest::of([]),
        selection: Default::default(),
        mapping: None,
        counted_by: None,
    };
    let counts_at = |card: &Scorecard| {
        let (mut tally, mut clusters) = (Tally::default(), BTreeMap::<u64, Tally>::new());
        for ((risk, &truth), cluster) in risks(card, &test)
            .into_iter()
            .zip(&test.truths)
            .zip(numbers(&vector["test"]["cluster"]))
        {
            let cell = Cell { truth, answer: card.answer(risk), own_truth: Truth::Unknown };
            tally.add(cell, 1);
            clusters.entry(cluster as u64).or_default().add(cell, 1);
        }
        let sample = Sample {
            clusters: clusters.into_values().map(|it| (it, 1)).collect(),
            ..Sample::independent(tally)
        };
        Ok::<_, EngineError>(Counts {
            origin: origin.clone(),
            verifiers_in_set: 4,
            verifiers: vec![None],
            has_tiers: false,
            has_verdicts: true,
            has_own_truth: false,
            groups: vec![VerifierCounts { sample, ..Default::default() }],
            listed: Vec::new(),
        })
    };
    let settings = Settings {
        max_verifiers: 3,
        min_throughput: Rate::try_from(0.5).unwrap(),
        max_false_block_rate: Rate::try_from(0.02).unwrap(),
        reserve: Rate::ZERO,
        seed: 0,
        strata: None,
        max_cluster_size: None,
        decided_on,
        threshold_only: false,
        lower_is_better: false,
    };
    let (level, (verifiers, unreliable)) = (Level { attempt: 1, candidates }, Default::default());
    let proposal = Proposal {
        card: card.clone(),
        method,
        panel: &learned,
        split: None,
        level,
        origin: origin.clone(),
        verifiers,
        unreliable,
    };
    let mut all = risks(card, &test);
    all.sort_by(f64::total_cmp);
    all.dedup();
    let bundle = Bundle::parse(&BUILT_IN_BUNDLE.replace("0.02", tolerance)).unwrap();
    search::certify(&proposal, &all, counts_at, (Tier::CT2, &bundle, &settings)).unwrap().content
}

#[test]
fn the_search_matches_its_reference_values() {
    let vectors: Value = serde_json::from_str(include_str!("search-vectors.json")).unwrap();
    let (tolerance, standard) = (Rate::try_from(0.02).unwrap(), EscapeRate::EscapesPerAction);
    let ids = |list: &Value| Vec::from_iter(numbers(list).iter().map(f64::to_string));
    for vector in vectors["search"].as_array().unwrap() {
        let draft = search::learn(&panel(&vector["learn"]), Some("stratum"), 3, tolerance);
        assert_eq!(draft.card.ids(), ids(&vector["judges"]));
        let weights = numbers(&vector["weights"]);
        assert_eq!(draft.fit.weights.len(), weights.len());
        assert!(
            draft
                .fit
                .weights
                .iter()
                .zip(weights)
                .all(|(ours, theirs)| (ours - theirs).abs() < 1e-6)
        );

        // A card's points are rounded to four places.
        for (rate, expected) in [
            (("0.02", standard), "commit_at_most"),
            (("0.05", EscapeRate::EscapesPerCommit), "per_commit_cut_at_5_percent"),
        ] {
            let found = certify(&draft.card, Method::Scorecard, vector, rate, 1);
            let cut = found.scorecard.unwrap().commit_at_most;
            assert!((cut - vector[expected].as_f64().unwrap()).abs() < 4e-4, "{expected}: {cut}");
            assert!(rate.1 != standard || (found.verdict == Verdict::Pass) == vector["useful"]);
        }

        let test = panel(&vector["test"]);
        let stacks = search::affordable_stacks(&test, 3, tolerance, Alpha::STANDARD).unwrap();
        let promising = search::promising_stacks(
            &test,
            3,
            tolerance,
            (Alpha::STANDARD.split(stacks), standard),
        );
        let stack = promising.iter().find_map(|card| {
            certify(card, Method::Stack, vector, ("0.02", standard), stacks).scorecard
        });
        let sorted =
            |card: Scorecard| Vec::from_iter(std::collections::BTreeSet::from_iter(card.ids()));
        assert_eq!(
            stack.map(sorted),
            vector["stack_on_test"].as_array().map(|_| ids(&vector["stack_on_test"]))
        );
    }
}
