//! The results that the tests report on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use laas_counts::{
    Answer, CaseLists, Cell, Counts, Origin, PairKind, PairTally, Paired, Sample, Slice, Tally,
    Truth, VerifierCounts,
};
use laas_engine::backtest::{self, Backtest};
use laas_engine::compare::{Margins, compare};
use laas_engine::independence::{self, Independence};
use laas_engine::monitor::{self, Stream};
use laas_engine::qualify::{Dossier, Qualification};
use laas_engine::{Cited, EscapeRate};
use laas_evidence::{Digest, EvidenceId, EvidenceKind};
use laas_gate::live::Argument;
use laas_policy::{BUILT_IN_BUNDLE, Bundle, Tier};
use laas_registry::{Snapshot, Standing};
use laas_results::{Attempt, Compared, Context, Monitored, Results};
use laas_stats::{Alpha, Rate};
use serde::de::DeserializeOwned;
use serde_json::json;

const ESCAPE: Cell = Cell { truth: Truth::Wrong, answer: Answer::Pass, own_truth: Truth::Wrong };
const CATCH: Cell = Cell { truth: Truth::Wrong, answer: Answer::Fail, own_truth: Truth::Correct };
const BLOCK: Cell = Cell { truth: Truth::Correct, answer: Answer::Fail, own_truth: Truth::Wrong };
const CLEAN: Cell = Cell { truth: Truth::Correct, answer: Answer::Pass, own_truth: Truth::Correct };

/// How many rows escaped, were caught, were blocked though correct, and were rightly passed.
pub type Rows = [u64; 4];

pub fn bundle() -> Bundle {
    Bundle::parse(BUILT_IN_BUNDLE).unwrap()
}

pub fn context() -> Context {
    Context { files: vec!["synthetic.parquet".to_owned()], ..Context::default() }
}

fn sample(rows: Rows) -> Sample {
    Sample::independent([ESCAPE, CATCH, BLOCK, CLEAN].into_iter().zip(rows).collect::<Tally>())
}

/// Each verifier's rows, and the same strata for all of them.
fn counts(verifiers: &[(String, Rows)], strata: &[(String, Rows)]) -> Counts {
    // A scan gives its groups in order, and the engine relies on that.
    let mut verifiers = verifiers.to_vec();
    verifiers.sort();
    let slice = |(name, rows): &(String, Rows)| Slice {
        column: "stratum".into(),
        value: Some(name.clone()),
        sample: sample(*rows),
    };
    let group = |(name, rows): &(String, Rows)| VerifierCounts {
        verifier: Some(name.clone()),
        sample: sample(*rows),
        slices: strata.iter().map(slice).collect(),
        ..VerifierCounts::default()
    };
    Counts {
        listed: Vec::new(),
        origin: Origin {
            dataset_sha256: Digest::of("synthetic"),
            selection: Default::default(),
            mapping: None,
            counted_by: None,
        },
        verifiers_in_set: verifiers.len() as _,
        verifiers: verifiers.iter().map(|(name, _)| Some(name.clone())).collect(),
        has_tiers: false,
        has_verdicts: true,
        has_own_truth: true,
        groups: verifiers.iter().map(group).collect(),
    }
}

pub fn judge(rows: Rows) -> Vec<(String, Rows)> {
    vec![("judge".to_owned(), rows)]
}

pub fn backtests(
    verifiers: &[(String, Rows)],
    strata: &[(String, Rows)],
) -> Results<Cited<Backtest>> {
    let counts = counts(verifiers, strata);
    let results = backtest::all(&counts, &bundle(), Some(Tier::CT2), &Default::default());
    Results::new(results.unwrap(), |result| result.verdict)
}

pub fn independence(verifiers: &[(String, Rows)]) -> Results<Cited<Independence>> {
    let results = independence::all(&counts(verifiers, &[]), &bundle(), Default::default());
    Results::new(results.unwrap(), |result| result.verdict)
}

/// A change that lets `case-1` and `case-2` escape.
pub fn comparison() -> Results<Compared> {
    let pairs =
        |before, after, number| (PairTally(vec![(PairKind::of(before, after, false), 1)]), number);
    let clusters = vec![pairs(CATCH, ESCAPE, 2), pairs(CATCH, CATCH, 98), pairs(CLEAN, CLEAN, 900)];
    let after = backtests(&judge([2, 98, 0, 900]), &[]).results.remove(0);
    let margins = Margins { escapes: Rate::try_from(0.002).ok(), false_blocks: None };
    let comparison = compare(&Paired { clusters, ..Paired::default() }, after, margins).unwrap();
    let newly_escaped = vec!["case-1".to_owned(), "case-2".to_owned()];
    let cases = CaseLists { newly_escaped, ..CaseLists::default() };
    Results::new(vec![Compared { comparison, cases }], |result| result.comparison.verdict)
}

pub fn monitoring() -> Monitored {
    let counts = counts(&judge([0, 50, 0, 950]), &[]);
    let outcomes: Vec<_> =
        (0..1000).map(|at| if at % 20 == 0 { CATCH } else { CLEAN }.into()).collect();
    let stream = |tier| Stream {
        verifier: Some("judge"),
        version: Some("1.0.0"),
        tier,
        outcomes: &outcomes,
        is_independent: true,
        origin: &counts.origin,
    };
    let decided_on = EscapeRate::EscapesPerAction;
    let settings = monitor::Settings { alpha: Alpha::STANDARD, horizon: 10_000, decided_on };
    let result = monitor::monitor(
        &stream(Tier::CT2),
        &Default::default(),
        Rate::try_from(0.02).unwrap(),
        settings,
    );
    Monitored {
        judged: Results::new(vec![result.unwrap()], |result| result.verdict),
        not_judged: vec![monitor::NotJudged::new(&stream(Tier::CT1))],
    }
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub fn registry() -> Snapshot {
    let trusted = std::fs::read_to_string(repository("trust.pub")).unwrap().parse().unwrap();
    Snapshot::load(&repository("registry"), &trusted).unwrap()
}

fn stored<T: DeserializeOwned>(evidence_id: EvidenceId) -> Cited<T> {
    let bytes = std::fs::read(repository(&format!("registry/evidence/{evidence_id}.json")));
    Cited { evidence_id, content: serde_json::from_slice(&bytes.unwrap()).unwrap() }
}

/// A verifier's one attempt in the sample registry, as if its grant now stood like this.
pub fn attempt(verifier: &str, holds: Result<Tier, Standing>) -> Attempt {
    let registry = registry();
    let judged = &registry.ledger().qualifications_of(&verifier.parse().unwrap())[0].attempts[0];
    let dossier: Cited<Dossier> = stored(judged.attempt.dossier);
    let backtests = judged.attempt.evidence.iter().filter(|id| id.kind == EvidenceKind::Backtest);
    Attempt {
        evidence: Qualification {
            backtests: backtests.copied().map(stored).collect(),
            independence: dossier.independence_id.map(stored),
            negative_suite: dossier.negative_suite_id.map(stored),
            dossier,
        },
        judged: judged.clone(),
        signer: registry.ledger().keys().next().cloned(),
        reason: None,
        at: judged.recorded_at,
        events: registry.checkpoint().size,
        holds,
        version_holds: holds.ok(),
        doubt: None,
        other_conditions: Vec::new(),
        review: registry.ledger().review_of(judged),
        seen: laas_results::Seen::AsRecorded,
        ending: None,
        earlier: Vec::new(),
        changed: Vec::new(),
        comparison: None,
        listed: BTreeMap::new(),
    }
}

/// An assurance case whose one claim has demoted it, or not.
pub fn argument(latched: bool) -> Argument {
    let claim = json!({
        "id": "G1", "says": "It diagnoses incidents well.", "fallback": "supervised",
        "latched": latched, "needs": [], "evidence": [], "failures": [], "findings": [],
        "defeaters": [{"condition": "error_rate > 0.01", "value": 0, "holds": false}],
    });
    let argument = json!({
        "case": "remediator", "actor": "agent", "owner": "operations", "status": "PASS",
        "rung": if latched { "supervised" } else { "autonomous" }, "ceiling": "autonomous",
        "undermined": [], "claims": [claim], "findings": [], "pins": {}, "dry_run": false,
        "expires": "2030-01-01T00:00:00Z",
    });
    serde_json::from_value(argument).unwrap()
}
