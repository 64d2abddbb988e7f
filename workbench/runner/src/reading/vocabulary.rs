//! What a word or a number in a reply stands for.

use std::collections::BTreeMap;

use laas_counts::Answer;

/// A verdict, with the score that it came from or came with.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stated {
    pub verdict: Answer,
    pub score: Option<f64>,
}

impl Stated {
    pub fn repeats(self, other: Self) -> bool {
        self.verdict == other.verdict && other.score.is_none_or(|score| Some(score) == self.score)
    }
}

#[derive(Clone)]
pub(super) struct Vocabulary {
    /// Each verdict's own name, and the plan's words, all made [`plain`].
    pub words: BTreeMap<String, Answer>,
    /// With this, replies state a score in place of a word.
    pub threshold: Option<f64>,
    pub lower_is_better: bool,
}

impl Vocabulary {
    pub fn meaning(&self, value: &str) -> Option<Stated> {
        let value = plain(value);
        match self.threshold {
            None => Some(Stated { verdict: *self.words.get(&value)?, score: None }),
            Some(threshold) => {
                let score = value.parse().ok().filter(|score: &f64| score.is_finite())?;
                // Where low is good, a negative score is how a judge says that it has none.
                let is_no_score = self.lower_is_better && score < 0.0 && threshold > 0.0;
                (!is_no_score).then(|| self.by_score(score, threshold))
            }
        }
    }

    pub fn by_score(&self, score: f64, threshold: f64) -> Stated {
        let passes = if self.lower_is_better { score <= threshold } else { score >= threshold };
        Stated { verdict: if passes { Answer::Pass } else { Answer::Fail }, score: Some(score) }
    }
}

/// Without emphasis, brackets, letter case, extra spaces or a final full stop.
pub(super) fn plain(text: &str) -> String {
    // An empty box is not a pair of brackets: it marks the choice that was not taken.
    let text = text.replace("[ ]", "☐").replace("[]", "☐");
    let text = text.replace(['*', '`', '[', ']'], "").replace('_', " ").to_lowercase();
    let text = text.trim().trim_start_matches('#').trim_end_matches(['.', '!']);
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
