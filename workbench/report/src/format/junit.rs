//! A report's verdicts as test cases.

use laas_engine::Verdict;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use crate::document::{Report, Ruling};
use crate::prose::plain;

impl Report {
    /// JUnit XML. An indeterminate result is an error, since CI servers show a skipped test as
    /// green.
    #[expect(clippy::expect_used, reason = "only the writer can fail, and this one is memory")]
    pub fn junit(&self) -> String {
        let worst = self.checks.iter().filter_map(|check| check.verdict).max();
        let whole = (worst != Some(self.verdict)).then(|| {
            let decision = self.decision().into_iter();
            let why = decision.flat_map(|said| [&said.subject].into_iter().chain(&said.reasons));
            Ruling::new(self.verdict, self.title()).because(why)
        });
        let mut suite = TestSuite::new(plain(&self.title()));
        suite.add_test_cases(self.checks.iter().chain(&whole).filter_map(|c| case(self.kind, c)));
        let mut report = quick_junit::Report::new("laas");
        report.add_test_suite(suite).to_string().expect("XML is written to memory")
    }
}

fn case(kind: &str, check: &Ruling) -> Option<TestCase> {
    let reasons: Vec<_> = check.reasons.iter().map(|reason| plain(reason)).collect();
    let mut status = match check.verdict? {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Indeterminate => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    status.set_type(check.verdict?.to_string()).set_description(reasons.join("\n"));
    status.set_message(reasons.first().map_or("", String::as_str));
    let mut case = TestCase::new(plain(&check.subject), status);
    case.set_classname(kind).set_system_out(reasons.join("\n"));
    Some(case)
}
