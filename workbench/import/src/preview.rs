//! Shows what files hold, so that someone can write their mapping.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

pub use laas_counts::{ColumnSummary, Preview};
use laas_evalset::{ScanError, Source};

use crate::cells::{filled, for_each_batch};
use crate::join::MATCHED;
use crate::open::{Assembled, assemble};
use crate::proposal::propose;
use crate::{ImportError, Mapping};

/// Values are counted until a column has this many different ones.
const COUNTED_VALUES: usize = 1000;
const SHOWN_VALUES: usize = 8;
const SHOWN_CHARS: usize = 60;

/// Reads the files through `mapping` and describes their columns.
pub fn preview(paths: &[PathBuf], mapping: &Mapping) -> Result<Preview, ImportError> {
    let Assembled { dataset, files, passed_over, .. } = assemble(paths, &[], mapping, &[])?;
    let mut tallies = Vec::new();
    for source in dataset.sources() {
        add_source(&mut tallies, source.as_ref())?;
    }
    // An object of a JSON file leaves an empty column beside those of its fields.
    let has_fields = |name: &str| {
        dataset
            .sources()
            .iter()
            .flat_map(|source| source.columns())
            .any(|other| other.strip_prefix(name).is_some_and(|rest| rest.starts_with('.')))
    };
    let shown = |c: &ColumnSummary| c.name != MATCHED && (c.filled > 0 || !has_fields(&c.name));
    let columns: Vec<_> = tallies.into_iter().map(Tally::finish).filter(shown).collect();
    Ok(Preview { files, passed_over, proposal: propose(&columns), columns })
}

#[derive(Default)]
struct Tally {
    summary: ColumnSummary,
    counts: BTreeMap<String, u64>,
    overflowed: bool,
}

fn add_source(tallies: &mut Vec<Tally>, source: &dyn Source) -> Result<(), ScanError> {
    let mut slots = Vec::new();
    for name in source.columns() {
        let known = tallies.iter().position(|tally| tally.summary.name == *name);
        slots.push(known.unwrap_or(tallies.len()));
        let summary = ColumnSummary { name: name.clone(), ..ColumnSummary::default() };
        tallies.extend(known.is_none().then(|| Tally { summary, ..Tally::default() }));
    }
    let mut usable = Vec::new();
    for (at, &slot) in slots.iter().enumerate() {
        match (source.values(&[at]).next(), tallies.get_mut(slot)) {
            (Some(Err(ScanError::UnusableColumn { cause, .. })), Some(tally)) => {
                tally.add(Some(&format!("({cause})")))
            }
            _ => usable.push(at),
        }
    }
    for_each_batch(source, &usable, |batch| {
        for &at in &usable {
            let Some(tally) = slots.get(at).and_then(|&slot| tallies.get_mut(slot)) else {
                continue;
            };
            match batch.cells(at)?.text() {
                Ok(text) => text.iter().for_each(|cell| tally.add(filled(cell))),
                Err(_) => (0..batch.rows).for_each(|_| tally.add(Some("(not text or a number)"))),
            }
        }
        Ok(())
    })
}

impl Tally {
    fn add(&mut self, cell: Option<&str>) {
        let Some(cell) = cell else { return self.summary.empty += 1 };
        self.summary.filled += 1;
        if let Some(count) = self.counts.get_mut(cell) {
            *count += 1;
        } else if self.counts.len() < COUNTED_VALUES {
            self.counts.insert(cell.to_owned(), 1);
        } else {
            self.overflowed = true;
        }
    }

    fn finish(self) -> ColumnSummary {
        let distinct = (!self.overflowed).then_some(self.counts.len());
        let mut values: Vec<_> = self.counts.into_iter().collect();
        values.sort_by_key(|(_, count)| Reverse(*count));
        let shorten = |(value, count): (String, u64)| {
            let shown =
                value.chars().take(SHOWN_CHARS).map(|c| if c.is_control() { ' ' } else { c });
            let cut = value.chars().nth(SHOWN_CHARS).map(|_| '…');
            (shown.chain(cut).collect(), count)
        };
        let values = values.into_iter().take(SHOWN_VALUES).map(shorten).collect();
        ColumnSummary { distinct, values, ..self.summary }
    }
}
