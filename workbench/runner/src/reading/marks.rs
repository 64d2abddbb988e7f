//! The other marks in a reply that ends with a score, such as `Total: 2/10`.

use std::sync::LazyLock;

use laas_counts::Answer;
use regex::Regex;

use super::statement::words;
use super::vocabulary::{Stated, Vocabulary, plain};

/// A mark with one of these words before it is of the whole case.
const SUMMARY: &str = "final overall total average mean combined weighted";
/// A threshold this far below the top of a scale was meant for another scale.
const OTHER_SCALE: f64 = 5.0;

/// A number out of another, or one that is all of a field or a table's cell. It takes in dates, so
/// that no part of one is a mark.
static MARK: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let number = r"(-?\d+(?:\.\d+)?)";
    let scaled = format!(r"\d+/\d+/\d+|{number} ?(?:/|out of) ?(\d+)");
    Regex::new(&format!(
        r"{scaled}|(?:[:=|]|\bis|\bof) ?{number} ?(?:points?|stars?)?(?:\.?$|[.,;] | ?[|(–—-])"
    ))
    .ok()
});

static SCALE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"scale\D{1,8}\d ?(?:to|-|–) ?(\d+)|\b\d ?(?:to|-|–) ?(\d+) scale").ok()
});

pub(super) fn fits_scale(top: f64, vocabulary: &Vocabulary) -> bool {
    vocabulary.threshold.is_none_or(|it| match vocabulary.lower_is_better {
        true => it < top,
        false => it * 2.0 >= top || top <= usual_top(it) && it * OTHER_SCALE > top,
    })
}

/// A threshold of 0.7 is on a scale that ends at 1, and one of 7 on a scale that ends by 10.
fn usual_top(threshold: f64) -> f64 {
    10_f64.powf(threshold.log10().floor() + 1.0).max(1.0)
}

pub(super) fn is_off_scale(pass: Stated, vocabulary: &Vocabulary) -> bool {
    let threshold = vocabulary.threshold.filter(|it| *it > 0.0 && !vocabulary.lower_is_better);
    let top = threshold.map(usual_top);
    pass.score.zip(top).is_some_and(|(score, top)| score > top)
}

/// Whether a passing score at the end of a text is the mark of the whole case. It is if no other
/// mark fails, or if it says so and no mark that fails does.
pub(super) fn bear_out(spoken: &str, pass: Stated, vocabulary: &Vocabulary) -> bool {
    let is_summary =
        |label: &str| words(label).iter().any(|word| SUMMARY.split(' ').any(|it| it == word));
    let lines = Vec::from_iter(spoken.lines().map(plain).filter(|line| !line.is_empty()));
    let mut failing = Vec::new();
    for (at, line) in lines.iter().enumerate().filter(|_| vocabulary.threshold.is_some()) {
        let above = at.checked_sub(1).and_then(|at| lines.get(at));
        for found in MARK.iter().flat_map(|it| it.captures_iter(line)) {
            let Some(number) = found.get(1).or(found.get(3)) else { continue };
            let top = found.get(2).and_then(|it| it.as_str().parse().ok());
            if vocabulary.meaning(number.as_str()) == Some(pass)
                && top.is_some_and(|top| !fits_scale(top, vocabulary))
            {
                return false;
            }
            let before = line.get(..number.start()).and_then(|it| it.rsplit(". ").next());
            let after = line.get(number.end()..).and_then(|it| it.split(". ").next());
            let label = format!("{} {}", before.unwrap_or_default(), after.unwrap_or_default());
            let heading = above.filter(|_| !label.contains(char::is_alphabetic));
            let label = heading.unwrap_or(&label);
            // In prose, a number is a mark only if the sentence says so.
            let is_prose =
                found.get(0).is_some_and(|it| it.as_str().starts_with(char::is_alphabetic));
            let is_mark = !is_prose
                || ["score", "rating", "grade", "mark"].iter().any(|it| label.contains(it));
            let fails =
                vocabulary.meaning(number.as_str()).is_some_and(|it| it.verdict != Answer::Pass);
            if fails && is_mark && !label.contains("confidence") {
                failing.push(is_summary(label));
            }
        }
    }
    let last = lines.last().and_then(|line| line.rsplit(". ").next()).unwrap_or_default();
    let scales = SCALE.iter().flat_map(|it| lines.iter().flat_map(|line| it.captures_iter(line)));
    let mut tops = scales.filter_map(|it| it.get(1).or(it.get(2))?.as_str().parse().ok());
    tops.all(|top| fits_scale(top, vocabulary))
        && (failing.is_empty() || is_summary(last) && !failing.contains(&true))
}

/// The top of each scale that a text states, or gives this score on.
pub(super) fn tops(spoken: &str, score: f64) -> Vec<f64> {
    let text = plain(spoken);
    let number = |found: Option<regex::Match>| found?.as_str().parse::<f64>().ok();
    let marks = MARK.iter().flat_map(|it| it.captures_iter(&text));
    let marks = marks.filter(|it| number(it.get(1)) == Some(score)).map(|it| it.get(2));
    let scales = SCALE.iter().flat_map(|it| it.captures_iter(&text));
    marks.chain(scales.map(|it| it.get(1).or(it.get(2)))).filter_map(number).collect()
}
