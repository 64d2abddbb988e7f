//! The gate, held open between decisions.

use std::path::PathBuf;

use jiff::Timestamp;
use laas_gate::{Decision, Declared};
use laas_report::Report;
use laas_workbench::Answer;
use laas_workflow::Workspace;
use laas_workflow::keys::KeyStore;
use pyo3::prelude::*;

use crate::errors::{InputError, raised};
use crate::outcome::Outcome;

#[pyclass(frozen, module = "laas._native")]
pub struct Gate(laas_gate::Gate);

#[pymethods]
impl Gate {
    #[new]
    fn new(
        py: Python<'_>,
        registry: PathBuf,
        trust: PathBuf,
        since: Option<PathBuf>,
    ) -> PyResult<Self> {
        let workspace = Workspace { trust_file: Some(trust.clone()), ..here(None) };
        let open = || {
            laas_workflow::gate::open(&workspace, Some((&registry, &trust)), since.as_deref())
                .map_err(raised)
        };
        // A pool of its own, so that a server's forked workers can each open a gate.
        let pool = rayon::ThreadPoolBuilder::new().build().map_err(std::io::Error::other)?;
        py.detach(|| pool.install(open)).map(Self)
    }

    fn check(&self, py: Python<'_>, record: &str, at: Option<&str>) -> PyResult<Outcome> {
        let now = time(at)?;
        py.detach(|| outcome(&self.0.check(record, now)))
    }

    fn emit(
        &self,
        py: Python<'_>,
        action: &str,
        out_of_process: bool,
        at: Option<&str>,
    ) -> PyResult<String> {
        let (declared, now) = (Declared { bundle_signed: false, out_of_process }, time(at)?);
        let record = py.detach(|| self.0.emit(action, declared, now));
        Ok(serde_json::to_string(&record.map_err(raised)?).map_err(std::io::Error::from)?)
    }
}

#[pyfunction]
pub fn lint(record: &str, bundle: Option<PathBuf>) -> PyResult<Outcome> {
    let gate = laas_workflow::gate::open(&here(bundle), None, None).map_err(raised)?;
    outcome(&gate.check(record, Timestamp::now()))
}

fn here(bundle_file: Option<PathBuf>) -> Workspace {
    Workspace { root: ".".into(), bundle_file, trust_file: None, keys: KeyStore::at(None) }
}

fn outcome(decision: &Decision) -> PyResult<Outcome> {
    Answer::new(decision, Report::gate_decision(1, decision)).map(Outcome).map_err(raised)
}

fn time(at: Option<&str>) -> PyResult<Timestamp> {
    let time = at.map_or_else(|| Ok(Timestamp::now()), str::parse);
    time.map_err(|_| InputError::new_err("`at` needs a time zone"))
}
