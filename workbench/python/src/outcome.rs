//! A job's result, in the forms that Python shows.

use laas_report::Report;
use laas_workbench::Answer;
use pyo3::prelude::*;

#[pyclass(frozen, module = "laas._native")]
pub struct Outcome(pub Answer);

#[pymethods]
impl Outcome {
    #[getter]
    fn json(&self) -> &str {
        &self.0.json
    }

    #[getter]
    fn text(&self) -> &str {
        &self.0.text
    }

    fn html(&self, py: Python<'_>, framed: bool) -> String {
        let format = if framed { Report::html_frame } else { Report::html };
        py.detach(|| format(&(self.0.report)()))
    }
}
