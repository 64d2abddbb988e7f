//! What Python passes, as the types that the jobs take.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use arrow_array::RecordBatchReader;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_pyarrow::FromPyArrow;
use laas_engine::backtest::Settings;
use laas_stats::Alpha;
use laas_workflow::analysis::Input;
use laas_workflow::import::MemoryTable;
use laas_workflow::keys::KeyStore;
use laas_workflow::{Mapping, Workspace};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::errors::{InputError, raised};

/// Reads some of a call's keyword arguments. An error names the argument.
pub fn options<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    let fields: Value = json.parse().map_err(|cause| InputError::new_err(format!("{cause}")))?;
    serde_path_to_error::deserialize(fields)
        .map_err(|cause| InputError::new_err(format!("`{}`: {}", cause.path(), cause.inner())))
}

/// Paths, and tables that have not been read yet.
#[derive(Default)]
pub struct Data {
    paths: Vec<PathBuf>,
    streams: Vec<RecordBatchStreamReader>,
}

impl Data {
    pub fn new(items: &[Bound<'_, PyAny>]) -> PyResult<Self> {
        let mut data = Self::default();
        for item in items {
            if item.hasattr("__arrow_c_stream__")? {
                data.streams.push(RecordBatchStreamReader::from_pyarrow_bound(item)?);
            } else if let Ok(path) = item.extract() {
                data.paths.push(path);
            } else {
                return Err(PyTypeError::new_err(format!(
                    "data is a path, or a pandas, Polars or pyarrow table, not `{}`",
                    item.get_type().name()?
                )));
            }
        }
        match items {
            [] => Err(InputError::new_err("the list of data is empty")),
            _ => Ok(data),
        }
    }

    /// Reads the tables, which messages will call `name`, and the options that choose rows.
    pub fn input(self, name: &str, json: &str) -> PyResult<Input> {
        #[derive(Deserialize)]
        struct Rows {
            verifier: Option<String>,
            actor: Option<String>,
            all_of: Vec<String>,
            r#where: Option<BTreeMap<String, Value>>,
            mapping_file: Option<PathBuf>,
            mapping: Option<Mapping>,
        }
        let rows: Rows = options(json)?;
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let filters = rows.r#where.into_iter().flatten().map(|(name, value)| (name, text(value)));
        let (verifier, actor) = (rows.verifier.as_deref(), rows.actor.as_deref());
        let selection =
            laas_workflow::selection(verifier, actor, &rows.all_of, &filters.collect::<Vec<_>>());
        let loaded = rows.mapping_file.as_deref().map(Mapping::load).transpose().map_err(raised)?;

        let several = self.streams.len() > 1;
        let read = |(stream, number): (RecordBatchStreamReader, u64)| {
            let name = if several { format!("{name} {number}") } else { name.to_owned() };
            let schema = stream.schema();
            let batches = stream
                .collect::<Result<_, _>>()
                .map_err(|cause| InputError::new_err(format!("cannot read `{name}`: {cause}")))?;
            Ok(MemoryTable { name, schema, batches })
        };
        Ok(Input {
            paths: self.paths,
            selection: selection.map_err(raised)?,
            mapping: loaded.or(rows.mapping).unwrap_or_default(),
            tables: self.streams.into_iter().zip(1..).map(read).collect::<PyResult<_>>()?,
        })
    }
}

pub fn workspace(json: &str) -> PyResult<Workspace> {
    #[derive(Deserialize)]
    struct Folders {
        workspace: PathBuf,
        bundle: Option<PathBuf>,
        trust: Option<PathBuf>,
        key_dir: Option<PathBuf>,
    }
    let Folders { workspace, bundle, trust, key_dir } = options(json)?;
    let keys = KeyStore::at(key_dir);
    Ok(Workspace { root: workspace, bundle_file: bundle, trust_file: trust, keys })
}

pub fn bound(json: &str) -> PyResult<Settings> {
    #[derive(Deserialize)]
    struct Bound {
        confidence: f64,
        max_cluster_size: Option<NonZeroU32>,
    }
    let Bound { confidence, max_cluster_size } = options(json)?;
    Ok(Settings {
        alpha: Alpha::from_confidence(confidence)
            .map_err(|cause| InputError::new_err(cause.to_string()))?,
        max_cluster_size: max_cluster_size.map(widened),
        ..Settings::default()
    })
}

pub fn widened(count: NonZeroU32) -> u64 {
    count.get().into()
}
