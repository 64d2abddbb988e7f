//! Rows that could be lost, doubled or wrongly believed on their way from a file. All are synthetic.

mod columns;
mod failed_calls;
mod filters;
mod folders;
mod labels;
mod repeats;
mod values;

/// A CSV of 1,000 rows. Each has an id, and then the cells that `row` gives.
fn table<T: std::fmt::Display>(columns: &str, row: impl Fn(usize) -> T) -> String {
    let rows: String = (0..1000).map(|at| format!("{at},{}\n", row(at))).collect();
    format!("action_id,{columns}\n{rows}")
}
