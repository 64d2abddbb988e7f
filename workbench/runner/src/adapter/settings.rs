//! An adapter as its user describes it.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::RunError;
use crate::reading::ReplySettings;

const MAX_CONCURRENCY: usize = 1024;
const MAX_RETRIES: u32 = 20;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

/// How hard to drive an adapter. None of this changes who the verifier is.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Processes, or requests in flight. The default is 1 for a command and 8 for an endpoint.
    pub concurrency: Option<usize>,
    /// The most requests a second.
    pub rate: Option<f64>,
    /// Seconds to wait for one reply. The default is 60.
    pub timeout: Option<f64>,
    /// Further tries after a failure that may pass. The default is 4.
    pub retries: Option<u32>,
}

impl Limits {
    /// These limits, with `other`'s where they give none.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            concurrency: self.concurrency.or(other.concurrency),
            rate: self.rate.or(other.rate),
            timeout: self.timeout.or(other.timeout),
            retries: self.retries.or(other.retries),
        }
    }

    pub(super) fn check(self) -> Result<Self, RunError> {
        let faults = [
            (
                self.concurrency.is_some_and(|n| !(1..=MAX_CONCURRENCY).contains(&n)),
                "concurrency",
                "write 1 to 1024",
            ),
            (
                self.rate.is_some_and(|rate| !(1e-4..=1e9).contains(&rate)),
                "rate",
                "write requests a second, from 0.0001",
            ),
            (
                self.timeout.is_some_and(|s| !(1e-3..=MAX_TIMEOUT_SECONDS).contains(&s)),
                "timeout",
                "write seconds, up to a day",
            ),
            (self.retries.is_some_and(|n| n > MAX_RETRIES), "retries", "write 0 to 20"),
        ];
        let fault = faults.into_iter().find(|(broken, ..)| *broken);
        fault.map_or(Ok(self), |(_, name, fix)| {
            Err(RunError::setting(format!("`{name}` is out of range"), fix))
        })
    }

    pub(super) fn reply_time(self) -> Duration {
        Duration::from_secs_f64(self.timeout.unwrap_or(60.0))
    }
}

/// What a million tokens cost, in any currency.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    /// Those of the prompt.
    pub input: f64,
    /// Those of the reply.
    pub output: f64,
}

impl Prices {
    pub(super) fn check(self) -> Result<Self, RunError> {
        let sound = [self.input, self.output].iter().all(|price| (0.0..1e12).contains(price));
        let fix = "write what a million tokens cost";
        sound.then_some(self).ok_or_else(|| RunError::setting("`prices` is out of range", fix))
    }
}

/// An adapter as a plan or the command line describes it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "docs/running.md describes the keys")]
pub struct Settings {
    pub command: Option<String>,
    pub ignore: Vec<String>,
    pub endpoint: Option<String>,
    pub model: Option<String>,
    pub prompt: Option<PathBuf>,
    pub answer_prompt: Option<PathBuf>,
    pub system: Option<PathBuf>,
    pub parameters: Map<String, Value>,
    pub structured: bool,
    pub api_key_env: Option<String>,
    pub key_header: Option<String>,
    pub reply: ReplySettings,
    pub prices: Option<Prices>,
    pub limits: Limits,
}
