//! The real server on loopback, with a clock that the tests move. All data here is synthetic.
#![cfg(test)]

mod admission;
mod approvals;
mod authority;
mod commits;
mod exceptions;
mod http;
mod monotone;
mod regime;
mod rig;
mod rules;
mod trace;
