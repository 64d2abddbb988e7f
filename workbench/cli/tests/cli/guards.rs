//! Rows that could be lost, doubled or wrongly believed on their way from a file. All are synthetic.

mod columns;
mod filters;
mod folders;
mod labels;
mod repeats;
mod values;
