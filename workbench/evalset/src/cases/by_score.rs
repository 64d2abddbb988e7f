//! Counts the same rows at many thresholds.

use hashbrown::HashMap;
use laas_counts::{Answer, Cell, Counts};

use super::Cases;
use crate::ScanError;
use crate::groups::{Scopes, Tag};

/// The selected rows, ready to be counted at any threshold.
pub struct ByScore<'a> {
    cases: &'a Cases<'a>,
    /// The finite scores or risks, each once, lowest first.
    pub distinct: Vec<f64>,
    /// For each group and cell, its scores in order, and how many of its rows have none.
    scores: HashMap<Tag, (Vec<f64>, u64)>,
}

impl Cases<'_> {
    /// Sorts the rows by score.
    pub fn by_score(&self) -> Result<ByScore<'_>, ScanError> {
        let (mut distinct, mut scores) = (Vec::new(), HashMap::<_, (Vec<_>, _)>::new());
        for row in self.ranked(|_| true)? {
            let (score, (scored, unscored)) = (row.number(), scores.entry(row.tag()).or_default());
            if score.is_nan() {
                *unscored += 1
            } else {
                scored.push(score)
            }
            distinct
                .extend((score.is_finite() && distinct.last() != Some(&score)).then_some(score));
        }
        Ok(ByScore { cases: self, distinct, scores })
    }
}

impl ByScore<'_> {
    /// The counts when each row's verdict is `passes` of its score, which must be a comparison with a
    /// threshold. A row with no score has no verdict.
    pub fn counts(&self, passes: impl Fn(f64) -> bool + Sync) -> Result<Counts, ScanError> {
        let cases = self.cases;
        let judged = |tag: Tag, score: f64| {
            let answer = match score {
                _ if score.is_nan() => Answer::Missing,
                _ if passes(score) => Answer::Pass,
                _ => Answer::Fail,
            };
            tag.with_cell(Cell { answer, ..tag.cell() })
        };
        // Rows that belong together have to be matched again.
        if cases.has_cluster
            || cases.has_repeats
            || !cases.inputs.is_empty()
            || !cases.stack_patterns.is_empty()
        {
            return cases.count_with(|row| judged(row.tag(), cases.number(row)));
        }
        let tallies = self.scores.iter().flat_map(|(&tag, (scores, unscored))| {
            let [lowest, highest] =
                [scores.first(), scores.last()].map(|score| *score.unwrap_or(&f64::NAN));
            let low = scores.partition_point(|&score| passes(score) == passes(lowest));
            let rows = [
                (lowest, low as u64),
                (highest, (scores.len() - low) as u64),
                (f64::NAN, *unscored),
            ];
            rows.map(|(score, rows)| (judged(tag, score), rows))
        });
        let scopes = Scopes::new(&cases.groups, cases.sliced_columns.len());
        let groups = scopes.arrange(scopes.samples(tallies), &cases.sliced_columns);
        Ok(Counts { groups, ..cases.outline.clone() })
    }
}
