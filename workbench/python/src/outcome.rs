//! A job's result, in the forms that Python shows.

use laas_report::Report;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use serde::Serialize;

#[pyclass(frozen, module = "laas._native")]
pub struct Outcome {
    #[pyo3(get)]
    json: String,
    #[pyo3(get)]
    text: String,
    /// Its plots are drawn only if it is looked at.
    report: Option<Box<dyn Fn() -> Report + Send + Sync>>,
}

impl Outcome {
    pub fn new<T: Serialize>(value: &T, summary: impl FnOnce(&T) -> String) -> PyResult<Self> {
        let json = serde_json::to_string(value)
            .map_err(|cause| PyRuntimeError::new_err(cause.to_string()))?;
        Ok(Self { json, text: summary(value), report: None })
    }

    pub fn with_report(self, make: impl Fn() -> Report + Send + Sync + 'static) -> Self {
        Self { report: Some(Box::new(make)), ..self }
    }
}

#[pymethods]
impl Outcome {
    fn html(&self, py: Python<'_>, framed: bool) -> Option<String> {
        let format = if framed { Report::html_frame } else { Report::html };
        py.detach(|| self.report.as_ref().map(|make| format(&make())))
    }
}
