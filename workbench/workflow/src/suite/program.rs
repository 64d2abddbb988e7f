//! The user's own program, which is given an input on each line and answers with a changed one.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Error, program};

/// Long enough for one that asks a model to write each case.
const TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) struct Program {
    pub command: String,
    pub folder: PathBuf,
}

#[derive(Deserialize)]
struct Reply {
    action_id: String,
    #[serde(default)]
    input: Value,
}

impl Program {
    /// Each input changed, given with its seed. One that the program passes over has no answer.
    pub fn apply(&self, inputs: &[(u32, &Value)]) -> Result<Vec<Option<Value>>, Error> {
        let line = |(at, (seed, input)): (usize, &(u32, &Value))| {
            format!("{}\n", json!({"action_id": at.to_string(), "seed": seed, "input": input}))
        };
        let asked: String = inputs.iter().enumerate().map(line).collect();
        let refuse = |fault: String| {
            Error::request(
                format!("`{}` {fault}", self.command),
                "docs/suite.md shows such a program",
            )
        };
        let output =
            program::run(Some(&self.folder), &self.command, &[], asked.as_bytes(), TIMEOUT)
                .map_err(refuse)?;
        let mut replies = HashMap::new();
        for reply in serde_json::Deserializer::from_slice(&output).into_iter::<Reply>() {
            let reply =
                reply.map_err(|cause| refuse(format!("printed what is no reply: {cause}")))?;
            let at = reply.action_id.parse().ok().filter(|at: &usize| *at < inputs.len());
            if at.is_none_or(|at| replies.insert(at, reply.input).is_some()) {
                return Err(refuse("answered a case twice, or one that it was not given".into()));
            }
        }
        Ok((0..inputs.len()).map(|at| replies.remove(&at).filter(|it| !it.is_null())).collect())
    }
}
