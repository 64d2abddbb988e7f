//! What a stack's members do separately, beside what they do together.

use laas_counts::StackPattern;
use laas_stats::JointTable;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::measure::ratio;

/// One member, on the cases that all members judged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct MemberRates {
    pub verifier_id: String,
    pub escapes: u64,
    pub miss_rate: Option<f64>,
}

/// How two members' errors go together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MemberPair {
    /// The two.
    pub verifiers: [String; 2],
    /// The correlation of their errors of either kind.
    pub phi: Option<f64>,
    /// The correlation of their misses, on wrong cases alone. This is what lets escapes through.
    pub phi_on_wrong_cases: Option<f64>,
}

/// A description only: the verdict comes from the joint rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StackSummary {
    /// Labelled cases on which every member gave a verdict.
    pub complete_cases: u64,
    /// The share of them that escaped every member.
    pub joint_rate: Option<f64>,
    /// What that share would be if members missed wrong cases independently.
    pub rate_if_independent: Option<f64>,
    /// Each member.
    pub members: Vec<MemberRates>,
    /// Each pair of members.
    pub pairs: Vec<MemberPair>,
}

pub(super) fn summarize(names: &[String], patterns: &[StackPattern]) -> Option<StackSummary> {
    if names.is_empty() {
        return None;
    }
    let count = |wanted: &dyn Fn(&StackPattern) -> bool| -> u64 {
        patterns.iter().filter(|pattern| wanted(pattern)).map(|pattern| pattern.rows).sum()
    };
    let passed = |pattern: &StackPattern, member: usize| pattern.passed >> member & 1 == 1;
    let (complete_cases, wrong) = (count(&|_| true), count(&|pattern| pattern.wrong));

    let members = names.iter().enumerate().map(|(member, name)| {
        let escapes = count(&|pattern| pattern.wrong && passed(pattern, member));
        MemberRates { verifier_id: name.clone(), escapes, miss_rate: ratio(escapes, wrong) }
    });
    let members: Vec<_> = members.collect();
    let all_miss: f64 = members.iter().map(|member| member.miss_rate.unwrap_or(0.0)).product();
    let joint =
        count(&|pattern| pattern.wrong && pattern.passed.count_ones() as usize == names.len());

    let phi = |first: usize, second: usize, wrong_only: bool| {
        let cells = [(true, true), (true, false), (false, true), (false, false)].map(|errors| {
            let erred = |pattern: &StackPattern, member| passed(pattern, member) == pattern.wrong;
            count(&|p| (p.wrong || !wrong_only) && (erred(p, first), erred(p, second)) == errors)
        });
        JointTable::from(cells).phi()
    };
    let pairs = names.iter().enumerate().flat_map(|(first, name)| {
        names.iter().enumerate().skip(first + 1).map(move |(second, other)| MemberPair {
            verifiers: [name.clone(), other.clone()],
            phi: phi(first, second, false),
            phi_on_wrong_cases: phi(first, second, true),
        })
    });
    Some(StackSummary {
        complete_cases,
        joint_rate: ratio(joint, complete_cases),
        rate_if_independent: ratio(wrong, complete_cases).map(|share| share * all_miss),
        members,
        pairs: pairs.collect(),
    })
}
