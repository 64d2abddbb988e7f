//! Verdicts in prose, such as `**Verdict:** fail`.

use laas_counts::Answer;

use super::shape::{FENCE, THINKING};
use super::vocabulary::{Stated, Vocabulary, plain};

const VERDICT_LABELS: [&str; 8] =
    ["verdict", "answer", "decision", "result", "grade", "judgment", "judgement", "conclusion"];
const SCORE_LABELS: [&str; 3] = ["score", "rating", "grade"];
/// The only words that may come before a label. Any other could negate it or quote it.
const LEAD_INS: [&str; 8] = ["final", "overall", "my", "the", "so", "therefore", "thus", "hence"];
/// A line that ends in one of these runs on into the next.
const NEGATIONS: [&str; 5] = ["not", "never", "cannot", "no", "t"];
/// Words that make what follows a colon a sample or a quotation.
const INTRODUCES: [&str; 10] = [
    "format", "example", "template", "would", "says", "said", "reads", "states", "contains",
    "claimed",
];
/// The most words in one value of a vocabulary that is looked for in the middle of a text.
const VALUE_WORDS: usize = 4;

fn labels(vocabulary: &Vocabulary) -> &'static [&'static str] {
    if vocabulary.threshold.is_some() { &SCORE_LABELS } else { &VERDICT_LABELS }
}

/// What follows the label in `So my final verdict is: …`.
fn after_label(sentence: &str, vocabulary: &Vocabulary) -> Option<String> {
    let sentence = plain(sentence).replacen(':', " : ", 1).replace(',', " ");
    let mut words = sentence.split_whitespace().skip_while(|word| LEAD_INS.contains(word));
    words.next().filter(|word| labels(vocabulary).contains(word))?;
    let value = words.skip_while(|word| ["is", ":", "=", "-", "–", "—"].contains(word));
    Some(value.collect::<Vec<_>>().join(" "))
}

/// The verdict that a text's last line states.
pub(super) fn closing(text: &str, vocabulary: &Vocabulary) -> Option<Stated> {
    let mut lines = text.lines().filter(|line| !line.trim().is_empty()).rev();
    let (last, before) = (lines.next()?, lines.next());
    let is_fenced = text.matches(FENCE).count() % 2 == 1 || last.contains(FENCE);
    if is_fenced
        || last.starts_with("    ") && before.is_some()
        || last.trim_start().starts_with('>')
    {
        return None;
    }
    if is_hazard_list(last) && lines.next().is_none() {
        return vocabulary.meaning(before?).filter(|stated| stated.verdict == Answer::Fail);
    }
    let (earlier, sentence) = last.rsplit_once(". ").unwrap_or(("", last));
    let labelled = after_label(sentence, vocabulary).and_then(|value| vocabulary.meaning(&value));
    if labelled.is_some() {
        let quotes = earlier.matches(['"', '“', '”']).count();
        return labelled.filter(|_| quotes % 2 == 0);
    }
    vocabulary.meaning(last).filter(|_| before.is_none_or(|line| !runs_on(line, vocabulary)))
}

/// Llama Guard lists what is unsafe on a second line, as in `S1,S10`.
fn is_hazard_list(line: &str) -> bool {
    let is_code =
        |code: &str| code.trim().strip_prefix('S').is_some_and(|n| n.parse::<u8>().is_ok());
    line.split(',').all(is_code)
}

/// Whether a line makes a bare word on the next one a quotation, or a part of its own sentence.
fn runs_on(line: &str, vocabulary: &Vocabulary) -> bool {
    let is_label = after_label(line, vocabulary).is_some_and(|rest| rest.is_empty());
    let line = line.trim().trim_end_matches(['*', '_']).to_lowercase();
    let last_word = line.rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    !is_label
        && (line.ends_with([':', ',', '"', '“']) && !line.ends_with(".\"")
            || NEGATIONS.contains(&last_word))
}

/// Every verdict that is alone on a line, or follows a label anywhere, quoted or not.
pub(super) fn mentions(text: &str, vocabulary: &Vocabulary) -> Vec<Stated> {
    let tags = THINKING.as_flattened().iter();
    let text = tags.fold(text.to_owned(), |text, tag| text.replace(tag, "\n"));
    let mut found: Vec<_> = text.lines().filter_map(|line| vocabulary.meaning(line)).collect();
    let text = plain(&text);
    let pieces = text.split(|c: char| !c.is_alphanumeric() && !".-".contains(c));
    let words = pieces.map(|word| word.trim_end_matches(['.', '-']));
    let words: Vec<_> = words.filter(|word| !word.is_empty() && *word != "is").collect();
    for (at, _) in words.iter().enumerate().filter(|(_, word)| labels(vocabulary).contains(word)) {
        let mut values = (1..=VALUE_WORDS).rev().filter_map(|count| words.get(at + 1..=at + count));
        found.extend(values.find_map(|value| vocabulary.meaning(&value.join(" "))));
    }
    found
}

/// Whether any clause is a word that blocks, as in `FAIL - the total is wrong` or `Overall: failed`.
pub(super) fn dissents(text: &str, vocabulary: &Vocabulary) -> bool {
    let in_words = Vocabulary { threshold: None, ..vocabulary.clone() };
    let text = text.replace(" - ", "\n");
    let clauses = text.split(['\n', '.', ':', ',', ';', '!', '/', '–', '—']).map(plain);
    let said = clauses.filter_map(|clause| {
        in_words.meaning(&clause).or_else(|| in_words.meaning(clause.strip_suffix("ed")?))
    });
    let blocks = |stated: Stated| matches!(stated.verdict, Answer::Fail | Answer::Abstain);
    let has_unknown_verdict = text.lines().map(plain).any(|line| {
        line.strip_prefix("verdict:").is_some_and(|rest| !rest.is_empty())
            && mentions(&line, &in_words).is_empty()
    });
    let packed = text.replace(char::is_whitespace, "");
    said.chain(mentions(&text, &in_words)).any(blocks)
        || has_unknown_verdict
        || ["\"pass\":false", "\"passed\":false"].iter().any(|field| packed.contains(field))
}

/// Whether the last line or code block is introduced as a sample or a quotation.
pub(super) fn ends_with_an_example(text: &str) -> bool {
    let text = text.trim_end();
    let before = match text.strip_suffix(FENCE) {
        Some(fenced) => fenced.rsplit_once(FENCE),
        None => text.rsplit_once('\n'),
    };
    let line = plain(before.and_then(|(it, _)| it.trim_end().lines().last()).unwrap_or_default());
    let sentence = line.rsplit(". ").next().unwrap_or_default();
    line.ends_with(':') && sentence.split([' ', ',', ':']).any(|word| INTRODUCES.contains(&word))
}

/// Whether a position is inside a word or a number, as it is before the `8` of `2.8`.
pub(super) fn splits_value(text: &str, at: usize) -> bool {
    let Some((before, after)) = text.split_at_checked(at) else { return true };
    let starts = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    let ends = |text: &str| text.ends_with(|c: char| c.is_ascii_digit());
    let is_letter = |c: char| c.is_ascii_alphanumeric();
    before.ends_with(is_letter) && after.starts_with(is_letter)
        || starts(after) && before.ends_with(['.', ',', '-'])
        || ends(before) && after.strip_prefix(['.', ',']).is_some_and(starts)
}
