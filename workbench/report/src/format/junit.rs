//! A report's verdicts as test cases.

use laas_engine::Verdict;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use crate::Report;
use crate::document::{Check, plain};

impl Report {
    /// JUnit XML. An indeterminate result is an error, since CI servers show a skipped test as
    /// green.
    #[expect(clippy::expect_used, reason = "only the writer can fail, and this one is memory")]
    pub fn junit(&self) -> String {
        let worst = self.checks.iter().map(|check| check.verdict).max();
        let whole = (worst != Some(self.verdict)).then(|| Check {
            name: self.subject.clone(),
            verdict: self.verdict,
            reasons: [&self.decision].into_iter().chain(&self.reasons).cloned().collect(),
        });
        let mut suite = TestSuite::new(format!("{}: {}", self.kind, plain(&self.subject)));
        suite.add_test_cases(self.checks.iter().chain(&whole).map(|check| case(self.kind, check)));
        let mut report = quick_junit::Report::new("laas");
        report.add_test_suite(suite).to_string().expect("XML is written to memory")
    }
}

fn case(kind: &str, check: &Check) -> TestCase {
    let reasons: Vec<_> = check.reasons.iter().map(|reason| plain(reason)).collect();
    let mut status = match check.verdict {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Indeterminate => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    status.set_type(check.verdict.to_string()).set_description(reasons.join("\n"));
    status.set_message(reasons.first().map_or("", String::as_str));
    let mut case = TestCase::new(plain(&check.name), status);
    case.set_classname(kind).set_system_out(reasons.join("\n"));
    case
}
