//! Eval harnesses' logs as tables with one row for each case, actor and epoch.
//!
//! No harness says which score is the truth and which the verifier, so each becomes a column for
//! the mapping to name. Where a grader failed, its cell is left empty whatever the log scored it:
//! an empty verdict is `error`, and an empty truth is unlabelled.

pub(crate) mod inspect;
mod lm_eval;
mod openai_evals;
pub(crate) mod promptfoo;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Fault;
use crate::read::json::{Line, on_line};
use crate::read::rows::Grid;

/// An object whose values have not been parsed.
type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// Reads JSON Lines as a harness's log, if the first line shows that it is one.
pub(crate) fn read_lines(lines: &[Line]) -> Option<Result<Grid, Fault>> {
    let first: Fields = serde_json::from_str(lines.first()?.1.get()).ok()?;
    let has = |keys: &[&str]| keys.iter().all(|key| first.contains_key(*key));
    if has(&["testCase", "promptIdx", "provider"]) {
        Some(promptfoo::read_lines(lines))
    } else if has(&["doc_id", "doc", "filtered_resps"]) {
        Some(lm_eval::read(lines))
    } else if has(&["spec"]) && first.len() == 1 || has(&["run_id", "event_id", "sample_id"]) {
        Some(openai_evals::read(lines))
    } else {
        None
    }
}

fn parse_line<'a, T: Deserialize<'a>>(&(number, line): &Line<'a>) -> Result<T, Fault> {
    serde_json::from_str(line.get()).map_err(Fault::json).map_err(on_line(number))
}

/// Refuses a log that holds another number of samples than it says.
fn check_total(held: usize, stated: Option<u64>) -> Result<(), Fault> {
    match stated {
        Some(stated) if stated != held as u64 => {
            Err(Fault::Incomplete(format!("it holds {held} samples but states {stated}")))
        }
        _ => Ok(()),
    }
}
