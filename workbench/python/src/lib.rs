//! `laas._native`, which the Python package calls with its data and its options as JSON.
#![cfg(feature = "extension")]

mod arguments;
mod errors;
mod gate;
mod jobs;
mod outcome;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::gate::{Gate, lint};
    #[pymodule_export]
    use crate::jobs::run;
    #[pymodule_export]
    use crate::outcome::Outcome;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn main(py: Python<'_>, words: Vec<OsString>) -> u8 {
        py.detach(|| laas_workbench::main(words))
    }

    #[pymodule_init]
    fn init(_: &Bound<'_, PyModule>) -> PyResult<()> {
        // A decoder's panic becomes an error, and any other an exception, so none is printed too.
        std::panic::set_hook(Box::new(|_| {}));
        laas_workbench::show_notes();
        Ok(())
    }
}
