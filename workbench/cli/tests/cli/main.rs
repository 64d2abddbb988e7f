//! The real binary, run in a fresh folder. All data made here is synthetic.
#![cfg(test)]

mod audit;
mod backtest;
mod cases;
mod change;
mod count_table;
mod durability;
mod gate;
mod guards;
mod harness;
mod help;
mod import;
#[cfg(unix)]
mod live_gate;
#[cfg(unix)]
mod manual;
mod mock;
mod ordinary_files;
mod outside_evidence;
mod proxies;
mod qualify;
mod real_data;
mod renewal;
mod report;
mod report_faults;
mod report_stored;
mod review;
mod run_chat;
#[cfg(unix)]
mod run_command;
mod search;
mod suite;
mod verification;
