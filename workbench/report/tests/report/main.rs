//! Reports on results that are made here from synthetic counts, or read from the sample registry.
#![cfg(test)]

mod agreement;
mod results;
mod snapshots;
