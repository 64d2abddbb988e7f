//! Refuses a set that has a column which may lower its verdict, and which the job would not read.

use arrow_array::Array;
use hashbrown::HashSet;
use laas_counts::canonical::canonical;

use crate::lookalikes::{GUARDED, may_hold_inputs, may_name_cases, may_number_repeats, resembles};
use crate::{BATCH_ROWS, Dataset, ScanError, column, normalize_name, stored};

/// Fewer values than this are kinds of case, or prompts that all the cases share.
const FEWEST_INPUTS: usize = 5;
/// One case in this many may repeat another's text by accident.
const CASES_PER_REPEAT: usize = 20;

pub(super) fn check(dataset: &Dataset, finds_copies: bool) -> Result<(), ScanError> {
    let is_open = |name: &&str| !dataset.has_column(name) && !dataset.ruled_out.contains(name);
    let refuse = |column, is_like: &mut dyn FnMut(&str) -> bool| {
        for source in dataset.sources() {
            if let Some(found) = source.columns().iter().find(|it| is_like(it)) {
                let (file, found) = (source.name().to_owned(), found.clone());
                return Err(ScanError::LookalikeColumn { file, found, column });
            }
        }
        Ok(())
    };
    for column in GUARDED.into_iter().filter(is_open) {
        // Files that state different verifiers have been refused already.
        refuse(column, &mut |name| resembles(name, column) && name != column::STATED_VERIFIER)?;
    }
    let mut tried = HashSet::new();
    if is_open(&column::CLUSTER) && is_open(&column::EPOCH) {
        refuse(column::EPOCH, &mut may_number_repeats)?;
        refuse(column::CLUSTER, &mut |name| {
            may_name_cases(name)
                && tried.insert(name.to_owned())
                && repeats(dataset, &normalize_name(name), true)
        })?;
    }
    if !finds_copies || !is_open(&column::INPUT) {
        return Ok(());
    }
    refuse(column::INPUT, &mut |name| {
        may_hold_inputs(name)
            && tried.insert(name.to_owned())
            && repeats(dataset, &normalize_name(name), false)
    })
}

/// Whether, in the set's first rows, cases that count as independent share this column's text.
/// Reading it all would cost more than the scan.
fn repeats(dataset: &Dataset, name: &str, takes_numbers: bool) -> bool {
    let unit =
        if dataset.has_column(column::CLUSTER) { column::CLUSTER } else { column::ACTION_ID };
    let (mut cases, mut values, mut rows) = (HashSet::new(), HashSet::new(), 0);
    let sources = dataset.sources().iter();
    let batches =
        sources.filter_map(|it| Some(it.values(&[it.position(unit)?, it.position(name)?])));
    for arrays in batches.flatten().map_while(Result::ok) {
        let [ids, inputs] = arrays.as_slice() else { continue };
        let Some((ids, inputs)) = stored::text(ids).ok().zip(stored::as_text(inputs)) else {
            return false;
        };
        let texts = ids.iter().zip(&inputs).filter_map(|(id, text)| id.zip(text));
        for (id, text) in texts.filter(|(_, text)| takes_numbers || text.parse::<f64>().is_err()) {
            cases.insert(canonical(id).into_owned());
            values.insert(canonical(text).into_owned());
        }
        rows += ids.len();
        if rows >= BATCH_ROWS {
            break;
        }
    }
    values.len() >= FEWEST_INPUTS && cases.len() > values.len() + values.len() / CASES_PER_REPEAT
}
