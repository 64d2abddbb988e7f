//! Assertions on the gate's answers.

use laas_gate::live::{Next, Status};
use laas_server::api::Answer;

pub trait Expect {
    fn is(self, next: Next, codes: &[&str]) -> Self;
    fn passes(self) -> Self;
    fn waived(self) -> Self;
}

impl Expect for Answer {
    /// A code may be followed by a space and its target.
    #[track_caller]
    fn is(self, next: Next, codes: &[&str]) -> Self {
        let findings = &self.receipt.findings;
        assert_eq!(self.receipt.next, next, "{findings:#?}");
        assert_eq!(self.receipt.status == Status::Blocked, next != Next::Act);
        assert!(next == Next::Act || !self.dispatch);
        for code in codes {
            assert!(
                findings
                    .iter()
                    .any(|f| f.code.name() == *code || format!("{} {}", f.code, f.target) == *code),
                "no {code} in {findings:#?}"
            );
        }
        self
    }

    #[track_caller]
    fn passes(self) -> Self {
        assert_eq!(self.receipt.status, Status::Pass, "{:#?}", self.receipt.findings);
        self.is(Next::Act, &[])
    }

    #[track_caller]
    fn waived(self) -> Self {
        assert_eq!(self.receipt.status, Status::Waived, "{:#?}", self.receipt.findings);
        self.is(Next::Act, &[])
    }
}
