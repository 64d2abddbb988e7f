//! Finds cases that are one input under several ids.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray};

use arrow_schema::{ArrowError, DataType};
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use laas_counts::canonical::canonical;
use laas_counts::{Answer, Cell, Truth};
use laas_evidence::Digest;
use rayon::prelude::*;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::{CaseId, CaseOutcome, CaseRow, Cases, Loader};
use crate::column::INPUT;
use crate::dataset::PlacedPiece;
use crate::groups::number;
use crate::partition::{Partitions, Share};
use crate::{Dataset, ScanError, Source, Usage, in_every_source, normalize_name, stored};

/// Stands in for `input` in the results of a run, which hold no case text.
pub const INPUT_DIGEST: &str = "input_sha256";
/// The hash of a row that shows no input, and so is a copy of nothing.
const NO_INPUT: u64 = 0;

/// Each value within an input, by its dotted path. Every format and flattening comes to the same.
#[derive(Default)]
struct Leaves(BTreeMap<String, String>);

impl Leaves {
    fn add_text(&mut self, path: &str, text: &str) {
        match stored::as_json(text).parse() {
            Ok(nested @ (Value::Object(_) | Value::Array(_))) => self.add(path, &nested),
            _ => self.0.extend(
                Some(canonical(text))
                    .filter(|text| !text.is_empty())
                    .map(|text| (path.to_owned(), text.into())),
            ),
        }
    }

    fn add(&mut self, path: &str, value: &Value) {
        match value {
            Value::Null => {}
            Value::String(text) => self.add_text(path, text),
            Value::Array(items) => {
                items.iter().zip(0..).for_each(|(item, at)| self.add(&format!("{path}.{at}"), item))
            }
            Value::Object(fields) => fields.iter().for_each(|(key, field)| {
                self.add(&format!("{path}.{}", normalize_name(key)), field)
            }),
            other => self.add_text(path, &other.to_string()),
        }
    }

    fn add_cell(&mut self, path: &str, array: &ArrayRef, row: usize) -> Result<(), ArrowError> {
        let items = match array.data_type() {
            _ if array.is_null(row) => return Ok(()),
            DataType::Struct(fields) => {
                let mut fields = fields.iter().zip(array.as_struct().columns());
                return fields.try_for_each(|(field, values)| {
                    self.add_cell(&format!("{path}.{}", normalize_name(field.name())), values, row)
                });
            }
            DataType::Map(..) => {
                let entries = array.as_map().value(row);
                let keys = stored::text(entries.column(0))?;
                return keys.iter().enumerate().try_for_each(|(at, key)| {
                    self.add_cell(
                        &format!("{path}.{}", normalize_name(key.unwrap_or_default())),
                        entries.column(1),
                        at,
                    )
                });
            }
            DataType::List(_) => array.as_list::<i32>().value(row),
            DataType::LargeList(_) => array.as_list::<i64>().value(row),
            DataType::FixedSizeList(..) => array.as_fixed_size_list().value(row),
            _ => {
                stored::text(&array.slice(row, 1))?
                    .iter()
                    .flatten()
                    .for_each(|text| self.add_text(path, text));
                return Ok(());
            }
        };
        (0..items.len()).try_for_each(|at| self.add_cell(&format!("{path}.{at}"), &items, at))
    }
}

/// The digest of an input, whatever the order of its keys or the spelling of its values.
pub fn input_digest(input: &Value) -> Digest {
    let mut leaves = Leaves::default();
    leaves.add(INPUT, input);
    Digest::of_json(&leaves.0)
}

/// The columns that hold a source's inputs, by name and position: their digests, `input`,
/// and the fields that an object in it was flattened to.
pub fn input_columns(source: &dyn Source) -> Vec<(String, usize)> {
    let mut named: Vec<_> =
        source.columns().iter().map(|name| normalize_name(name)).zip(0..).collect();
    named.retain(|(name, _)| name == INPUT_DIGEST || name.split('.').next() == Some(INPUT));
    named
}

/// Each row's `input_sha256`, from a batch of a source's [`input_columns`]. A blank input has none.
pub fn input_digests(source: &dyn Source, arrays: &[ArrayRef]) -> Result<StringArray, ScanError> {
    let columns = input_columns(source);
    let digests = || {
        let flat = arrays
            .iter()
            .map(|array| (!array.data_type().is_nested()).then(|| stored::text(array)).transpose());
        let flat = flat.collect::<Result<Vec<_>, _>>()?;
        let of_row = |row| {
            let mut leaves = Leaves::default();
            for (((name, _), array), text) in columns.iter().zip(arrays).zip(&flat) {
                match text {
                    Some(text) if text.is_null(row) => {}
                    Some(text) if text.value(row).is_empty() => {}
                    Some(text) if name == INPUT_DIGEST => {
                        return Ok(Some(text.value(row).to_owned()));
                    }
                    Some(text) => leaves.add_text(name, text.value(row)),
                    None => leaves.add_cell(name, array, row)?,
                }
            }
            Ok((!leaves.0.is_empty()).then(|| Digest::of_json(&leaves.0).hex()))
        };
        // Equal views are equal text, so a long value in a dictionary is digested once.
        let mut known = HashMap::<_, Option<String>>::new();
        let digest = |row| {
            let views = flat.iter().map(|text| {
                text.as_ref().map(|text| text.views().get(row).filter(|_| text.is_valid(row)))
            });
            let Some(views) = views.collect::<Option<Vec<_>>>() else { return of_row(row) };
            Ok::<_, ArrowError>(match known.entry(views) {
                Entry::Occupied(entry) => entry.get().clone(),
                Entry::Vacant(entry) => entry.insert(of_row(row)?).clone(),
            })
        };
        (0..arrays.first().map_or(0, |array| array.len()))
            .map(digest)
            .collect::<Result<_, ArrowError>>()
    };
    digests().map_err(|cause| ScanError::UnusableColumn {
        file: source.name().to_owned(),
        column: INPUT.to_owned(),
        cause: cause.to_string(),
        fix: "store it as text, or leave it out with `--column input=`",
    })
}

impl Dataset {
    /// Whether any file shows what the verifier was given, so that copies can be found.
    pub fn shows_inputs(&self) -> bool {
        self.sources().iter().any(|source| !input_columns(source.as_ref()).is_empty())
    }

    /// A hash of each row's input, by row number. Empty when no file shows any.
    pub(super) fn input_hashes(&self) -> Result<Arc<[u64]>, ScanError> {
        if !in_every_source(self.sources(), INPUT, |source| !input_columns(source).is_empty())? {
            return Ok(Arc::default());
        }
        let read = |found: &mut Vec<(u32, Vec<u64>)>, PlacedPiece { source, piece, first_row }| {
            let (source, mut hashes) = (self.source(source), Vec::new());
            let wanted: Vec<_> =
                input_columns(source).iter().map(|(_, at)| (*at, Usage::Value)).collect();
            for arrays in source.read(piece, &wanted)? {
                let hash = |digest: Option<&str>| {
                    digest.map_or(NO_INPUT, |digest| xxh3_64(digest.as_bytes()))
                };
                hashes.extend(input_digests(source, &arrays?)?.iter().map(hash));
            }

            found.push((first_row, hashes));
            Ok(())
        };
        let mut pieces = self.visit(|| Ok(Vec::new()), read, || false)?.0.concat();
        pieces.sort_unstable_by_key(|(first_row, _)| *first_row);
        Ok(pieces.into_iter().flat_map(|(_, hashes)| hashes).collect())
    }
}

impl Cases<'_> {
    /// One input cannot be both a wrong and a correct action. So a column that has one value under
    /// both labels is a placeholder or a shared prompt, and identifies nothing.
    pub(super) fn forget_placeholder_inputs(&mut self) -> Result<(), ScanError> {
        let is_constant =
            self.inputs.first().is_some_and(|first| self.inputs.iter().all(|input| input == first));
        if is_constant && !self.dataset.has_column(INPUT_DIGEST) {
            let labels = self.pick(|row| Some(row.tag().cell().truth))?;
            if labels.contains(&Truth::Wrong) && labels.contains(&Truth::Correct) {
                self.inputs = Arc::default();
            }
        }
        Ok(())
    }

    pub(super) fn input(&self, row: &CaseRow) -> Option<u64> {
        self.inputs.get(row.row() as usize).copied().filter(|hash| *hash != NO_INPUT)
    }

    /// The same as [`Cases::outcomes`], with each input in place of the ids that have it. Empty
    /// when the set shows none.
    pub fn outcomes_by_input(&self) -> Result<Vec<CaseOutcome>, ScanError> {
        let mut cases = self.pick(|row| {
            let id = *(u128::from(self.input(row)?) << 64).to_be_bytes().first_chunk()?;
            Some(CaseOutcome { id, ..self.outcome(row)? })
        })?;
        cases.par_sort_unstable_by_key(|case| (case.id, Reverse(case.concern())));
        cases.dedup_by_key(|case| case.id);
        Ok(cases)
    }

    /// How many inputs got two verdicts under one label.
    pub fn inputs_with_two_verdicts(&self) -> Result<u64, ScanError> {
        let mut said = self.pick(|row| {
            let Cell { truth, answer, .. } = row.tag().cell();
            Some((self.input(row)?, truth as u8, answer as u8))
                .filter(|_| answer != Answer::Missing)
        })?;
        said.par_sort_unstable();
        said.dedup();
        Ok(said.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).filter(|it| it.len() > 1).count() as u64)
    }

    /// A hash of each id, input and named cluster, sorted. Two sets that share one are not apart.
    pub fn marks(&self) -> Result<Vec<CaseId>, ScanError> {
        self.marks_with(self.ids()?)
    }

    /// The same, for a caller that has the [ids](Self::ids) already, and perhaps other spellings of them.
    pub fn marks_with(&self, mut marks: Vec<CaseId>) -> Result<Vec<CaseId>, ScanError> {
        // Inverting keeps a cluster from matching an id with the same text.
        let cluster = |row: &CaseRow| (!row.cluster()).to_be_bytes().first_chunk().copied();
        if self.has_cluster {
            marks.extend(self.pick(cluster)?);
        }
        marks.extend(self.outcomes_by_input()?.iter().map(|case| case.id));
        // This sort merges what is in order already.
        marks.par_sort();
        marks.dedup();
        Ok(marks)
    }

    /// The rows of one id for each input, verifier and tier, unless no input has two ids.
    ///
    /// The id with the lowest hash is kept, which depends on neither the order nor the verdicts.
    pub(super) fn without_copies(&self) -> Result<Option<Partitions<CaseRow>>, ScanError> {
        if self.inputs.is_empty() {
            return Ok(None);
        }
        let (owners, _) = number(self.groups.iter().map(|group| (&group.verifier, group.tier)));
        let key = |row: &CaseRow| Some((*row.tag().of(&owners), self.input(row)?));
        let mut kept = self.pick(|row| Some((key(row)?, row.id())))?;
        kept.par_sort_unstable();
        kept.dedup();
        let ids = kept.len();
        kept.dedup_by_key(|(input, _)| *input);
        if kept.len() == ids {
            return Ok(None);
        }
        let is_kept = |row: &&CaseRow| {
            key(row).is_none_or(|key| kept.binary_search(&(key, row.id())).is_ok())
        };
        let (mut loader, mut rows) = (Loader::default(), Share::new(self.rows.shape)?);
        for partition in 0..self.rows.shape.partitions() {
            rows.extend(loader.unsorted(&self.rows, partition)?.iter().filter(is_kept).copied())?;
        }
        Ok(Some(Partitions::new(self.rows.shape, [rows])))
    }
}
