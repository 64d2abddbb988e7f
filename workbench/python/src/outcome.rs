//! A job's result, in the forms that Python shows.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use serde::Serialize;

#[pyclass(frozen, get_all, module = "laas._native")]
pub struct Outcome {
    json: String,
    text: String,
    html: Option<String>,
}

impl Outcome {
    pub fn new<T: Serialize>(value: &T, summary: impl FnOnce(&T) -> String) -> PyResult<Self> {
        let json = serde_json::to_string(value)
            .map_err(|cause| PyRuntimeError::new_err(cause.to_string()))?;
        Ok(Self { json, text: summary(value), html: None })
    }
}
