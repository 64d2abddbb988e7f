//! Rows by their label and their verdict.

use laas_counts::{Answer, Truth};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// With fewer wrong cases than this a backtest says little about the verifier.
pub const MIN_WRONG_CASES: u64 = 30;

/// Rows of one label, by verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the fields are the verdicts")]
pub struct ByVerdict {
    pub pass: u64,
    pub fail: u64,
    pub abstain: u64,
    pub indeterminate: u64,
    pub error: u64,
}

impl ByVerdict {
    /// Those that the verifier is known to have stopped.
    pub fn blocked(self) -> u64 {
        self.fail + self.abstain + self.indeterminate
    }

    /// All of them.
    pub fn total(self) -> u64 {
        self.pass + self.fail + self.abstain + self.indeterminate + self.error
    }
}

/// Where every row went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the fields are the labels")]
pub struct Outcomes {
    pub correct: ByVerdict,
    pub wrong: ByVerdict,
    pub unlabelled: ByVerdict,
}

impl Outcomes {
    /// From counted rows.
    pub fn of(tally: &laas_counts::Tally) -> Self {
        let [correct, wrong, unlabelled] = Truth::ALL.map(|truth| {
            let [fail, abstain, indeterminate, error, pass] =
                Answer::ALL.map(|answer| tally.count(|c| c.truth == truth && c.answer == answer));
            ByVerdict { pass, fail, abstain, indeterminate, error }
        });
        Self { correct, wrong, unlabelled }
    }
}
