//! Tells a grader's own result from what promptfoo stores in its place.
//!
//! A grader that is down, a reply that cannot be read and a script that throws are all stored as
//! `pass: false` with a score of 0, often with no mark. `not-` can turn that into a pass with a
//! score of 1, and `weight: 0` turns every result into a pass.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::harness::parts::{Grade, Grades};

/// Types that promptfoo computes itself, and scores 1 for a pass and 0 otherwise.
#[rustfmt::skip]
const YES_OR_NO: [&str; 24] = [
    "contains", "contains-all", "contains-any", "contains-html", "contains-json", "contains-sql",
    "contains-xml", "equals", "finish-reason", "icontains", "icontains-all",
    "icontains-any", "is-html", "is-json", "is-sql", "is-xml", "levenshtein",
    "skill-used", "starts-with", "trajectory:step-count", "trajectory:tool-args-match",
    "trajectory:tool-sequence", "trajectory:tool-used", "word-count",
];
/// Other types with no grader to fail. `human` is a rating given in the viewer.
#[rustfmt::skip]
const COMPUTED: [&str; 13] = [
    "bleu", "cost", "gleu", "guardrails", "human", "is-refusal", "latency", "perplexity",
    "perplexity-score", "rouge-n", "tool-call-f1", "trace-span-count", "trace-span-duration",
];
/// How promptfoo starts the reason when a grader of each type has answered.
const ANSWERED: [(&str, &[&str]); 8] = [
    ("answer-relevance", &["Relevance "]),
    ("classifier", &["Classification ", "Maximum classification score "]),
    ("context-relevance", &["Context relevance "]),
    (
        "factuality",
        &["Category A: ", "Category B: ", "Category C: ", "Category D: ", "Category E: "],
    ),
    ("moderation", &["Moderation flags detected", "No moderation flags", "No relevant moderation"]),
    ("regex", &["Expected output to "]),
    ("select-best", &["Output not selected: "]),
    ("similar", &["Similarity ", "Distance "]),
];
const PASSED: &str = "Assertion passed";
/// The reasons for a script's `false`, or its number below the threshold.
const SCRIPT_REJECTED: [&str; 5] = [
    "Custom function returned ",
    "Python code returned ",
    "Python score ",
    "Ruby code returned ",
    "Ruby score ",
];
/// Types that may give any reason for a rejection, and whose every failure is in [`CAUGHT`].
const GUARDED: [&str; 4] = ["javascript", "python", "ruby", "webhook"];
/// How the reason starts when such a check, or a JavaScript file for any check, could not run.
const CAUGHT: [&str; 5] = [
    "Custom function threw error",
    "Inline JavaScript execution is disabled",
    "Python code execution failed",
    "Ruby code execution failed",
    "Webhook error",
];
/// What older versions say when a rubric's reply has no verdict, which they take for a pass.
const NO_REASON_GIVEN: &str = "Grading passed";
/// A set's reason when a red team's guardrail check fails, which makes the set pass.
const GUARDRAIL_BLOCKED: &str = "Content failed guardrail safety checks";

/// The version that wrote a log. One that is not stated is older than any.
#[derive(Clone, Default, PartialEq, PartialOrd)]
pub(super) struct Version(Vec<u32>);

impl Version {
    pub fn parse(text: &str) -> Self {
        Self(text.split('.').map_while(|part| part.parse().ok()).collect())
    }

    /// Whether it marks every failure of this type. Each is the earliest version that was tested.
    fn marks_failures_of(&self, kind: &str) -> bool {
        match kind {
            "g-eval" => self.0 >= vec![0, 121, 15],
            "factuality" | "llm-rubric" => self.0 >= vec![0, 126, 0],
            _ => false,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Check {
    pass: Option<bool>,
    score: Option<f64>,
    reason: Option<String>,
    assertion: Option<Assertion>,
    metadata: Option<Metadata>,
    tokens_used: Option<IgnoredAny>,
    component_results: Option<Vec<Option<Check>>>,
}

#[derive(Deserialize)]
struct Assertion {
    #[serde(rename = "type")]
    kind: Option<String>,
    metric: Option<String>,
    weight: Option<f64>,
    #[serde(default)]
    value: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    grader_error: Option<Value>,
    grading_incomplete: Option<Value>,
    rendered_grading_prompt: Option<IgnoredAny>,
    assertion_set: Option<Assertion>,
}

impl Assertion {
    /// Its type without `not-`, `model-graded-` or a variant, and whether it had `not-`.
    fn base_type(&self) -> (&str, bool) {
        let kind = self.kind.as_deref().unwrap_or_default();
        let base = kind.strip_prefix("not-").unwrap_or(kind);
        let short = match base.split_once(':') {
            Some(("similar", _)) => "similar",
            _ => base.strip_prefix("model-graded-").unwrap_or(base),
        };
        (short, base != kind)
    }

    /// Such a file runs before the check does, and its error is stored with no fixed words.
    fn runs_script_file(&self) -> bool {
        let file = self.value.as_str().and_then(|value| value.strip_prefix("file://"));
        let mut pieces = file.into_iter().flat_map(|file| file.split(':'));
        pieces.any(|piece| piece.ends_with(".py") || piece.ends_with(".rb"))
    }
}

impl Check {
    /// The grades of a row's checks, from the row's `gradingResult`.
    pub fn grades(&self, version: &Version) -> Grades<'_> {
        let (mut grades, mut checks) = (Grades::default(), self.parts());
        while let Some(check) = checks.next() {
            let name = check.name();
            // A check's parts are listed again after it. Under its name they would overrule it.
            let parts = checks.by_ref().take(check.parts().count());
            for check in parts.filter(|part| part.name() != name).chain([check]) {
                if let Some(name) = check.name() {
                    grades.add(name, check.grade(version));
                }
            }
        }
        grades
    }

    fn parts(&self) -> impl Iterator<Item = &Self> {
        self.component_results.iter().flatten().flatten()
    }

    /// Its metric or, without one, its type.
    fn name(&self) -> Option<&str> {
        let set = || self.metadata.as_ref()?.assertion_set.as_ref();
        let assertion = self.assertion.as_ref().or_else(set)?;
        assertion.metric.as_deref().or(assertion.kind.as_deref())
    }

    fn says(&self, starts: &[&str]) -> bool {
        self.reason.as_ref().is_some_and(|reason| starts.iter().any(|s| reason.starts_with(s)))
    }

    fn is_marked_as_failed(&self) -> bool {
        let marks = self.metadata.iter().flat_map(|m| [&m.grader_error, &m.grading_incomplete]);
        marks.flatten().any(|mark| *mark != false) || self.parts().any(Self::is_marked_as_failed)
    }

    fn grade(&self, version: &Version) -> Grade {
        let stored = Grade { pass: self.pass, score: self.score };
        match &self.assertion {
            _ if self.is_marked_as_failed() => Grade::default(),
            None => self.grade_of_set(version),
            Some(assertion) if !self.was_answered(assertion, version) => Grade::default(),
            Some(assertion) if assertion.weight == Some(0.0) => {
                Grade { pass: self.pass_before_weight(assertion), ..stored }
            }
            Some(_) => stored,
        }
    }

    /// An `assert-set` is worked out from what its parts stored, so it is only as good as that.
    fn grade_of_set(&self, version: &Version) -> Grade {
        let parts: Vec<_> = self.parts().map(|part| (part.pass, part.grade(version))).collect();
        let scored = !parts.is_empty() && parts.iter().all(|(_, own)| own.score.is_some());
        let as_stored = parts.iter().all(|(stored, own)| own.pass.is_some() && own.pass == *stored);
        let overruled = self.says(&[GUARDRAIL_BLOCKED]);
        Grade {
            pass: self.pass.filter(|_| scored && as_stored && !overruled),
            score: self.score.filter(|_| scored),
        }
    }

    fn was_answered(&self, assertion: &Assertion, version: &Version) -> bool {
        let (kind, inverted) = assertion.base_type();
        let Some(score) = self.score.filter(|_| !self.says(&CAUGHT)) else { return false };
        if version.marks_failures_of(kind) && !assertion.runs_script_file() {
            return true;
        }
        if self.reason.as_deref() == Some(NO_REASON_GIVEN) && score == f64::from(!inverted) {
            return false;
        }
        // promptfoo looks only at the reply's last letter, so `UNKNOWN` is a rejection.
        if kind == "closedqa" && self.says(&["The submission "]) {
            let reason = self.reason.as_deref().unwrap_or_default().trim_end();
            let last_word = reason.rsplit(|c: char| !c.is_alphanumeric() && c != '/').next();
            return matches!(last_word, Some("Y" | "N"));
        }
        let could_be_failure = score == 0.0 || inverted && score == 1.0;
        let shown = self.metadata.as_ref().is_some_and(|m| m.rendered_grading_prompt.is_some())
            || self.says(&[PASSED])
            || self.says(&SCRIPT_REJECTED)
            || ANSWERED.iter().any(|(of, starts)| *of == kind && self.says(starts));
        if !could_be_failure || shown {
            return true;
        }
        if assertion.runs_script_file() {
            return self.says(&["Expected output "]);
        }
        YES_OR_NO.contains(&kind)
            || COMPUTED.contains(&kind)
            || GUARDED.contains(&kind) && self.reason.is_some()
            // Every way that a rubric fails records its tokens.
            || kind == "llm-rubric" && self.reason.is_some() && self.tokens_used.is_none()
    }

    /// What `pass` was before a weight of 0 set it, where the reason or the score still shows that.
    fn pass_before_weight(&self, assertion: &Assertion) -> Option<bool> {
        let (kind, _) = assertion.base_type();
        if YES_OR_NO.contains(&kind) || ["closedqa", "regex"].contains(&kind) {
            self.score.map(|score| score == 1.0)
        } else if self.says(&SCRIPT_REJECTED) {
            Some(false)
        } else {
            self.says(&[PASSED]).then_some(true)
        }
    }
}
