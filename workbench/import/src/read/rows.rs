//! Collects cells of text, row by row, into columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, StringViewBuilder};
use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_schema::DataType;
use foldhash::HashMap;
use laas_evalset::{UnusableColumn, normalize_name};

use super::stated::Stated;
use crate::{Fault, limits};

const ROOMY_COLUMNS: usize = 64;

/// A parsed file. Cells stay as they were written, so an id keeps its zeros and all its digits.
pub(crate) struct Grid {
    pub format: &'static str,
    pub columns: Vec<String>,
    pub batches: Vec<RecordBatch>,
    pub numbers: RowNumbers,
    /// The columns whose cells cannot be believed, by position.
    pub unusable: BTreeMap<usize, UnusableColumn>,
    pub stated: Stated,
}

impl Grid {
    pub fn of_log(self) -> Self {
        Self { stated: Stated { is_log: true, ..self.stated }, ..self }
    }

    pub fn new(
        format: &'static str,
        columns: Vec<String>,
        batches: Vec<RecordBatch>,
        numbers: RowNumbers,
    ) -> Self {
        Self {
            format,
            columns,
            batches,
            numbers,
            unusable: BTreeMap::new(),
            stated: Stated::default(),
        }
    }
}

/// The numbers by which a person finds the rows, kept as the places where they jump.
#[derive(Default)]
pub(crate) struct RowNumbers(Vec<(u64, u64)>);

impl RowNumbers {
    pub fn get(&self, position: u64) -> u64 {
        let runs = self.0.partition_point(|&(start, _)| start <= position);
        let run = runs.checked_sub(1).and_then(|at| self.0.get(at));
        run.map_or(position + 1, |(start, number)| number + (position - start))
    }

    fn note(&mut self, position: u64, number: u64) {
        if self.0.last().is_none_or(|(start, first)| first + (position - start) != number) {
            self.0.push((position, number));
        }
    }
}

/// A table being built. A cell that is never given is missing.
#[derive(Default)]
pub(crate) struct Rows {
    columns: Vec<(String, StringViewBuilder)>,
    positions: HashMap<String, usize>,
    /// The column after the last one filled, which is nearly always the next one asked for.
    next: usize,
    rows: usize,
    cells: usize,
    /// How many others are built beside it, and share its allowance of absent cells.
    others: usize,
    /// See [`super::Hints::whole`].
    whole: Arc<[String]>,
    /// How many rows the first columns are given room for.
    room: usize,
    number: u64,
    numbers: RowNumbers,
}

impl Rows {
    pub fn with_columns(names: &[String]) -> Self {
        let columns = names.iter().map(|name| (name.clone(), StringViewBuilder::with_capacity(0)));
        Self { columns: columns.collect(), ..Self::default() }
    }

    /// One of this many parts of a table, for [`Rows::join`].
    pub fn one_of(parts: usize, whole: &Arc<[String]>) -> Self {
        Self { others: parts.saturating_sub(1), whole: Arc::clone(whole), ..Self::default() }
    }

    /// Spares its columns the copying as they grow to this many rows.
    pub fn with_room(self, room: usize) -> Self {
        Self { room, ..self }
    }

    /// Whether the object with this name keeps its text.
    pub fn keeps_whole(&self, name: &str) -> bool {
        self.whole
            .iter()
            .any(|held| held.len() == name.trim().len() && *held == normalize_name(name))
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    /// Adds nameless columns until there are `width`, and gives how many there are.
    pub fn widen(&mut self, width: usize) -> usize {
        let nameless = |at| (format!("column_{}", at + 1), StringViewBuilder::with_capacity(0));
        self.columns.extend((self.columns.len()..width).map(nameless));
        self.columns.len()
    }

    /// Starts the row that a person knows by `number`.
    pub fn start(&mut self, number: u64) -> Result<(), Fault> {
        self.numbers.note(self.rows as u64, number);
        (self.rows, self.number, self.next) = (self.rows + 1, number, 0);
        self.check_density()
    }

    /// Fills the current row's cell in the column with this name, adding the column if it is new.
    #[inline]
    pub fn put(&mut self, name: &str, cell: Option<&str>) -> Result<(), Fault> {
        let at = match self.columns.get(self.next) {
            Some((expected, _)) if expected == name => self.next,
            _ => self.position(name)?,
        };
        self.put_at(at, cell)
    }

    #[inline]
    pub fn put_at(&mut self, at: usize, cell: Option<&str>) -> Result<(), Fault> {
        let Some((name, cells)) = self.columns.get_mut(at) else { return Ok(()) };
        if cells.len() >= self.rows {
            return Err(Fault::RepeatedKey { row: self.number, key: name.clone() });
        }
        Fault::check(cell.map_or(0, str::len), limits::CELL_BYTES, "bytes in a cell")?;
        pad(cells, self.rows - 1);
        cells.append_option(cell);
        (self.next, self.cells) = (at + 1, self.cells + 1);
        Ok(())
    }

    fn position(&mut self, name: &str) -> Result<usize, Fault> {
        if let Some(&at) = self.positions.get(name) {
            return Ok(at);
        }
        let at = self.columns.len();
        Fault::check(at + 1, limits::COLUMNS, "columns")?;
        Fault::check(name.len(), limits::NAME_BYTES, "bytes in a column's name")?;
        self.positions.insert(name.to_owned(), at);
        let room = if self.rows <= 1 && at < ROOMY_COLUMNS { self.room } else { 0 };
        self.columns.push((name.to_owned(), StringViewBuilder::with_capacity(room)));
        self.check_density().map(|()| at)
    }

    fn check_density(&self) -> Result<(), Fault> {
        let absent = (self.rows * self.columns.len()).saturating_sub(self.cells);
        let excess = absent.saturating_sub(self.cells * limits::ABSENT_CELLS_PER_CELL);
        Fault::check(excess, limits::ABSENT_CELLS / (self.others + 1), "absent cells")
    }

    pub fn finish(self, format: &'static str) -> Result<Grid, Fault> {
        let finish = |(name, mut cells): (String, StringViewBuilder)| {
            pad(&mut cells, self.rows);
            (name, Arc::new(cells.finish()) as ArrayRef)
        };
        let (columns, arrays): (Vec<_>, Vec<_>) = self.columns.into_iter().map(finish).unzip();
        if columns.is_empty() {
            return Err(Fault::Empty);
        }
        Ok(Grid::new(format, columns, vec![batch(arrays)?], self.numbers))
    }

    /// The parts one below another, with their columns matched by name and their rows numbered from 1.
    pub fn join(parts: Vec<Self>, format: &'static str) -> Result<Grid, Fault> {
        let mut whole = Self::default();
        for part in &parts {
            (whole.rows, whole.cells) = (whole.rows + part.rows, whole.cells + part.cells);
            part.columns.iter().try_for_each(|(name, _)| whole.position(name).map(drop))?;
        }
        whole.check_density()?;
        let columns: Vec<_> = whole.columns.into_iter().map(|(name, _)| name).collect();
        let widen = |mut part: Self| {
            let take = |name: &String| {
                let held = part.positions.get(name).and_then(|&at| part.columns.get_mut(at));
                held.map_or_else(
                    || new_null_array(&DataType::Utf8View, part.rows),
                    |(_, cells)| {
                        pad(cells, part.rows);
                        Arc::new(cells.finish())
                    },
                )
            };
            batch(columns.iter().map(take).collect())
        };
        let batches = parts.into_iter().map(widen).collect::<Result<Vec<_>, _>>()?;
        match batches.is_empty() {
            true => Err(Fault::Empty),
            false => Ok(Grid::new(format, columns, batches, whole.numbers)),
        }
    }
}

fn pad(cells: &mut StringViewBuilder, length: usize) {
    (cells.len()..length).for_each(|_| cells.append_null());
}

/// A batch whose columns are known by position.
pub(crate) fn batch(arrays: Vec<ArrayRef>) -> Result<RecordBatch, Fault> {
    RecordBatch::try_from_iter(arrays.into_iter().map(|array| ("", array)))
        .map_err(|cause| Fault::malformed("a table", cause))
}
