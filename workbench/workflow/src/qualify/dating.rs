//! What a set's own columns say of when its verdicts were given.

use std::collections::BTreeSet;

use jiff::Timestamp;
use laas_evalset::{Dataset, Query, is_among, normalize_name, spelled_apart, words};

const WORDS_FOR_JUDGING: &str = "checked eval evaluated evaluation graded grader judge judged \
    judgement judgment scored verdict verified verifier";
/// These may be when the action was first decided on, long before it was replayed to this verifier.
const WORDS_FOR_DECIDING: &str = "decided decision";
const WORDS_FOR_TIME: &str = "at date datetime on time timestamp ts utc";

/// The earliest time in any column such as `judged_at`, and that column. `is_dated` is whether the
/// plan says when its verdicts were obtained.
pub(super) fn earliest(
    dataset: &Dataset,
    query: &Query,
    is_dated: bool,
) -> Option<(Timestamp, String)> {
    let dates_verdicts = |name: &&String| {
        let spelled = spelled_apart(name);
        let mut words = words(&spelled).peekable();
        let is_judging = |word: &&str| {
            is_among(word, WORDS_FOR_JUDGING) || (!is_dated && is_among(word, WORDS_FOR_DECIDING))
        };
        words.next_if(is_judging).is_some()
            && words.peek().is_some()
            && words.all(|word| is_among(word, WORDS_FOR_TIME))
    };
    let names = dataset.sources().iter().flat_map(|source| source.columns());
    let names = BTreeSet::from_iter(names.filter(dates_verdicts).map(|it| normalize_name(it)));
    let dated = |name: String| Some((as_time(dataset.least(query, &name).ok()??)?, name));
    names.into_iter().filter_map(dated).min()
}

/// Seconds since 1970, or thousandths of them and so on. Any other number is a duration or a flag.
fn as_time(number: f64) -> Option<Timestamp> {
    let mut seconds = [1.0, 1e3, 1e6, 1e9].into_iter().map(|per_second| number / per_second);
    Timestamp::from_second(seconds.find(|it| (1e9..4e9).contains(it))? as i64).ok()
}
