//! The real server on loopback, with a clock that the tests move. All data here is synthetic.
#![cfg(test)]

mod admission;
mod approvals;
mod authority;
mod bad_news;
mod commits;
mod exceptions;
mod grants;
mod http;
mod limits;
mod model;
mod monotone;
mod operating;
mod recovery;
mod renaming;
mod respelling;
mod rig;
mod rules;
mod runs;
mod subjects;
mod tiers;
mod trace;
mod windows;
