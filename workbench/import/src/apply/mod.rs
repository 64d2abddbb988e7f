//! A source seen through a mapping.

pub(crate) mod failed_calls;
pub(crate) mod labels;
pub(crate) mod pattern;
mod recipe;

use laas_evalset::{ScanError, Source};
use recipe::Planner;

use crate::Mapping;
use crate::derived::Derived;

/// `filtered` are the columns that will select rows.
pub(crate) fn mapped(
    source: Box<dyn Source>,
    mapping: &Mapping,
    filtered: &[&str],
) -> Result<Box<dyn Source>, ScanError> {
    if !mapping.changes_columns() {
        return Ok(source);
    }
    let planner = Planner { source: source.as_ref(), mapping, filtered };
    let verifiers =
        mapping.verifiers.iter().map(Some).chain(mapping.verifiers.is_empty().then_some(None));
    let passes = verifiers.map(|verifier| planner.plan(verifier)).collect::<Result<_, _>>()?;
    Ok(Box::new(Derived::new(source, passes)))
}
