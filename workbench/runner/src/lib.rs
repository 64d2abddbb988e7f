//! Sends cases to a verifier and writes the eval set.
//!
//! A [`CaseFile`] holds cases and their labels. An [`Adapter`] reaches a program or a chat endpoint,
//! and is given a case's id and input and nothing else, so no label can reach it. A [`Run`] asks for
//! whatever its [`Journal`] lacks. A [`Reading`] finds the verdict in a reply, and whatever is not a
//! clear verdict is an error, which the scan counts against the verifier.
//!
//! ```
//! use laas_counts::Answer;
//! use laas_runner::{Reading, ReplySettings};
//!
//! let (reading, case) = (Reading::new(&ReplySettings::default())?, "2 + 2 = 5".into());
//! assert_eq!(reading.verdict("The sum is off.\n**Verdict:** fail", &case), Ok(Answer::Fail));
//! assert!(reading.verdict("I would not pass this", &case).is_err());
//! # Ok::<(), laas_runner::RunError>(())
//! ```

mod adapter;
mod call;
mod case_rows;
mod cases;
mod error;
pub mod http;
mod journal;
mod marking;
mod pace;
mod reading;
mod replies;
mod results;
mod run;
mod stamp;

pub use adapter::{Adapter, Judgment, Limits, Models, Prices, READING, Settings};
pub use call::Task;
pub use cases::CaseFile;
pub use error::RunError;
pub use journal::Journal;
pub use laas_counts::{Exchange, RunSummary as Summary};
pub use reading::{Reading, ReplySettings};
pub use run::{Party, Progress, Run};
pub use stamp::{Asked, Stamp};

/// Keeps the environment variables whose names start with `prefix` from a program.
pub fn withhold_variables(command: &mut std::process::Command, prefix: &str) {
    for (variable, _) in std::env::vars_os() {
        if variable.as_encoded_bytes().starts_with(prefix.as_bytes()) {
            command.env_remove(variable);
        }
    }
}
