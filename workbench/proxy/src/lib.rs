//! Puts an agent's tool calls to the live gate, and reports what came of them.
//!
//! A [`Guard`] asks the gate for one actor. [`mcp`] puts it between an MCP client and server, and
//! [`hook`] behind a coding agent's hooks. Neither decides anything: a call goes ahead only on a
//! dispatch, or in shadow mode.

mod guard;
pub mod hook;
pub mod mcp;
mod support;

pub use guard::Guard;
