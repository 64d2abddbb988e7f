//! Cells that are merged over several rows, as pandas and people write a value that those rows share.

use calamine::Dimensions;
use foldhash::HashMap;

/// Gives each row of a merge the value that the file keeps in its first row alone.
pub(super) struct MergedCells {
    /// Those not yet reached, the topmost last.
    ahead: Vec<Dimensions>,
    /// For each column, the last row of its current merge, and the value.
    open: HashMap<usize, (u64, String)>,
}

impl MergedCells {
    pub fn new(mut merges: Vec<Dimensions>) -> Self {
        merges.retain(|merge| merge.end.0 > merge.start.0);
        merges.sort_unstable_by_key(|merge| std::cmp::Reverse(merge.start));
        Self { ahead: merges, open: HashMap::default() }
    }

    /// Takes the rows in order, each with its number from 1.
    pub fn fill(&mut self, number: u64, cells: &mut Vec<String>) {
        self.open.retain(|_, (last, _)| number <= *last);
        for (&at, (_, value)) in &self.open {
            cells.resize(cells.len().max(at + 1), String::new());
            cells
                .get_mut(at)
                .into_iter()
                .filter(|cell| cell.is_empty())
                .for_each(|cell| cell.clone_from(value));
        }
        while let Some(Dimensions { start, end }) =
            self.ahead.pop_if(|merge| u64::from(merge.start.0) < number)
        {
            let value = cells.get(start.1 as usize).filter(|_| u64::from(start.0) + 1 == number);
            self.open.extend(
                value.map(|value| (start.1 as usize, (u64::from(end.0) + 1, value.clone()))),
            );
        }
    }
}
