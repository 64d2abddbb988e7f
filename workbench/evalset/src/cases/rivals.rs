//! Finds other verifiers' outputs in a table that has a column for each.

use std::collections::BTreeSet;

use laas_counts::canonical::canonical;

use crate::{Dataset, ScanError, Source, normalize_name, stored};

/// This many rows are enough to tell what a column holds.
const ROWS_READ: usize = 50_000;
/// A column with more values than this is not one of verdicts.
const MOST_VERDICTS: usize = 6;
/// Two verifiers of the same cases agree at least this far, where an unrelated flag seldom does.
const LEAST_CORRELATION: f64 = 0.3;

impl Dataset {
    /// The columns that look like `output` from another verifier: they hold the same kind of
    /// value, and go up and down with it. Only the start of the first file is read.
    pub fn columns_like(&self, output: &str) -> Result<Vec<String>, ScanError> {
        let Some(source) = self.sources().first().map(Box::as_ref) else { return Ok(Vec::new()) };
        let names: Vec<_> = source.columns().iter().map(|name| normalize_name(name)).collect();
        let Some(own) = names.iter().position(|name| name == output) else { return Ok(Vec::new()) };
        let own = first_values(source, own)?;
        let mut alike = Vec::new();
        for (at, name) in names.into_iter().enumerate().filter(|(_, name)| name != output) {
            // A column that cannot be read is nobody's verdicts.
            let other = first_values(source, at).unwrap_or_default();
            alike.extend(are_alike(&own, &other).then_some(name));
        }
        Ok(alike)
    }
}

/// Empty for lists, structs and long text.
fn first_values(source: &dyn Source, column: usize) -> Result<Vec<String>, ScanError> {
    const LONGEST_OUTPUT: usize = 64;
    let mut values = Vec::new();
    for arrays in source.values(&[column]) {
        let text = arrays?.first().and_then(|array| stored::text(array).ok());
        let is_short = |value: &str| value.len() <= LONGEST_OUTPUT;
        let Some(text) = text.filter(|text| text.iter().flatten().all(is_short)) else {
            return Ok(Vec::new());
        };
        values.extend(text.iter().map(|value| canonical(value.unwrap_or_default()).to_lowercase()));
        if values.len() >= ROWS_READ {
            break;
        }
    }
    Ok(values)
}

fn are_alike(own: &[String], other: &[String]) -> bool {
    let [ours, theirs] =
        [own, other].map(|values| values.iter().filter(|v| !v.is_empty()).collect::<BTreeSet<_>>());
    let pairs = own.iter().zip(other);
    if ours.len() <= MOST_VERDICTS {
        let goes_with = |value: &&String| {
            let is = |held: &String| f64::from(held == *value);
            correlation(pairs.clone().map(|(a, b)| (is(a), is(b))).collect()) >= LEAST_CORRELATION
        };
        return theirs.len() <= MOST_VERDICTS && ours.iter().any(goes_with);
    }
    let scores = pairs.filter_map(|(a, b)| Some((a.parse().ok()?, b.parse().ok()?)));
    theirs.len() > MOST_VERDICTS && correlation(scores.collect()).abs() >= LEAST_CORRELATION
}

/// Pearson's. It is NaN, and so never enough, when either side is constant.
fn correlation(pairs: Vec<(f64, f64)>) -> f64 {
    let mean = |of: &dyn Fn(f64, f64) -> f64| {
        pairs.iter().map(|&(a, b)| of(a, b)).sum::<f64>() / pairs.len() as f64
    };
    let (x, y) = (mean(&|a, _| a), mean(&|_, b| b));
    mean(&|a, b| (a - x) * (b - y))
        / (mean(&|a, _| (a - x).powi(2)) * mean(&|_, b| (b - y).powi(2))).sqrt()
}
