//! The synthetic samples that are compiled into the binary.

use std::path::{Path, PathBuf};

use crate::Error;
use crate::files::{create_folder, folder_of};

macro_rules! samples {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_bytes!(concat!("../../../datasets/", $name)) as &[u8])),*]
    };
}

const SAMPLES: &[(&str, &[u8])] = &samples![
    "README.md",
    "tools.json",
    "audited-payments.csv",
    "payment-audit/traffic.csv",
    "payment-audit/labelled/sheet-001.csv",
    "payment-audit/labelled/sheet-002.csv",
    "payment-audit/labelled/sheet-003.csv",
    "payment-audit/labelled/sheet-004.csv",
    "payment-audit/labelled/sheet-005.csv",
    "payment-audit/labelled/sheet-006.csv",
    "payment-audit/labelled/sheet-007.csv",
    "actions/payment.json",
    "actions/payment-refused-verifier.json",
    "actions/transfer-understated.json",
    "echo-judge/plan.toml",
    "echo-judge/judge-prompt.txt",
    "echo-judge/backtest.parquet",
    "echo-judge/hard-cases.parquet",
    "echo-judge/negative.parquet",
    "fraud-judge/plan.toml",
    "fraud-judge/judge-prompt.txt",
    "fraud-judge/backtest.parquet",
    "fraud-judge/hard-cases.parquet",
    "fraud-judge/negative.parquet",
    "fraud-judge/shorter-prompt.parquet",
    "ledger-check/plan.toml",
    "ledger-check/check.py",
    "ledger-check/negative.jsonl",
    "ledger-check/entries.jsonl",
    "ledger-check/faults.toml",
    "gate.toml",
    "actions/transfer-proposal.json",
    "refunds/clear.json",
    "refunds/desk.parquet",
    "refunds/desk.toml",
    "refunds/doubtful.json",
    "refunds/gate.toml",
    "refunds/judge.py",
    "refunds/judges.parquet",
    "refunds/plan.toml",
    "k8s-remediator/case.toml",
    "k8s-remediator/facts.json",
    "k8s-remediator/gate.toml",
    "k8s-remediator/replay.xml",
    "k8s-remediator/restart.json",
    "temperature-sensor/deploy.toml",
    "temperature-sensor/fabricate.toml",
    "temperature-sensor/facts.json",
    "temperature-sensor/gate.toml",
    "temperature-sensor/parts.json",
    "temperature-sensor/provenance.json",
    "temperature-sensor/release.toml",
    "temperature-sensor/review.toml",
    "temperature-sensor/tests.xml",
];

/// The folder for a demo: the one asked for, which must be empty, or else a new one.
pub fn choose_folder(asked: Option<PathBuf>) -> Result<PathBuf, Error> {
    let is_free = |path: &PathBuf| {
        !path.exists() || path.read_dir().is_ok_and(|mut entries| entries.next().is_none())
    };
    let numbered = (2..1000).map(|number| format!("laas-demo-{number}"));
    let folder = asked.or_else(|| {
        std::iter::once("laas-demo".to_owned()).chain(numbered).map(PathBuf::from).find(is_free)
    });
    folder.filter(is_free).ok_or_else(|| {
        Error::request("the demo's folder is not empty", "name a new or empty folder")
    })
}

/// Copies the samples into a workspace.
pub fn write_samples(root: &Path) -> Result<(), Error> {
    for (name, content) in SAMPLES {
        let path = root.join("datasets").join(name);
        create_folder(folder_of(&path))?;
        std::fs::write(&path, content).map_err(Error::io("write", &path))?;
    }
    Ok(())
}
