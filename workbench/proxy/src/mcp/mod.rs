//! A proxy for the Model Context Protocol.
//!
//! It relays JSON-RPC messages and passes results on as they came. Towards the server it passes on
//! only the methods that it knows, and writes each call afresh from what the gate decided.

mod catalogue;
mod connection;
mod draft;
mod interruption;
mod listen;
mod message;
mod schema;
mod stdio;
mod upstream;

pub use connection::Proxy;
pub use draft::draft_rules;
pub use listen::{TOKEN_VARIABLE, listen};
pub use stdio::serve;
pub use upstream::Target;
