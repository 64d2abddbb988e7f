//! A blind sample of a suite, by which a person checks that its bad cases are bad.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use laas_counts::Truth;
use laas_counts::canonical::canonical;
use laas_engine::negative::{MADE_UP, ORIGIN};
use laas_evalset::column::{ACTION_ID, GROUND_TRUTH, INPUT, STRATUM};
use laas_evalset::input_digest;
use laas_results::suite::Checked;
use laas_results::{Results, inert};

use super::{Case, Source, lot};
use crate::files::write_output;
use crate::{Error, Mapping};

/// A sample has at least this many cases of each category that has as many.
pub const LEAST_SAMPLED: u32 = 5;

/// The cases that were made up, by category. Nobody has looked at their labels.
fn made_up<'a>(cases: &'a [Case], suite: &Path) -> Result<BTreeMap<&'a str, Vec<&'a Case>>, Error> {
    let mut categories = BTreeMap::<_, Vec<_>>::new();
    for case in cases.iter().filter(|case| case.text(ORIGIN) == MADE_UP) {
        categories.entry(case.text(STRATUM)).or_default().push(case);
    }
    let none =
        || Error::content(suite, "there is no made-up case", "`laas suite build` makes them");
    Some(categories).filter(|it| !it.is_empty()).ok_or_else(none)
}

/// A case's input, as a sheet's cell.
fn shown(case: &Case) -> String {
    inert(&case.input().as_str().map_or_else(|| case.input().to_string(), str::to_owned))
}

/// Writes a sheet with some cases of each category and no labels, and says how many it has.
pub fn sample(suite: &Path, sheet: &Path, per_fault: usize, seed: u64) -> Result<u64, Error> {
    if sheet.is_file() {
        let fault = format!("`{}` exists, and may hold labels", sheet.display());
        return Err(Error::request(fault, "choose another name"));
    }
    let cases = Case::read_all(suite)?;
    let mut categories = made_up(&cases, suite)?;
    // Good cases among them keep a labeller from calling everything wrong.
    let is_good =
        |case: &&Case| case.text(ORIGIN) != MADE_UP && case.truth() == Some(Truth::Correct);
    categories.entry("").or_default().extend(cases.iter().filter(is_good));
    let draw = |purpose, cases: &mut Vec<&Case>| {
        cases.sort_by_cached_key(|case| lot(seed, purpose, case.digest()));
    };
    categories.values_mut().for_each(|cases| draw("sample", cases));
    let mut drawn: Vec<_> =
        categories.into_values().flat_map(|it| it.into_iter().take(per_fault)).collect();
    draw("order", &mut drawn);

    let write = || {
        let mut csv = csv::Writer::from_writer(Vec::from("\u{feff}"));
        csv.write_record([ACTION_ID, GROUND_TRUTH, INPUT])?;
        for case in &drawn {
            csv.write_record([inert(case.text(ACTION_ID)), String::new(), shown(case)])?;
        }
        csv.into_inner().map_err(|cause| cause.into_error())
    };
    let bytes = write().map_err(Error::io("write", sheet))?;
    write_output(sheet, &bytes, &[]).map(|()| drawn.len() as u64)
}

/// Holds a labelled sheet against the suite, category by category.
pub fn check(suite: &Path, sheet: &Path, mapping: &Mapping) -> Result<Results<Checked>, Error> {
    let cases = Case::read_all(suite)?;
    let unchecked = |name: &&str| ((*name).to_owned(), Checked::new(name));
    let (categories, mut seen) = (made_up(&cases, suite)?, BTreeSet::new());
    let mut results: BTreeMap<_, _> = categories.keys().map(unchecked).collect();
    let by_id: BTreeMap<_, _> = cases.iter().map(|case| (case.text(ACTION_ID), case)).collect();
    for Source { id, digest, columns, .. } in Source::read_all(sheet, mapping, |_| true)? {
        let label = columns.get(GROUND_TRUTH).map(|it| canonical(it)).unwrap_or_default();
        let Some(case) = by_id.get(id.as_str()) else {
            let fault = format!("`{id}` is not in the suite");
            return Err(Error::content(sheet, fault, "after a new build, draw a new sample"));
        };
        if digest != case.digest() && digest != input_digest(&shown(case).into()) {
            let fault = format!("its input of `{id}` is not the suite's");
            return Err(Error::content(sheet, fault, "after changing a suite, draw a new sample"));
        }
        if columns.contains_key(ORIGIN) || !seen.insert(id.clone()) {
            let fault =
                format!("it is not a blind sample: it shows what `{id}` is, or has it twice");
            return Err(Error::content(sheet, fault, "`laas suite sample` writes one"));
        }
        let name = case.text(STRATUM);
        let result = results.entry(name.to_owned()).or_insert_with(|| Checked::new(name));
        if label.is_empty() {
            result.blank += 1;
            continue;
        }
        let Some(truth) = Truth::from_label(&label) else {
            let fault = format!("`{id}` is labelled `{label}`");
            return Err(Error::content(sheet, fault, "write `correct` or `wrong`"));
        };
        result.labelled += 1;
        result.disputed.extend((Some(truth) != case.truth()).then_some(id.clone()));
    }
    // Each category was drawn alike, so one with fewer rows has lost some.
    let most = results.values().map(|it| it.labelled + it.blank).max().unwrap_or_default();
    for (name, result) in &mut results {
        let size = categories.get(name.as_str()).map_or(0, Vec::len) as u64;
        let drawn = size.min(most.max(LEAST_SAMPLED.into()));
        result.blank = result.blank.max(drawn.saturating_sub(result.labelled));
    }
    Ok(Results::new(results.into_values().collect(), Checked::verdict))
}
