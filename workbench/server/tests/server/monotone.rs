//! Knowing less never gives more authority.

use laas_gate::live::ExceptionKind::*;
use laas_gate::live::rules::{Defeater, Rung};
use laas_gate::live::*;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::rig::*;

const PROPERTIES: [&str; 3] = ["build", "pin_map", "hil"];

#[test]
fn removing_a_pass_ageing_evidence_or_dropping_a_fact_never_raises_authority() {
    let mut rig = Rig::sensor(&[], |_| ());
    rig.pin(|rules| {
        let [build, pin_map, hil] = &mut rules.cases[1].claims[..] else { panic!() };
        (build.fallback, build.rationale) = (Some(Rung::Supervised), Some("test".into()));
        pin_map.due = "2026-01-01T00:00:00Z".parse().ok();
        pin_map.defeaters.push(from::<Defeater>(json!({"fact": "errata", "op": "gt", "value": 0})));
        hil.defeaters = pin_map.defeaters.clone();
    });
    let (policy, promotion, now) = (
        rig.policy(),
        Promotion { rung: Rung::Autonomous, ..rig.promotion("release") },
        period("1h").after(rig.now()),
    );
    let templates = PROPERTIES.map(|property| rig.evidence(property).1);
    let exceptions = [
        rig.exception(Waiver, "hil"),
        rig.exception(Dispensation, "pin_map"),
        rig.exception(Concession, "hil"),
        rig.exception(Concession, "pin_map"),
    ];
    let mut sign =
        |holder: &str, record| Signed::open(&rig.seal(holder, record, "30d"), now).unwrap();

    // A pool of records, each with its chance of being in a world.
    let mut pool = vec![(1.0, sign("product-lead", Record::Promotion(promotion)))];
    let facts = with(
        serde_json::from_str(&dataset("temperature-sensor/facts.json")).unwrap(),
        json!({"errata": 0, "lab": "a"}),
    );
    for (name, value) in from::<Facts>(facts) {
        let changed = if name == "errata" { Scalar::Number(1.0) } else { "other".into() };
        pool.extend([(0.95, value), (0.07, changed)].map(|(chance, value)| {
            (chance, sign("observer", Record::Facts([(name.clone(), Some(value))].into())))
        }));
    }
    let mut failures = Vec::new();
    for template in &templates {
        for (result, chance) in
            [(TestResult::Pass, 0.6), (TestResult::Fail, 0.05), (TestResult::Indeterminate, 0.06)]
        {
            for extra in [json!({}), json!({"lab": "a"}), json!({"lab": "other"})] {
                let deps = from(with(json!(template.deps), extra));
                let payload_digest = laas_evidence::Digest::of(pool.len().to_string());
                let run = Evidence { result, deps, payload_digest, ..template.clone() };
                let signed = sign("ci", Record::Evidence(run));
                failures.extend((result == TestResult::Fail).then_some(signed.id));
                pool.push((chance, signed));
            }
        }
    }
    let mut random = ChaCha8Rng::seed_from_u64(9);
    for exception in exceptions.iter().cycle().take(16) {
        let failure = failures.choose(&mut random).copied();
        pool.push((
            0.12,
            sign("product-lead", Record::Exception(Exception { failure, ..exception.clone() })),
        ));
    }

    let circumstances = Circumstances {
        self_check: Some(laas_policy::VerifierVerdict::Pass),
        protected: true,
        ..Default::default()
    };
    let request = Request {
        actor: name("sensor-agent"),
        tool: name("firmware.release"),
        arguments: release()["arguments"].take(),
        circumstances,
    };
    let situation =
        Situation::fresh(Task::open("task".into(), &request.actor, &request.tool, &policy, now));
    let authority = |world: &[Signed]| {
        let mut knowledge = Knowledge::default();
        world.iter().for_each(|signed| knowledge.apply(Change::Recorded(Box::new(signed.clone()))));
        let receipt = decide(
            &request,
            State { policy: &policy, knowledge: &knowledge, situation: &situation },
            now,
        );
        let relies = receipt.findings.iter().any(|finding| finding.covered_by.is_some());
        assert!(!(relies && receipt.status == Status::Pass));
        (receipt.status, receipt.rung.unwrap())
    };
    let mut seen = std::collections::BTreeMap::<_, u32>::new();
    for _ in 0..400 {
        let world: Vec<_> = pool
            .iter()
            .filter(|(chance, _)| random.random_bool(*chance))
            .map(|(_, signed)| signed.clone())
            .collect();
        let before = authority(&world);
        *seen.entry(before.0).or_default() += 1;
        for at in 0..world.len() {
            let (mut aged, record) = (world.clone(), &world[at].statement.record);
            let mut lesser = vec![world.clone()];
            match record {
                Record::Facts(dropped) => lesser[0].retain(|s| !matches!(&s.statement.record, Record::Facts(f) if f.keys().eq(dropped.keys()))),
                Record::Evidence(evidence) if evidence.result == TestResult::Pass => _ = lesser[0].remove(at),
                _ => lesser.clear(),
            }
            aged[at].statement.expires = now;
            lesser.push(aged);
            for after in lesser.iter().map(|world| authority(world)) {
                assert!(
                    after.0 <= before.0 && after.1 <= before.1,
                    "{before:?} became {after:?} without {record:?}"
                );
            }
        }
    }
    assert!(seen.len() == 3 && seen.values().all(|worlds| *worlds >= 20), "{seen:?}");
}
