//! Completes the error for an unknown label with the other unknown values of its column, so that
//! all of them can be mapped at once.

use std::collections::BTreeSet;

use laas_counts::{Answer, Truth};

use super::category::Category;
use crate::dataset::PlacedPiece;
use crate::{Dataset, ScanError, Usage, column};

/// A column with more values than this is not one of labels, and the search stops.
const MOST_VALUES: usize = 1000;

pub(super) fn list_values(dataset: &Dataset, mut error: ScanError) -> ScanError {
    if let ScanError::UnknownLabel { column, seen, .. } = &mut error
        && let Ok(values) = unknown_values(dataset, column)
    {
        *seen = values.into_iter().collect();
    }
    error
}

fn unknown_values(dataset: &Dataset, name: &str) -> Result<BTreeSet<String>, ScanError> {
    let read = |category: &mut Category, PlacedPiece { source, piece, .. }| {
        let source = dataset.source(source);
        let Some(at) = source.position(name) else { return Ok(()) };
        let mut codes = Vec::new();
        for arrays in source.read(piece, &[(at, Usage::Category)])? {
            let encode = |labels| category.encode(&labels, &mut codes).is_ok();
            if !arrays?.pop().is_some_and(encode) || category.len() > MOST_VALUES {
                break;
            }
        }
        Ok(())
    };
    let is_label = |text: &str| match name {
        column::VERDICT => Answer::from_label(text).is_some(),
        _ => Truth::from_label(text).is_some(),
    };
    let (categories, _) = dataset.visit(|| Ok(Category::new()), read, || false)?;
    let values = categories.iter().flat_map(|c| (0..c.len() as u32).map(|code| c.value(code)));
    let values = values.map(|value| String::from_utf8_lossy(value).trim().to_owned());
    Ok(values.filter(|value| !value.is_empty() && !is_label(value)).collect())
}
