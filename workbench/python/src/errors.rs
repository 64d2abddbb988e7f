//! Errors as Python's exceptions.

use std::io;

use laas_evalset::ScanError;
use laas_import::ImportError;
use laas_runner::RunError;
use laas_workflow::Error;
use miette::Diagnostic;
use pyo3::prelude::*;

pyo3::import_exception!(laas._errors, InputError);
pyo3::import_exception!(laas._errors, RegistryError);

/// The exception for an error, with its advice on a second line.
pub fn raised(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let advice = error.help().map(|help| format!("\nhelp: {help}")).unwrap_or_default();
    let message = format!("{error}{advice}");
    match (system_cause(&error), &error) {
        // This picks the subclass of `OSError`, such as `FileNotFoundError`.
        (Some(cause), _) => io::Error::new(cause.kind(), message).into(),
        (None, Error::Registry(_)) => RegistryError::new_err(message),
        (None, _) => InputError::new_err(message),
    }
}

fn system_cause(error: &Error) -> Option<&io::Error> {
    let cause = match error {
        Error::Io { cause, .. }
        | Error::Scan(ScanError::Io { cause, .. })
        | Error::Registry(laas_registry::RegistryError::Io { cause, .. }) => cause,
        Error::Import(error) if let ImportError::Scan(ScanError::Io { cause, .. }) = &**error => {
            cause
        }
        Error::Run(error) if let RunError::Io { cause, .. } = &**error => cause,
        _ => return None,
    };
    cause.raw_os_error().map(|_| cause)
}
