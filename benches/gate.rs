//! The gate as a library, on synthetic data: `cargo bench --bench gate`.
#![expect(clippy::unwrap_used, reason = "a benchmark that cannot set itself up should stop")]

use std::hint::black_box;
use std::path::Path;

use criterion::{Criterion, criterion_main};
use laas_evidence::{Digest, Document, EvidenceKind, Role, SecretKey, TrustedKey};
use laas_gate::live::{
    Change, Circumstances, Knowledge, Period, Policy, Request, Rules, Signed, Situation, State,
    Statement, Status, Task,
};
use laas_gate::{Bundle, Declared, Gate, Snapshot, Timestamp, decide};
use laas_policy::{BUILT_IN_BUNDLE, Record, VerifierVerdict, evaluate};
use laas_registry::{Event, Publisher};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const CLAIMS: usize = 20;
const UNRELATED_ITEMS: usize = 100_000;

fn from<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn records(criterion: &mut Criterion) {
    let registry = Path::new(env!("CARGO_MANIFEST_DIR")).join("../registry");
    let snapshot =
        Snapshot::load(&registry, &include_str!("../trust.pub").parse().unwrap()).unwrap();
    let now = snapshot.ledger().entries().last().unwrap().recorded_at;
    let gate = Gate::with_registry(snapshot).unwrap();
    let declared = Declared { out_of_process: true, ..Declared::default() };
    let text = gate
        .emit(include_str!("../datasets/actions/payment.json"), declared, now)
        .unwrap()
        .to_string();
    assert!(gate.check(&text, now).allowed);
    let record = Record::parse(&text).unwrap();
    criterion.bench_function("gate/obligations", |bencher| {
        bencher.iter(|| evaluate(gate.bundle(), black_box(&record)))
    });
    criterion.bench_function("gate/json with a registry", |bencher| {
        bencher.iter(|| gate.check(black_box(&text), now))
    });
}

/// Each claim has its own subject, two dependencies and a defeater.
fn rules() -> Rules {
    let claim = |at: usize| {
        json!({
            "id": format!("claim-{at}"), "properties": ["tested"], "defeaters": [{"fact": "coverage", "op": "lt", "value": 0.99}],
            "subject": {"type": "part", "ref": format!("part-{at}"), "fact": format!("digest-{at}")},
        })
    };
    from(json!({
        "tools": {"deploy": {"reversibility": "reversible", "scope": "single", "consequence": "low"}},
        "actors": {"agent": {"tools": ["deploy"], "max_ct": 1, "trusted_input": true}},
        "sources": {"ci": {"kind": "test_run", "keys": ["owner"], "may_establish": ["tested"], "required_deps": ["board", "toolchain"]}},
        "cases": [{
            "id": "case", "actor": "agent", "tools": ["deploy"], "owner": "owner", "rung": "autonomous",
            "expires": Timestamp::MAX, "claims": Vec::from_iter((0..CLAIMS).map(claim)),
        }],
    }))
}

fn live(criterion: &mut Criterion) {
    let (folder, now) = (tempfile::tempdir().unwrap(), Timestamp::now());
    let (registry, [validator, key]) =
        (folder.path().join("registry"), [(); 2].map(|()| SecretKey::generate().unwrap()));
    let founder = Publisher::create(
        &registry,
        &validator,
        "bench",
        &Bundle::parse(BUILT_IN_BUNDLE).unwrap(),
        now,
    )
    .unwrap();
    let (trusted, rules) =
        (founder.to_string().parse().unwrap(), Document::new(EvidenceKind::Rules, &rules()));
    let mut publisher = Publisher::open(&registry, &trusted, None).unwrap();
    let owner = TrustedKey::new(
        key.public(),
        [Role::Approver, Role::Observer, Role::Source].into(),
        "owner".into(),
    );
    publisher.append(Event::KeyAdded(owner), &[], None, &validator, now).unwrap();
    publisher
        .append(
            Event::RulesPinned { rules: rules.id(), file: None },
            &[rules],
            None,
            &validator,
            now,
        )
        .unwrap();
    drop(publisher);
    let policy = Policy::new(&Snapshot::load(&registry, &trusted).unwrap()).unwrap();

    let signed = |record: Value| {
        let envelope = Statement::new(from(record), now, Period::days(1)).seal(&key).unwrap();
        Change::Recorded(Box::new(Signed::open(&envelope, now).unwrap()))
    };
    let evidence = |at: usize| {
        signed(json!({"evidence": {
            "kind": "test_run", "source": "ci", "subject": {"type": "part", "ref": format!("part-{at}"), "digest": Digest::of("part")},
            "policy_digest": policy.digest(), "properties": ["tested"], "result": "pass", "independence": "I0",
            "deps": {"board": "rev-b", "toolchain": "gcc-14"}, "payload_digest": Digest::of("tests"),
        }}))
    };
    let mut knowledge = Knowledge::default();
    knowledge
        .apply(signed(json!({"facts": {"board": "rev-b", "toolchain": "gcc-14", "coverage": 1}})));
    for at in 0..CLAIMS {
        knowledge.apply(signed(json!({"facts": {format!("digest-{at}"): Digest::of("part")}})));
        knowledge.apply(evidence(at));
    }
    let case_digest = policy.case_digest(policy.rules().case("case").unwrap());
    knowledge.apply(signed(json!({"promotion": {
        "case": "case", "case_digest": case_digest, "rung": "autonomous", "rationale": "bench", "evidence": [], "pins": {},
    }})));

    let circumstances = Circumstances {
        self_check: Some(VerifierVerdict::Pass),
        protected: true,
        ..Default::default()
    };
    let request = Request {
        actor: from(json!("agent")),
        tool: from(json!("deploy")),
        arguments: json!({"to": "bench-1"}),
        circumstances,
    };
    let situation =
        Situation::fresh(Task::open("task".into(), &request.actor, &request.tool, &policy, now));
    for unrelated in [0, UNRELATED_ITEMS] {
        (CLAIMS..CLAIMS + unrelated).for_each(|at| knowledge.apply(evidence(at)));
        let state = State { policy: &policy, knowledge: &knowledge, situation: &situation };
        assert_eq!(decide(&request, state, now).status, Status::Pass);
        criterion.bench_function(
            &format!("gate/{CLAIMS} claims, {unrelated} unrelated items"),
            |bencher| {
                bencher.iter(|| decide(black_box(&request), state, now));
            },
        );
    }
}

fn benches() {
    let mut criterion = Criterion::default().configure_from_args();
    records(&mut criterion);
    live(&mut criterion);
}

criterion_main!(benches);
