//! What Python passes, as the types that the jobs take.

use std::path::PathBuf;

use arrow_array::RecordBatchReader;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_pyarrow::FromPyArrow;
use laas_workbench::Data;
use laas_workflow::Mapping;
use laas_workflow::import::MemoryTable;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::errors::InputError;

/// Reads some of a call's keyword arguments. An error names the argument.
pub fn options<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    let fields: Value = json.parse().map_err(|cause| InputError::new_err(format!("{cause}")))?;
    serde_path_to_error::deserialize(fields)
        .map_err(|cause| InputError::new_err(format!("`{}`: {}", cause.path(), cause.inner())))
}

/// Reads paths and tables as one set. Messages will call its tables `name`.
pub fn data(name: &str, items: &[Bound<'_, PyAny>], mapping: Option<Mapping>) -> PyResult<Data> {
    let py = items.first().ok_or_else(|| InputError::new_err("the list of data is empty"))?.py();
    let (mut paths, mut streams) = (Vec::new(), Vec::new());
    for item in items {
        if item.hasattr("__arrow_c_stream__")? {
            streams.push(RecordBatchStreamReader::from_pyarrow_bound(item)?);
        } else if let Ok(path) = item.extract::<PathBuf>() {
            paths.push(path);
        } else {
            return Err(PyTypeError::new_err(format!(
                "data is a path, or a pandas, Polars or pyarrow table, not `{}`",
                item.get_type().name()?
            )));
        }
    }
    let several = streams.len() > 1;
    let read = |(stream, number): (RecordBatchStreamReader, u64)| {
        let name = if several { format!("{name} {number}") } else { name.to_owned() };
        let schema = stream.schema();
        let batches = stream
            .collect::<Result<_, _>>()
            .map_err(|cause| InputError::new_err(format!("cannot read `{name}`: {cause}")))?;
        Ok(MemoryTable { name, schema, batches })
    };
    let tables = py.detach(|| streams.into_iter().zip(1..).map(read).collect::<PyResult<_>>())?;
    Ok(Data { paths, tables, mapping })
}
