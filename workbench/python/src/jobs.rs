//! One function for each job. None holds the GIL while it works.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use laas_engine::backtest::{Settings, Weights};
use laas_engine::compare::Margins;
use laas_engine::plan::Question;
use laas_evalset::normalize_name;
use laas_policy::{Bundle, Tier};
use laas_report::Report;
use laas_stats::{PhiScenario, Rate, attempt_alpha};
use laas_workflow::analysis::{self, CompareOptions};
use laas_workflow::reporting::{self, Context, LISTED_CASES};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use serde::Deserialize;

use crate::arguments::{Data, bound, options, widened, workspace};
use crate::errors::{InputError, raised};
use crate::outcome::Outcome;

/// How soon a run notices Ctrl-C.
const SIGNAL_CHECKS: Duration = Duration::from_millis(100);

type Items<'py> = Vec<Bound<'py, PyAny>>;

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

fn bundle(json: &str) -> PyResult<Bundle> {
    workspace(json)?.bundle().map_err(raised)
}

#[pyfunction]
pub fn backtest(py: Python<'_>, data: Items<'_>, json: &str) -> PyResult<Outcome> {
    #[derive(Deserialize, PartialEq)]
    #[serde(rename_all = "kebab-case")]
    enum Interval {
        ClopperPearson,
        Wilson,
    }
    #[derive(Deserialize)]
    struct Options {
        ct: Option<Tier>,
        by: Vec<String>,
        interval: Interval,
        weights: Option<BTreeMap<String, Rate>>,
        weights_by: String,
    }
    let (data, Options { ct, by, interval, weights, weights_by }) =
        (Data::new(&data)?, options(json)?);
    let weights = weights.map(|shares| Weights::new(normalize_name(&weights_by), shares));
    let settings = Settings {
        wilson: interval == Interval::Wilson,
        weights: weights.transpose().map_err(raised)?,
        ..bound(json)?
    };
    let job = || {
        let (input, bundle) = (data.input("table", json)?, bundle(json)?);
        let (outcome, context) =
            reporting::backtest(&input, &bundle, ct, &by, &settings, LISTED_CASES)
                .map_err(raised)?;
        let shown = Outcome::new(&outcome, laas_report::backtest)?;
        Ok(shown.with_report(move || Report::backtest(&outcome, &context)))
    };
    refuse_fork().and_then(|()| py.detach(job))
}

#[pyfunction]
pub fn independence(py: Python<'_>, data: Items<'_>, json: &str) -> PyResult<Outcome> {
    #[derive(Deserialize, PartialEq)]
    #[serde(rename_all = "kebab-case")]
    enum Design {
        IndependentRuns,
        Judging,
    }
    #[derive(Deserialize)]
    struct Options {
        design: Design,
        max_cluster_size: Option<NonZeroU32>,
    }
    let (data, Options { design, max_cluster_size }) = (Data::new(&data)?, options(json)?);
    let settings = laas_engine::independence::Settings {
        judging: design == Design::Judging,
        max_cluster_size: max_cluster_size.map(widened),
        alpha: None,
    };
    let job = || {
        let input = data.input("table", json)?;
        let outcome = analysis::independence(&input, &bundle(json)?, settings).map_err(raised)?;
        let (shown, context) =
            (Outcome::new(&outcome, laas_report::independence)?, Context::of(&[&input]));
        Ok(shown.with_report(move || Report::independence(&outcome, &context)))
    };
    refuse_fork().and_then(|()| py.detach(job))
}

#[pyfunction]
pub fn compare(
    py: Python<'_>,
    before: Items<'_>,
    after: Items<'_>,
    json: &str,
) -> PyResult<Outcome> {
    #[derive(Deserialize)]
    struct Options {
        ct: Option<Tier>,
        margin: Option<Rate>,
        false_block_margin: Option<Rate>,
        new_actor: bool,
        listed: usize,
    }
    let Options { ct, margin, false_block_margin, new_actor, listed } = options(json)?;
    let margins = Margins { escapes: margin, false_blocks: false_block_margin };
    let (before, after) = (Data::new(&before)?, Data::new(&after)?);
    let job = || {
        let inputs = [&before.input("before", json)?, &after.input("after", json)?];
        let options = CompareOptions { margins, new_actor, listed };
        let outcome = analysis::compare(inputs, &bundle(json)?, ct, &bound(json)?, options)
            .map_err(raised)?;
        let context = Context { new_actor, ..Context::of(&inputs) };
        let shown = Outcome::new(&outcome, laas_report::comparison)?;
        Ok(shown.with_report(move || Report::comparison(&outcome, &context)))
    };
    refuse_fork().and_then(|()| py.detach(job))
}

#[pyfunction]
pub fn plan(py: Python<'_>, json: &str) -> PyResult<Outcome> {
    #[derive(Deserialize)]
    struct Options {
        ct: Tier,
        expected_rate: Option<Rate>,
        power: Rate,
        cases: Option<NonZeroU32>,
        candidates: NonZeroU32,
        attempt: NonZeroU32,
        actor_rate: Option<Rate>,
        verifier_rate: Option<Rate>,
        expected_phi: f64,
    }
    let asked: Options = options(json)?;
    let phi = match (asked.actor_rate, asked.verifier_rate) {
        (Some(actor_rate), Some(verifier_rate)) => {
            Some(PhiScenario { actor_rate, verifier_rate, phi: asked.expected_phi })
        }
        (None, None) => None,
        _ => return Err(InputError::new_err("`actor_rate` and `verifier_rate` go together")),
    };
    let question = Question {
        tier: asked.ct,
        alpha: attempt_alpha(widened(asked.attempt), widened(asked.candidates), bound(json)?.alpha),
        power: asked.power,
        expected_rate: asked.expected_rate,
        cases: asked.cases.map(widened),
        phi,
    };
    let job = || {
        let answer = laas_engine::plan::plan(question, &bundle(json)?);
        Outcome::new(&answer.map_err(raised)?, laas_report::plan)
    };
    py.detach(job)
}

/// A plan that names cases can run for hours, so this thread stays free to notice Ctrl-C.
#[pyfunction]
pub fn qualify(py: Python<'_>, path: PathBuf, json: &str) -> PyResult<Outcome> {
    #[derive(Deserialize)]
    struct Options {
        reason: Option<String>,
        renew: bool,
    }
    let (workspace, Options { reason, renew }) = (workspace(json)?, options(json)?);
    refuse_fork()?;
    let interrupted = AtomicBool::new(false);
    let progress = |_, _| match interrupted.load(Relaxed) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    let job = || {
        let recorded = laas_workflow::qualify::qualify(&workspace, &path, reason, renew, &progress)
            .map_err(raised)?;
        let (report, _) =
            laas_report::write_qualification(&workspace, &recorded).map_err(raised)?;
        let shown = Outcome::new(&recorded, laas_report::qualification)?;
        Ok(shown.with_report(move || report.clone()))
    };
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
