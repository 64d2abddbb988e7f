//! What the readers of several harnesses share.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Fault;
use crate::read::json::{Line, on_line};
use crate::read::rows::Rows;

/// An object whose values have not been parsed.
pub(super) type Fields<'a> = BTreeMap<String, &'a RawValue>;

pub(super) fn has_keys(fields: &Fields, keys: &[&str]) -> bool {
    keys.iter().all(|key| fields.contains_key(*key))
}

/// The object under `key`, if there is one.
pub(super) fn object_at<'a>(fields: &Fields<'a>, key: &str) -> Option<Fields<'a>> {
    serde_json::from_str(fields.get(key)?.get()).ok()
}

pub(super) fn parse_line<'a, T: Deserialize<'a>>(&(number, line): &Line<'a>) -> Result<T, Fault> {
    serde_json::from_str(line.get()).map_err(Fault::json).map_err(on_line(number))
}

/// Refuses a log that holds another number of samples than it says.
pub(super) fn check_total(held: usize, stated: Option<u64>) -> Result<(), Fault> {
    match stated {
        Some(stated) if stated != held as u64 => {
            Err(Fault::Incomplete(format!("it holds {held} samples but states {stated}")))
        }
        _ => Ok(()),
    }
}

/// Refuses positions, given in order, that skip one.
pub(super) fn check_no_gap(what: &str, positions: impl Iterator<Item = u64>) -> Result<(), Fault> {
    let mut before = None;
    for position in positions {
        match before.replace(position) {
            Some(before) if position - before > 1 => {
                return Err(Fault::Incomplete(format!("{what} {} is missing", before + 1)));
            }
            _ => {}
        }
    }
    Ok(())
}

/// As much of a check's result as is known to be the grader's own.
#[derive(Clone, Copy, Default)]
pub(super) struct Grade {
    pub pass: Option<bool>,
    pub score: Option<f64>,
}

/// One row's grades by name. Those that share a name pass together and have their lowest score.
#[derive(Default)]
pub(super) struct Grades<'a>(BTreeMap<&'a str, Grade>);

impl<'a> Grades<'a> {
    pub fn add(&mut self, name: &'a str, grade: Grade) {
        let join = |held: &mut Grade| {
            held.pass = held.pass.zip(grade.pass).map(|(a, b)| a && b);
            held.score = held.score.zip(grade.score).map(|(a, b)| a.min(b));
        };
        self.0.entry(name).and_modify(join).or_insert(grade);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fills the columns `NAME` and `NAME.score`.
    pub fn put(&self, rows: &mut Rows) -> Result<(), Fault> {
        for (name, Grade { pass, score }) in &self.0 {
            rows.put(name, pass.map(|pass| pass.to_string()).as_deref())?;
            rows.put(&format!("{name}.score"), score.map(|score| score.to_string()).as_deref())?;
        }
        Ok(())
    }
}
