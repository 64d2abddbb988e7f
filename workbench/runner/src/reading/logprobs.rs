//! A score from the probabilities of the token with which a verdict starts.

use std::collections::BTreeMap;

use laas_counts::Answer;

use super::vocabulary::plain;
use crate::replies::Token;

/// Rounding can put the logarithm of a certainty just above 0. More is no log probability.
const ROUNDING: f64 = 1e-3;

/// The probability that the model gave to a pass, where it stated `verdict`.
/// Tokens that the server did not list count for nothing, so it is never too high.
pub(super) fn of_pass(
    tokens: &[Token],
    verdict: Answer,
    words: &BTreeMap<String, Answer>,
) -> Option<f64> {
    if tokens.iter().flat_map(|it| &it.likeliest).any(|(_, logprob)| *logprob > ROUNDING) {
        return None;
    }
    let letters =
        |text: &str| plain(text).trim_start_matches(|c: char| !c.is_alphanumeric()).to_owned();
    let longest = words.keys().map(String::len).max()?;
    let starts_verdict = |(at, token): &(usize, &Token)| {
        let before = at.checked_sub(1).and_then(|at| tokens.get(at));
        let inside_word = token.text.starts_with(char::is_alphanumeric)
            && before.is_some_and(|before| before.text.ends_with(char::is_alphanumeric));
        let rest = letters(
            &tokens.iter().skip(*at).take(longest + 1).map(|it| &*it.text).collect::<String>(),
        );
        let is_next = |word: &str| {
            rest.strip_prefix(word).is_some_and(|it| !it.starts_with(char::is_alphanumeric))
        };
        !inside_word
            && !letters(&token.text).is_empty()
            && words.iter().any(|(word, meaning)| *meaning == verdict && is_next(word))
    };
    // A reason may use the same word, so its place must be certain: after the label, as the last
    // word of the reply, or as the only use.
    let places: Vec<_> = tokens.iter().enumerate().filter(starts_verdict).collect();
    let spelt = |tokens: Option<&[Token]>| {
        let all = tokens.unwrap_or_default().iter().flat_map(|token| token.text.chars());
        all.filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase()
    };
    let labelled = places
        .iter()
        .rfind(|(at, _)| spelt(tokens.get(at.saturating_sub(16)..*at)).ends_with("verdict"));
    let is_word = |text: String| words.keys().any(|word| word.replace(' ', "") == text);
    let last =
        places.last().filter(|(at, _)| places.len() == 1 || is_word(spelt(tokens.get(*at..))));
    let (at, token) = labelled.or(last)?;
    let starts_only_a_pass = |start: &str| {
        let mut meanings = words.iter().filter(|(word, _)| word.starts_with(start)).peekable();
        !start.is_empty()
            && meanings.peek().is_some()
            && meanings.all(|(_, it)| *it == Answer::Pass)
    };
    let passing = token.likeliest.iter().filter(|(text, _)| starts_only_a_pass(&letters(text)));
    let probability = passing.fold(0.0, |sum, (_, logprob)| sum + logprob.exp());
    // Where emphasis comes first, the model may have chosen between that and another verdict.
    let marks = tokens.iter().take(*at).rev().take_while(|it| letters(&it.text).is_empty());
    let came_here = marks.map(|mark| {
        let is_rival = |start: &str| !start.is_empty() && !starts_only_a_pass(start);
        let rivals = mark.likeliest.iter().filter(|(text, _)| is_rival(&letters(text)));
        rivals.fold(1.0, |left, (_, logprob)| f64::max(left - logprob.exp(), 0.0))
    });
    let here = f64::min(probability, 1.0) * came_here.product::<f64>();
    // A model that has said it already is sure only of repeating itself.
    let earlier = tokens.iter().enumerate().take(*at).filter(|_| verdict == Answer::Pass);
    let earlier = earlier.filter(|it| starts_verdict(it) || letters(&it.1.text) == "true");
    let unopposed = earlier.map(|(_, token)| {
        let blocks = |text: String| {
            text == "false"
                || words.iter().any(|(word, it)| {
                    *it != Answer::Pass
                        && word.starts_with(&text)
                        && text.len() >= word.len().min(2)
                })
        };
        let rivals = token.likeliest.iter().filter(|(text, _)| blocks(letters(text)));
        rivals.fold(1.0, |left, (_, logprob)| f64::max(left - logprob.exp(), 0.0))
    });
    (!token.likeliest.is_empty()).then_some(unopposed.fold(here, f64::min))
}
