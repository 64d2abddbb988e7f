//! The jobs, which are the command's own. None holds the GIL while it works.

use std::ops::ControlFlow;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use laas_workflow::Mapping;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::arguments::{data, options};
use crate::errors::raised;
use crate::outcome::Outcome;

/// How soon a run notices Ctrl-C.
const SIGNAL_CHECKS: Duration = Duration::from_millis(100);

/// A forked process has its parent's thread pools without their threads, and would wait for ever.
fn refuse_fork() -> PyResult<()> {
    static FIRST_TO_RUN: OnceLock<u32> = OnceLock::new();
    match *FIRST_TO_RUN.get_or_init(std::process::id) == std::process::id() {
        true => Ok(()),
        false => Err(PyRuntimeError::new_err(
            "this process was forked after laas had run; use threads, or the `spawn` start method",
        )),
    }
}

/// Runs a job on named sets. A plan that names cases can run for hours, so this thread stays free
/// to notice Ctrl-C.
#[pyfunction]
pub fn run(
    py: Python<'_>,
    job: &str,
    sets: Vec<(String, Vec<Bound<'_, PyAny>>)>,
    json: &str,
) -> PyResult<Outcome> {
    #[derive(Deserialize)]
    struct Call {
        keywords: Map<String, Value>,
        mapping: Option<Mapping>,
    }
    let Call { keywords, mapping } = options(json)?;
    // Planning reads no data, and so needs no threads.
    if job != "plan" {
        refuse_fork()?;
    }
    let sets = sets.iter().map(|(name, items)| data(name, items, mapping.clone()));
    let sets = sets.collect::<PyResult<_>>()?;
    let interrupted = AtomicBool::new(false);
    let progress = |_, _| match interrupted.load(Relaxed) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    let job = || laas_workbench::call(job, &keywords, sets, &progress).map(Outcome).map_err(raised);
    py.detach(|| {
        std::thread::scope(|scope| {
            let (finish, finished) = channel();
            scope.spawn(move || finish.send(job()).is_ok());
            loop {
                match finished.recv_timeout(SIGNAL_CHECKS) {
                    Ok(outcome) => return outcome,
                    // The job panicked, and leaving the scope passes that on.
                    Err(RecvTimeoutError::Disconnected) => {
                        return Err(PyRuntimeError::new_err("the job ended without a result"));
                    }
                    Err(_) => Python::attach(|py| py.check_signals())
                        .inspect_err(|_| interrupted.store(true, Relaxed))?,
                }
            }
        })
    })
}
