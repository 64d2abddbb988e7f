//! Columns that may be one of the eval set's own under another name.

use crate::{column, normalize_name};

/// The columns whose absence pools rows or tightens a bound, so that one like them must be noticed.
pub(crate) const GUARDED: [&str; 4] =
    [column::CLUSTER, column::EPOCH, column::CT, column::VERIFIER_ID];

/// Words that say whose call a column is about, or which side of a join it came from.
pub(crate) const OF_A_CALL: &str = "api call check code eval grader grading http is json judge left llm parse \
    request response right run verifier was x y";
/// The other words that are looked for, and those that they often come with.
const TELLING: &str = "completed crashed ct epoch exit failed failure fallback finish id idx input \
    level limited model name num ok out parsed prompt question rate reason return skipped state \
    status stop succeeded success text tier timed user valid version";

/// A name in snake case, however its words were joined: `statusCode` and `STATUSCODE` are
/// `status_code`. Databases drop the capitals, so two known words are parted without them.
pub fn spelled_apart(name: &str) -> String {
    let mut apart = String::new();
    for letter in name.chars() {
        apart.extend((letter.is_uppercase() && apart.ends_with(char::is_lowercase)).then_some('_'));
        apart.push(letter);
    }
    let is_known =
        |word: &str| word.len() > 1 && (is_among(word, OF_A_CALL) || is_among(word, TELLING));
    let parted = |run: &str| {
        let word = run.trim_end_matches(|c: char| !c.is_alphabetic());
        let mut halves = (2..word.len()).filter_map(|at| word.split_at_checked(at));
        let first = halves.find(|(first, second)| is_known(first) && is_known(second));
        first.map_or(run.to_owned(), |(first, _)| run.replacen(first, &format!("{first}_"), 1))
    };
    normalize_name(&apart).split_inclusive(|c: char| !c.is_alphabetic()).map(parted).collect()
}

/// Whether a word is in a list that is parted by spaces.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The words of a name after its last dot, but for those in `fillers`.
pub(crate) fn own_words<'a>(name: &'a str, fillers: &str) -> Vec<&'a str> {
    let last = name.rsplit('.').next().unwrap_or(name);
    words(last).filter(|word| !is_among(word, fillers)).collect()
}

/// The runs of letters in some text.
pub fn words(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

/// Whether a column with this name may hold what the verifier was shown.
pub fn may_hold_inputs(name: &str) -> bool {
    let name = spelled_apart(name);
    let has = |list: &str| words(&name).any(|word| is_among(word, list));
    // A record's fields are columns, such as `prompt.user`.
    let is_shown = |part: &str| {
        let shown = "prompt question query instruction messages conversation transcript";
        matches!(own_words(part, "x y left right text user")[..], [word] if is_among(word, shown))
    };
    has("input inputs") && !has("tokens token cost") || name.split('.').any(is_shown)
}

/// Whether a column with this name may number the repeats of a case.
pub fn may_number_repeats(name: &str) -> bool {
    let name = spelled_apart(name);
    let own = own_words(&name, "id idx index i n no num number");
    !name.starts_with("input.")
        && matches!(own[..], ["repeat" | "repetition" | "rep" | "replicate" | "trial" | "rollout"])
}

/// Whether a column with this name may say which case a row is of.
pub fn may_name_cases(name: &str) -> bool {
    let name = spelled_apart(name);
    matches!(own_words(&name, "")[..], [of, "id"] if is_among(of, "case sample example problem question"))
}

/// Other words for a verifier.
const JUDGES: &str = "judge grader evaluator scorer";

/// Whether a column with this name may say which judge, version or model gave a row's verdict.
pub fn may_hold_versions(name: &str) -> bool {
    let name = spelled_apart(name);
    let names_a_judge =
        matches!(own_words(&name, "")[..], [of, "id" | "name"] if is_among(of, JUDGES));
    names_a_judge && !name.starts_with("input.")
        || words(&name).any(|word| word == "verifier" || is_among(word, JUDGES))
            && matches!(
                own_words(&name, OF_A_CALL)[..],
                ["model"]
                    | [.., "version"]
                    | ["model", "id" | "name"]
                    | ["evaluator" | "scorer", "model"]
            )
}

/// Whether a name such as `metadata.cluster` or `epoch_num` may stand for the column `guarded`. A field
/// of the input is what the verifier was shown, and says nothing of the set.
pub fn resembles(name: &str, guarded: &str) -> bool {
    let name = &*spelled_apart(name);
    let words: Vec<_> = words(name).collect();
    let last = name.rsplit('.').next().unwrap_or(name);
    // pandas, Polars and DuckDB add these where both tables of a join have the column.
    let last = ["_x", "_y", "_left", "_right", "_1"]
        .iter()
        .find_map(|end| last.strip_suffix(end))
        .unwrap_or(last);
    let is_a_time = ["ms", "millis", "s", "seconds", "time", "unix", "at", "created"]
        .iter()
        .any(|word| words.contains(word));
    !name.starts_with("input.")
        && match guarded {
            column::CLUSTER => words.iter().any(|word| word.starts_with(guarded)),
            column::EPOCH => (words.contains(&guarded) || last == "epochs") && !is_a_time,
            column::CT => {
                last == "tier"
                    || last.split('_').any(|word| {
                        word == guarded || word.starts_with("consequence") && last.ends_with("tier")
                    })
            }
            column::ACTOR_ID => [
                "actor",
                "actorid",
                "actor_name",
                "agent",
                "agent_id",
                "model",
                "model_name",
                guarded,
            ]
            .contains(&last),
            _ => [column::VERIFIER_ID, "verifier_name", "verifier"].contains(&last),
        }
}

/// Whether a column with this name could change which rows are counted together.
pub fn may_group_rows(name: &str) -> bool {
    GUARDED.iter().any(|guarded| resembles(name, guarded))
}

const WORDS_FOR_JUDGING: &str = "checked eval evaluated evaluation graded grader judge judged \
    judgement judgment scored verdict verified verifier";
/// These may be when the action was first decided on, long before it was replayed to this verifier.
const WORDS_FOR_DECIDING: &str = "decided decision";
const FORMS_OF_TIME: &str =
    "epoch gmt iso local micros millis ms ns rfc s sec secs seconds str unix us";
const WORDS_FOR_TIME: &str = "at date datetime on time timestamp ts utc";

/// Whether a column with this name says when the verdicts were given. `has_rerun_at` is whether
/// a plan says so too.
pub fn dates_verdicts(name: &str, has_rerun_at: bool) -> bool {
    let last = name.rsplit('.').next().filter(|_| !name.starts_with("input."));
    let spelled = spelled_apart(last.unwrap_or_default());
    let (of_time, others): (Vec<_>, Vec<_>) = words(&spelled)
        .filter(|word| !is_among(word, FORMS_OF_TIME))
        .partition(|word| is_among(word, WORDS_FOR_TIME));
    let [word] = others.as_slice() else { return false };
    !of_time.is_empty()
        && (is_among(word, WORDS_FOR_JUDGING)
            || (!has_rerun_at && is_among(word, WORDS_FOR_DECIDING)))
}
