//! The gate, held open between decisions.

use std::path::PathBuf;

use jiff::Timestamp;
use laas_gate::Declared;
use pyo3::prelude::*;
use serde::Deserialize;

use crate::arguments::{options, workspace};
use crate::errors::{InputError, raised};
use crate::outcome::Outcome;

#[pyclass(frozen, module = "laas._native")]
pub struct Gate(laas_gate::Gate);

#[pymethods]
impl Gate {
    #[new]
    fn new(py: Python<'_>, json: &str) -> PyResult<Self> {
        #[derive(Deserialize)]
        struct Options {
            registry: PathBuf,
            trust: PathBuf,
            since: Option<PathBuf>,
        }
        let (workspace, Options { registry, trust, since }) = (workspace(json)?, options(json)?);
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
        py.detach(|| Outcome::new(&self.0.check(record, now), |d| laas_report::decision(1, d)))
    }

    fn emit(
        &self,
        py: Python<'_>,
        action: &str,
        out_of_process: bool,
        at: Option<&str>,
    ) -> PyResult<Outcome> {
        let (declared, now) = (Declared { bundle_signed: false, out_of_process }, time(at)?);
        let record = py.detach(|| self.0.emit(action, declared, now));
        Outcome::new(&record.map_err(raised)?, |_| String::new())
    }
}

#[pyfunction]
pub fn lint(record: &str, json: &str) -> PyResult<Outcome> {
    let gate = laas_workflow::gate::open(&workspace(json)?, None, None).map_err(raised)?;
    Outcome::new(&gate.check(record, Timestamp::now()), |d| laas_report::decision(1, d))
}

fn time(at: Option<&str>) -> PyResult<Timestamp> {
    let time = at.map_or_else(|| Ok(Timestamp::now()), str::parse);
    time.map_err(|_| InputError::new_err("`at` needs a time zone"))
}
