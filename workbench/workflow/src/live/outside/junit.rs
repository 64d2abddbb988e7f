//! JUnit XML. It has no specification, and no way to say that a run ended well: a test file that
//! did not load, or a hook that threw, can leave a report of nothing but passes.

use std::collections::BTreeSet;

use laas_gate::live::TestResult::{Error, Fail};
use roxmltree::{Document, Node};

use super::shown::{Shortfall, Shown, doubt};

/// The elements of a report in which every test ran once and passed.
const PLAIN_ELEMENTS: [&str; 7] =
    ["testsuites", "testsuite", "testcase", "properties", "property", "system-out", "system-err"];
/// The statuses of a test that ran and passed. Writers have many words for one that did not.
const PASSING: [&str; 7] = ["", "run", "completed", "pass", "passed", "success", "ok"];
/// Counts of tests that did not run to their end, or had to run again.
const UNFINISHED: [&str; 19] = [
    "pending",
    "not-run",
    "notrun",
    "inconclusive",
    "incomplete",
    "errored",
    "retries",
    "failure",
    "error",
    "skipped",
    "skip",
    "skips",
    "disabled",
    "ignored",
    "aborted",
    "cancelled",
    "todo",
    "flakes",
    "flaky",
];
/// The suite's property in which a runner may state its own exit code.
const EXIT_CODE: &str = "exit_code";

/// A run whose report is missing or cannot be read is still a run that did not pass.
pub(super) fn read(text: Result<&str, String>, exit_code: Option<i32>) -> Shown {
    let (mut codes, mut failure) = (Vec::from_iter(exit_code), None);
    let examine = |text| {
        let document = Document::parse(text).map_err(|cause| {
            failure = failure_in_remains(text);
            format!("it is not valid XML: {cause}")
        })?;
        let report = Report(document.root());
        if !is_suite(&document.root_element()) {
            return Err("it is not a JUnit report".to_owned());
        }
        failure = report.failure();
        codes.extend(report.stated_exit_codes()?);
        report.doubt().map_or(Ok(()), Err)
    };
    let doubted = text.and_then(examine).err();
    let exit_code = codes.iter().find(|&&code| code != 0).or(codes.first()).copied();
    let shortfall = failure.or_else(|| match exit_code {
        Some(0) => doubted.map(doubt),
        Some(code) => {
            let also = doubted.map(|why| format!(", and {why}")).unwrap_or_default();
            Some((Error, format!("the test command ended with the exit code {code}{also}")))
        }
        None => Some(doubt(doubted.unwrap_or_else(|| {
            "a report can leave out a failure, so a pass needs the run's exit code: \
             put the test command after `--`, or give `--exit-code`"
                .to_owned()
        }))),
    });
    Shown { shortfall, exit_code, subjects: None }
}

/// What a report that was cut short or garbled still shows, by an element or a count.
fn failure_in_remains(text: &str) -> Option<Shortfall> {
    let shows = |name: &str| {
        let count = format!(" {name}s=");
        let mut counts = text.split(&count).skip(1).map(|it| it.trim_start_matches(['"', '\'']));
        text.contains(&format!("<{name}"))
            || counts.any(|it| it.starts_with(|c| matches!(c, '1'..='9')))
    };
    let (_, result) = [("failure", Fail), ("error", Error)].into_iter().find(|it| shows(it.0))?;
    Some((result, "it is not valid XML, and shows a test that did not pass".to_owned()))
}

fn is_suite(node: &Node) -> bool {
    matches!(node.tag_name().name(), "testsuite" | "testsuites")
}

fn is_case(node: &Node) -> bool {
    node.tag_name().name() == "testcase"
}

struct Report<'a, 'text>(Node<'a, 'text>);

impl<'a, 'text> Report<'a, 'text> {
    fn suites(&self) -> impl Iterator<Item = Node<'a, 'text>> {
        self.0.descendants().filter(is_suite)
    }

    fn cases(&self) -> impl Iterator<Item = Node<'a, 'text>> {
        self.0.descendants().filter(is_case)
    }

    fn elements(&self) -> impl Iterator<Item = &'text str> {
        self.0.descendants().filter(Node::is_element).map(|node| node.tag_name().name())
    }

    fn statuses(&self) -> impl Iterator<Item = String> {
        let nodes = self.suites().chain(self.cases());
        let stated = nodes.flat_map(|node| [node.attribute("status"), node.attribute("result")]);
        stated.flatten().map(str::to_lowercase)
    }

    /// Whether it states a count other than 0 under this name. Node has its totals in comments.
    fn counts_any(&self, name: &str) -> bool {
        let comments = self.0.descendants().filter(Node::is_comment);
        let totals = comments.filter_map(|comment| comment.text()?.trim().split_once(' '));
        let totals = totals.filter(|(of, count)| *of == name && count.parse::<u64>().is_ok());
        let stated = self.suites().filter_map(|suite| suite.attribute(name));
        stated.chain(totals.map(|(_, count)| count)).any(|count| !matches!(count.trim(), "0" | ""))
    }

    /// Any suite can tell of a bad exit, but only the outermost can speak for the whole run.
    fn stated_exit_codes(&self) -> Result<Vec<i32>, String> {
        let mut codes = Vec::new();
        for suite in self.suites() {
            let lists = suite.children().filter(|node| node.tag_name().name() == "properties");
            let properties = lists.flat_map(|list| list.children());
            for stated in properties.filter(|it| it.attribute("name") == Some(EXIT_CODE)) {
                let code =
                    stated.attribute("value").and_then(|code| code.trim().parse::<i32>().ok());
                let code =
                    code.ok_or(format!("its property `{EXIT_CODE}` is not a whole number"))?;
                codes.extend((code != 0 || suite.parent() == Some(self.0)).then_some(code));
            }
        }
        Ok(codes)
    }

    /// Writers differ in whether a failure shows as an element, a count or a status.
    fn failure(&self) -> Option<Shortfall> {
        let shows = |elements: [&str; 2], counts: &[&str], status: &str| {
            self.elements().any(|name| elements.contains(&name))
                || counts.iter().any(|name| self.counts_any(name))
                || self.statuses().any(|stated| stated.starts_with(status))
        };
        if shows(["failure", "rerunFailure"], &["failures", "fail", "failed"], "fail") {
            Some((Fail, "a test failed".to_owned()))
        } else {
            shows(["error", "rerunError"], &["errors"], "error")
                .then(|| (Error, "a test ended in an error".to_owned()))
        }
    }

    /// What keeps a report with no failure from showing that every test ran once and passed.
    fn doubt(&self) -> Option<String> {
        if let Some(name) = self.elements().find(|name| !PLAIN_ELEMENTS.contains(name)) {
            return Some(format!("it has a `<{name}>`, which a test that simply passed does not"));
        }
        if let Some(name) = UNFINISHED.iter().find(|name| self.counts_any(name)) {
            return Some(format!("it counts tests as `{name}`"));
        }
        let is_marked = |mark: &roxmltree::Attribute| {
            let is_unset = matches!(&*mark.value().trim().to_lowercase(), "" | "0" | "false");
            if ["success", "executed"].contains(&mark.name()) {
                is_unset
            } else {
                UNFINISHED.contains(&mark.name()) && !is_unset
            }
        };
        let nodes = self.suites().chain(self.cases());
        if let Some(mark) = nodes.flat_map(|it| it.attributes()).find(is_marked) {
            return Some(format!("a test or a suite is marked by `{}`", mark.name()));
        }
        if let Some(status) = self.statuses().find(|status| !PASSING.contains(&status.as_str())) {
            return Some(format!("a test has the status `{status}`"));
        }
        if self.cases().next().is_none() {
            return Some("it lists no tests".to_owned());
        }
        if self.cases().any(|case| case.attribute("name").is_none_or(str::is_empty)) {
            return Some("a test has no name, as when a run is stopped during it".to_owned());
        }
        // Node lists a file with no tests as a test that passed.
        let is_file = |case: &Node| {
            case.attribute("name").is_some_and(|name| {
                name.contains('.')
                    && case
                        .attribute("file")
                        .is_some_and(|file| std::path::Path::new(file).ends_with(name))
            })
        };
        if let Some(name) = self.cases().find(is_file).and_then(|case| case.attribute("name")) {
            return Some(format!("`{name}` is a file in which no test ran"));
        }
        self.suites().find_map(miscount)
    }
}

/// A suite that was cut short lists fewer tests than it counts, and one with reruns lists more.
fn miscount(suite: Node) -> Option<String> {
    let Some(stated) = suite.attribute("tests") else { return repeated_name(suite) };
    let listed = suite.descendants().filter(is_case).count();
    let children = suite.children().filter(|node| is_case(node) || is_suite(node)).count();
    let by_pytest = suite.ancestors().any(|node| node.attribute("name") == Some("pytest tests"));
    match stated.trim().parse::<usize>() {
        // pytest counts subtests and does not list them, but it gives no two tests one name.
        Ok(stated) if by_pytest && stated >= listed => repeated_name(suite),
        Ok(stated) if stated == listed => None,
        // Node counts a suite inside a suite as one test.
        Ok(stated) if stated == children && stated < listed && suite.has_tag_name("testsuite") => {
            None
        }
        _ => Some(format!(
            "a suite counts {stated} tests and lists {listed}, as after a rerun or a stop"
        )),
    }
}

fn repeated_name(suite: Node) -> Option<String> {
    let mut seen = BTreeSet::new();
    let cases = suite.children().filter(is_case);
    let mut names = cases.map(|case| ["classname", "file", "name"].map(|key| case.attribute(key)));
    let [.., name] = names.find(|name| !seen.insert(*name))?;
    Some(format!("it lists `{}` more than once, as after a rerun", name.unwrap_or_default()))
}
