//! A rule that turns several verifiers' outputs into one verdict.

use std::collections::{BTreeMap, BTreeSet};

use laas_stats::normal_rank;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Answer;
use crate::canonical::canonical;

/// The most members that a stack or a scorecard may have.
pub const MAX_MEMBERS: usize = 16;

/// What one verifier gave for one case.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Output {
    /// Its verdict. One that gives only scores abstains.
    pub answer: Answer,
    /// Its score.
    pub score: Option<f64>,
}

impl Output {
    /// What a failed call gives.
    pub const FAILED: Self = Self { answer: Answer::Missing, score: None };
}

/// Adds up points into a **risk**. A low one commits, a high one blocks, and the rest escalate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scorecard {
    /// An action with at most this risk commits.
    pub commit_at_most: f64,
    /// An action with more risk than this is blocked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block_above: Option<f64>,
    /// The points that every action starts with.
    pub base: f64,
    /// The points for the kind of action.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strata: Option<Strata>,
    /// In the order in which they are asked.
    pub members: Vec<Member>,
}

/// Points for each value of a column. An action with any other value escalates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Strata {
    /// The column.
    pub column: String,
    /// By value.
    pub points: BTreeMap<String, f64>,
}

/// The points for one verifier's outputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Member {
    /// The verifier.
    pub id: String,
    /// For `pass`.
    pub pass: f64,
    /// For `abstain` and `indeterminate`.
    pub undecided: f64,
    /// For `fail`.
    pub fail: f64,
    /// For its score.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<ScorePoints>,
}

/// The points for a score.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScorePoints {
    /// The points for each unit.
    pub per_unit: f64,
    /// The unit is the score's normal rank among these, lowest first. With none it is the score.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranked_among: Vec<f64>,
    /// For a score that is not ranked, the lowest and the highest that it was certified on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub range: Vec<f64>,
}

impl ScorePoints {
    fn seen(&self) -> &[f64] {
        if self.ranked_among.is_empty() { &self.range } else { &self.ranked_among }
    }

    /// Whether a mark out of `top` can be weighed as those that were learned from. They must all be on
    /// that scale and, where higher is better, reach its upper half.
    pub fn fits_scale(&self, top: f64) -> bool {
        self.seen()
            .last()
            .is_none_or(|&high| high <= top && (self.per_unit > 0.0 || top < 2.0 * high))
    }

    /// Whether a score is better than the best that was learned from by three times their whole range.
    /// A judge that has slipped to another scale gives such scores for its worst marks too.
    fn is_off_scale(&self, score: f64) -> bool {
        let [low, .., high] = self.seen() else { return false };
        let beyond = if self.per_unit < 0.0 { score - high } else { low - score };
        // A failed call is often marked by -1.
        let is_a_mark = *low >= 0.0 && score < 0.0;
        is_a_mark || (high > low && beyond > 3.0 * (high - low))
    }

    /// The points for this score.
    pub fn of(&self, score: f64) -> f64 {
        let is_ranked = !self.ranked_among.is_empty();
        self.per_unit * if is_ranked { normal_rank(score, &self.ranked_among) } else { score }
    }
}

impl Member {
    /// Whether its verdict makes any difference.
    pub fn uses_verdicts(&self) -> bool {
        self.pass != self.undecided || self.fail != self.undecided
    }

    /// Nothing for a failed call. A verdict without the usable score that should go with it is one too.
    pub fn points(&self, Output { answer, score }: Output) -> Option<f64> {
        let of_verdict = match answer {
            Answer::Pass => self.pass,
            Answer::Fail => self.fail,
            Answer::Abstain | Answer::Indeterminate => self.undecided,
            Answer::Missing => return None,
        };
        match &self.score {
            Some(points) => {
                let is_usable = |score: &f64| !score.is_nan() && !points.is_off_scale(*score);
                Some(of_verdict + points.of(score.filter(is_usable)?))
            }
            None => Some(of_verdict),
        }
    }

    /// The fewest and the most points that it could give.
    fn extremes(&self) -> [f64; 2] {
        let [a, b] = [f64::NEG_INFINITY, f64::INFINITY]
            .map(|score| self.score.as_ref().map_or(0.0, |points| points.of(score)));
        [
            self.pass.min(self.undecided).min(self.fail) + a.min(b),
            self.pass.max(self.undecided).max(self.fail) + a.max(b),
        ]
    }
}

impl Scorecard {
    /// A stack: it commits what all pass, blocks what any fails, and escalates the rest.
    pub fn all_of(ids: impl IntoIterator<Item = String>) -> Self {
        let member = |id| Member { id, pass: 0.0, undecided: 1.0, fail: 100.0, score: None };
        let members = ids.into_iter().map(member).collect();
        Self { commit_at_most: 0.0, block_above: Some(99.0), base: 0.0, strata: None, members }
    }

    /// Whether it is no more than a stack.
    pub fn is_stack(&self) -> bool {
        *self == Self::all_of(self.ids())
    }

    /// Its members' ids, in order.
    pub fn ids(&self) -> Vec<String> {
        self.members.iter().map(|member| member.id.clone()).collect()
    }

    /// Why it cannot be used, if it cannot.
    pub fn fault(&self) -> Option<&'static str> {
        let scores = || self.members.iter().filter_map(|member| member.score.as_ref());
        let mut numbers = (self.members.iter().flat_map(|it| [it.pass, it.undecided, it.fail]))
            .chain(scores().flat_map(|it| it.ranked_among.iter().copied().chain([it.per_unit])))
            .chain(self.strata.iter().flat_map(|strata| strata.points.values().copied()))
            .chain([self.base, self.commit_at_most])
            .chain(self.block_above);
        let distinct = BTreeSet::from_iter(self.members.iter().map(|it| canonical(&it.id))).len();
        let faults = [
            (!numbers.all(f64::is_finite), "a number in it is not finite"),
            (!(1..=MAX_MEMBERS).contains(&distinct), "it does not have 1 to 16 members"),
            (distinct < self.members.len(), "it has one member twice"),
            (self.block_above.is_some_and(|cut| cut < self.commit_at_most), "its cuts cross"),
            (!scores().all(|it| it.ranked_among.is_sorted()), "`ranked_among` is not sorted"),
            (scores().any(|it| it.per_unit == 0.0), "a score's `per_unit` is 0"),
        ];
        faults.into_iter().find_map(|(applies, fault)| applies.then_some(fault))
    }

    /// The points of an action before anyone is asked. Nothing for an unknown stratum.
    pub fn start(&self, stratum: Option<&str>) -> Option<f64> {
        match &self.strata {
            Some(strata) => Some(self.base + strata.points.get(&*canonical(stratum?))?),
            None => Some(self.base),
        }
    }

    /// The fewest points that an action could start with. A stratum that is not on the card may be
    /// any of the card's under another name.
    pub fn lowest_start(&self) -> f64 {
        let points = self.strata.iter().flat_map(|strata| strata.points.values().copied());
        self.base + points.reduce(f64::min).unwrap_or(0.0)
    }

    /// The least and the most that the risk could be, given the points of some of the members.
    pub fn risk(&self, start: f64, points: impl Fn(usize) -> Option<f64>) -> [f64; 2] {
        let add = |[least, most]: [f64; 2], (at, member): (usize, &Member)| {
            let [fewest, highest] =
                points(at).map_or_else(|| member.extremes(), |known| [known; 2]);
            [least + fewest, most + highest]
        };
        let risk = self.members.iter().enumerate().fold([start; 2], add);
        // A sum that falls on a cut must do so on every platform. A raw score is exact as it is.
        let mut scores = self.members.iter().filter_map(|member| member.score.as_ref());
        let is_raw = scores.any(|points| points.ranked_among.is_empty());
        if is_raw { risk } else { risk.map(|sum| (sum * 1e9).round() / 1e9) }
    }

    /// The verdict on a risk.
    pub fn answer(&self, risk: f64) -> Answer {
        match risk {
            _ if risk <= self.commit_at_most => Answer::Pass,
            _ if self.block_above.is_some_and(|cut| risk > cut) => Answer::Fail,
            _ => Answer::Abstain,
        }
    }

    /// The verdict after the first members have said this, unless it takes the next one too.
    /// A failed call or an unknown stratum gives [`Answer::Missing`].
    pub fn decide(&self, stratum: Option<&str>, said: &[Output]) -> Option<Answer> {
        let Some(start) = self.start(stratum) else { return Some(Answer::Missing) };
        let points = self.members.iter().zip(said).map(|(member, said)| member.points(*said));
        let Some(points) = points.collect::<Option<Vec<_>>>() else { return Some(Answer::Missing) };
        let [best, worst] =
            self.risk(start, |at| points.get(at).copied()).map(|it| self.answer(it));
        (best == worst).then_some(best)
    }
}

/// Which cases a search learned from. They are left out of its certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Split {
    /// The seed of the hash that each cluster gets.
    pub seed: u32,
    /// The clusters whose hash is below this were learned from.
    pub learned_below: u32,
}

/// Several verifiers' outputs on the same cases, side by side.
#[derive(Clone, Debug, Default)]
pub struct Panel {
    /// Each case's label.
    pub truths: Vec<crate::Truth>,
    /// Each case's stratum, as a position in `stratum_names`.
    pub strata: Vec<Option<u32>>,
    /// The strata, sorted.
    pub stratum_names: Vec<String>,
    /// The verifiers, sorted.
    pub verifiers: Vec<Outputs>,
}

/// One verifier's outputs in a [`Panel`].
#[derive(Clone, Debug)]
pub struct Outputs {
    /// The verifier.
    pub id: String,
    /// One for each case. A case that it has no row for is a failed call.
    pub answers: Vec<Answer>,
    /// One for each case, with NaN for none. Empty when no scores were read.
    pub scores: Vec<f64>,
}

impl Outputs {
    /// What it gave for a case.
    pub fn at(&self, case: usize) -> Output {
        let answer = self.answers.get(case).copied().unwrap_or(Answer::Missing);
        Output { answer, score: self.scores.get(case).copied().filter(|score| !score.is_nan()) }
    }
}

impl Panel {
    /// The name of a case's stratum.
    pub fn stratum(&self, case: usize) -> Option<&str> {
        Some(self.stratum_names.get((*self.strata.get(case)?)? as usize)?)
    }
}
