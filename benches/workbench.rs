//! The scan, the bounds and the registry, on synthetic data: `cargo bench`.
#![expect(clippy::unwrap_used, reason = "a benchmark that cannot set itself up should stop")]

use std::cell::LazyCell;
use std::fs;
use std::hint::black_box;
use std::path::{Path, PathBuf};

use criterion::{Criterion, Throughput, criterion_main};
use laas_evidence::{Document, SecretKey, TrustedKeys};
use laas_gate::{Snapshot, Timestamp};
use laas_policy::{BUILT_IN_BUNDLE, Bundle, Tier};
use laas_registry::{Entry, Event, Publisher};
use laas_samples::Set;
use laas_stats::{Alpha, Cluster, Clusters, cp_upper};
use laas_workflow::analysis::{Input, backtest};

const ROWS: u64 = 1_000_000;
const ENTRIES: u64 = 10_000;

fn bundle() -> Bundle {
    Bundle::parse(BUILT_IN_BUNDLE).unwrap()
}

/// The repository's own registry, and the entry that qualified a verifier in it.
fn sample() -> (Snapshot, Entry) {
    let trusted = include_str!("../trust.pub").parse().unwrap();
    let snapshot =
        Snapshot::load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../registry"), &trusted)
            .unwrap();
    let entry = snapshot
        .ledger()
        .entries()
        .iter()
        .find(|entry| entry.event.kind() == "qualified")
        .unwrap()
        .clone();
    (snapshot, entry)
}

fn scan(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("backtest");
    group.sample_size(10).throughput(Throughput::Elements(ROWS));
    for (name, last_column) in [("plain", "unused"), ("clusters", "cluster"), ("repeats", "epoch")]
    {
        let file = LazyCell::new(|| {
            let mut set = Set::new(&format!("stratum ground_truth verifier_verdict {last_column}"));
            for row in 0..ROWS {
                let (case, last) =
                    if name == "repeats" { (row / 4, row % 4) } else { (row, row / 10) };
                let labels = if row % 997 == 0 { "wrong,pass" } else { "correct,pass" };
                set.push(&format!(
                    "{:016x},s{},{labels},{last}",
                    case.wrapping_mul(0x9E37_79B9_7F4A_7C15),
                    case % 12
                ));
            }
            let file = tempfile::Builder::new().suffix(".parquet").tempfile().unwrap();
            set.write(file.path()).unwrap();
            file
        });
        group.bench_function(name, |bencher| {
            let (input, bundle) =
                (Input { paths: vec![file.path().into()], ..Input::default() }, bundle());
            bencher.iter(|| {
                backtest(
                    &input,
                    &bundle,
                    Some(Tier::CT3),
                    &["stratum".into()],
                    &Default::default(),
                    None,
                )
                .unwrap()
            });
        });
    }
}

fn bounds(criterion: &mut Criterion) {
    criterion.bench_function("bound/clopper-pearson", |bencher| {
        bencher.iter(|| cp_upper(black_box(40_000), black_box(20_000_000), Alpha::STANDARD));
    });
    let kinds = [(0, 970_000), (1, 24_000), (3, 5_000), (10, 1_000)];
    let clusters =
        Clusters::new(kinds.map(|(events, copies)| Cluster { events, size: 10, copies }), 10);
    criterion.bench_function("bound/a million clusters", |bencher| {
        bencher.iter(|| black_box(&clusters).upper(Alpha::STANDARD))
    });
}

/// A registry in which each entry is the sample's, for a verifier and with evidence of its own.
/// It takes minutes to make, so it is kept in the target folder for the next run.
struct LargeRegistry {
    folder: PathBuf,
    key: SecretKey,
    trusted: TrustedKeys,
    template: (Event, Vec<Document>),
}

impl LargeRegistry {
    fn new() -> Self {
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("large-registry");
        let [folder, key_file, trust_file] = ["registry", "key", "trust.pub"].map(|n| home.join(n));
        if !trust_file.exists() {
            let key = SecretKey::generate().unwrap();
            fs::create_dir_all(&home).unwrap();
            let founder = Publisher::create(&folder, &key, "bench", &bundle(), Timestamp::now());
            fs::write(&key_file, key.reveal()).unwrap();
            fs::write(&trust_file, founder.unwrap().to_string()).unwrap();
        }
        let (snapshot, entry) = sample();
        let documents =
            entry.event.evidence().into_iter().map(|id| snapshot.document(id).unwrap()).collect();
        let registry = Self {
            folder,
            key: fs::read_to_string(key_file).unwrap().parse().unwrap(),
            trusted: fs::read_to_string(trust_file).unwrap().parse().unwrap(),
            template: (entry.event, documents),
        };
        let mut publisher = Publisher::open(&registry.folder, &registry.trusted, None).unwrap();
        for number in publisher.ledger().entries().len() as u64..ENTRIES {
            let (event, documents) = registry.entry(number);
            publisher.append(event, &documents, None, &registry.key, Timestamp::now()).unwrap();
        }
        registry
    }

    fn entry(&self, number: u64) -> (Event, Vec<Document>) {
        let name = format!("judge-{number}");
        let mut event =
            serde_json::to_string(&self.template.0).unwrap().replace("fraud-judge", &name);
        let renamed = self.template.1.iter().map(|old| {
            let new = Document::from_bytes(
                old.id().kind,
                String::from_utf8_lossy(old.bytes()).replace("fraud-judge", &name).into(),
            );
            event = event.replace(&old.id().to_string(), &new.id().to_string());
            new
        });
        let documents = renamed.collect();
        (serde_json::from_str(&event).unwrap(), documents)
    }
}

fn registry(criterion: &mut Criterion) {
    let registry = LazyCell::new(LargeRegistry::new);
    let mut group = criterion.benchmark_group("registry of 10,000");
    group.sample_size(10).bench_function("verify", |bencher| {
        let folder = &registry.folder;
        bencher.iter(|| Snapshot::load(folder, &registry.trusted).unwrap());
    });
    // Each run publishes for verifiers that no earlier run has.
    let mut number = Timestamp::now().as_millisecond() as u64;
    group.bench_function("publish", |bencher| {
        let folder = &registry.folder;
        bencher.iter(|| {
            number += 1;
            let (event, documents) = registry.entry(number);
            let mut publisher = Publisher::open(folder, &registry.trusted, event.topic()).unwrap();
            publisher.append(event, &documents, None, &registry.key, Timestamp::now()).unwrap()
        });
    });
}

fn benches() {
    let mut criterion = Criterion::default().configure_from_args();
    [scan, bounds, registry].into_iter().for_each(|bench| bench(&mut criterion));
}

criterion_main!(benches);
